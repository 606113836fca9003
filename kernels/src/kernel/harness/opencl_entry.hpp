// What opencl/mod.rs launches.

__kernel void hetmr_describe(__global hetmr::u64 *words) { hetmr::Keepers::describe(words); }

// `arrays` starts with the place of each array in it.
__kernel void hetmr_sweep(__global const hetmr::Launch *given, __global const hetmr::u64 *starts,
                          __global hetmr::u64 *words, __global const hetmr::u64 *arrays,
                          __global long *fault) {
  for (int slot = 0; slot < HETMR_ARRAYS; ++slot) hetmr_arrays[slot] = arrays + arrays[slot];
  hetmr_fault = fault;
  const hetmr::Launch job = *given;
  const hetmr::u32 stop = 0;
  hetmr::sweep(job, starts, words, nullptr, &stop);
}
