// What gpu.rs launches.

extern "C" __global__ void hetmr_describe(hetmr::u64 *words) { hetmr::Keepers::describe(words); }

extern "C" __global__ void __launch_bounds__(HETMR_BLOCK)
    hetmr_sweep(const hetmr::Launch job, const hetmr::u64 *starts, hetmr::u64 *words,
                const volatile hetmr::u32 *stop) {
  __shared__ hetmr::u32 near[hetmr::Last::NEAR > 0 ? hetmr::Last::NEAR : 1];
  hetmr::sweep(job, starts, words, near, stop);
}
