// search.cu and nested.cu as one module for tests/pretend_gpu.cpp, compiled after the emulator's header.

static unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }

#undef __launch_bounds__
#define __launch_bounds__(...)

static void __threadfence() {}
// The emulator has one size of grid.
#define LAUNCH_NEXT(kernel, blocks, job, level) (next_kernel = kernel, next_level = level)
static void (*next_kernel)(struct Job, unsigned);
static unsigned next_level;

#include "../gpu/cuda/nested.cu"
#include "../gpu/cuda/search.cu"

struct Arguments {
  Job job;
  u32 level;
};

template <void kernel(Job, u32)> static auto launcher(void **from, Arguments *to) {
  memcpy(&to->job, from[0], sizeof to->job);
  memcpy(&to->level, from[1], sizeof to->level);
  return +[](Arguments *copy) {
    static Arguments given;
    given = *copy;
    static void (*current)(Job, u32);
    for (current = kernel; current; current = next_kernel, given.level = next_level) {
      next_kernel = nullptr;
      emulator::launch([] { current(given.job, given.level); });
    }
  };
}

extern "C" {
auto launch_seed(void **from, Arguments *to) { return launcher<seed>(from, to); }
auto launch_expand(void **from, Arguments *to) { return launcher<expand>(from, to); }
auto launch_commit(void **from, Arguments *to) { return launcher<commit>(from, to); }
auto launch_nested_expand(void **from, Arguments *to) { return launcher<nested_expand>(from, to); }
auto launch_nested_commit(void **from, Arguments *to) { return launcher<nested_commit>(from, to); }
}
