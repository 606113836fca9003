// search.cu as a module for tests/pretend_gpu.cpp, compiled after the emulator's header.

static unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }

#undef __launch_bounds__
#define __launch_bounds__(...)

#include "../gpu/search.cu"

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
    emulator::launch([] { kernel(given.job, given.level); });
  };
}

extern "C" {
auto launch_seed(void **from, Arguments *to) { return launcher<seed>(from, to); }
auto launch_expand(void **from, Arguments *to) { return launcher<expand>(from, to); }
auto launch_commit(void **from, Arguments *to) { return launcher<commit>(from, to); }
}
