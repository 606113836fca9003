// What the worker calls.

static void hetmr_run(const hetmr::Launch &, const hetmr::u64 *, hetmr::u64 *) __attribute__((flatten));

static void hetmr_run(const hetmr::Launch &given, const hetmr::u64 *starts, hetmr::u64 *words) {
  // A copy, which the compiler can see that no store changes.
  const hetmr::Launch job = given;
  const hetmr::u32 stop = 0;
  hetmr::sweep(job, starts, words, nullptr, &stop);
}
