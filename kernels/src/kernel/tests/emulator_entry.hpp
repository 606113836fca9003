// What the worker calls: a launch of the GPU's own entry point.

static void hetmr_run(const hetmr::Launch &job, const hetmr::u64 *starts, hetmr::u64 *words) {
  static struct {
    hetmr::Launch job;
    const hetmr::u64 *starts;
    hetmr::u64 *words;
    hetmr::u32 stop;
  } given;
  given = {job, starts, words, 0};
  emulator::launch([] { hetmr_sweep(given.job, given.starts, given.words, &given.stop); });
}
