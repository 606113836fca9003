// Enough of CUDA to run an N-Queens kernel on a CPU, as a module for tests/pretend_gpu.cpp. KERNEL
// names the .cu file. A test of overflow narrows the table's counters with COUNTER_MASK.
//
// One block takes all the cells. Each of its threads is a coroutine, which runs until it needs
// others: in a vote, a shuffle or a barrier.

// A fortified `longjmp` refuses to change stacks.
#undef _FORTIFY_SOURCE

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#define __device__
#define __host__
#define __global__
#define __shared__ thread_local
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes)

static struct {
  unsigned x;
} threadIdx, blockIdx, blockDim;
alignas(1024) thread_local char dynamic_shared[256 << 10];

namespace emulator {

constexpr unsigned THREADS_MAX = 1024, STACK_BYTES = 64 << 10;
static jmp_buf host, threads[THREADS_MAX];
static void (*kernel)();

// Lets the next thread of the `group` run. The last one goes back to the first, so a thread continues
// only once all have arrived.
static void wait_for(unsigned group) {
  unsigned own = threadIdx.x;
  if (_setjmp(threads[own])) return;
  threadIdx.x = own - own % group + (own + 1) % group;
  _longjmp(threads[threadIdx.x], 1);
}

// The `value` of every lane of this warp. Lanes that continue write to the other half.
static const unsigned *exchange(unsigned value) {
  static unsigned values[2][THREADS_MAX], rounds[THREADS_MAX];
  unsigned *all = values[rounds[threadIdx.x]++ % 2];
  all[threadIdx.x] = value;
  wait_for(32);
  return all + threadIdx.x / 32 * 32;
}

static void run_thread() {
  if (!_setjmp(threads[threadIdx.x])) _longjmp(host, 1);
  kernel();
  if (threadIdx.x + 1 == blockDim.x) _longjmp(host, 1);
  wait_for(blockDim.x);
}

static void launch(unsigned warps, void (*body)()) {
  static char stacks[THREADS_MAX][STACK_BYTES];
  memset(dynamic_shared, 0xa5, sizeof dynamic_shared);
  kernel = body, blockDim.x = 32 * warps;
  for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) {
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {stacks[threadIdx.x], 0, STACK_BYTES};
    makecontext(&start, run_thread, 0);
    if (!_setjmp(host)) setcontext(&start);
  }
  threadIdx.x = 0;
  if (!_setjmp(host)) _longjmp(threads[0], 1);
}

}  // namespace emulator

static void __syncwarp() { emulator::wait_for(32); }
static void __syncthreads() { emulator::wait_for(blockDim.x); }
static bool __syncthreads_or(bool vote) {
  static bool votes[emulator::THREADS_MAX];
  votes[threadIdx.x] = vote;
  __syncthreads();
  bool any = std::count(votes, votes + blockDim.x, true);
  __syncthreads();
  return any;
}
static unsigned __shfl_sync(unsigned, unsigned value, unsigned lane) {
  return emulator::exchange(value)[lane % 32];
}
static unsigned __ballot_sync(unsigned, bool vote) {
  const unsigned *votes = emulator::exchange(unsigned(vote) << threadIdx.x % 32);
  unsigned all = 0;
  for (unsigned lane = 0; lane < 32; lane++) all |= votes[lane];
  return all;
}
static bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }
template <class T, class Amount> static T atomicAdd(T *word, Amount amount) {
  return (*word += amount) - amount;
}

#ifndef COUNTER_MASK
#define COUNTER_MASK 0xffff
#endif
static unsigned atomicExch(unsigned *word, unsigned value) {
  return std::exchange(*word, value) & COUNTER_MASK * 0x10001u;
}

using std::abs;
using std::max;
static unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
static int __popc(unsigned bits) { return __builtin_popcount(bits); }
static int __ffs(unsigned bits) { return __builtin_ffs(bits); }
static int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }
static unsigned __brev(unsigned bits) {
  unsigned result = 0;
  for (int bit = 0; bit < 32; bit++) result |= (bits >> bit & 1) << (31 - bit);
  return result;
}
static unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return (uint64_t(high) << 32 | low) >> by % 32;
}
static unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return (uint64_t(high) << 32 | low) << by % 32 >> 32;
}
static unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned result = 0;
  for (int byte = 0; byte < 4; byte++)
    result |= ((uint64_t(high) << 32 | low) >> 8 * (selectors >> 4 * byte & 7) & 0xff) << 8 * byte;
  return result;
}
static unsigned __cvta_generic_to_shared(const void *pointer) {
  return static_cast<const char *>(pointer) - dynamic_shared;
}
static void *__cvta_shared_to_generic(int address) { return dynamic_shared + address; }

static unsigned lanes_before() { return (1u << threadIdx.x % 32) - 1; }
static unsigned and_not(unsigned a, unsigned b) { return a & ~b; }
static unsigned xor_and_not(unsigned a, unsigned b, unsigned c) { return a ^ (b & ~c); }
static unsigned multiply_add(unsigned a, unsigned b, unsigned c) { return a * b + c; }

#include KERNEL

struct Arguments {
  Job job;
  Lists lists;
};

extern "C" auto launch_count_in_shared_memory(void **from, Arguments *to) {
  memcpy(&to->job, from[0], sizeof to->job);
  memcpy(&to->lists, from[1], sizeof to->lists);
  return +[](Arguments *copy) {
    static Arguments given;
    given = *copy;
    // The driver does not pass on the size of a block, but that of its memory implies it.
    u32 warps = (given.job.scratch_words - given.job.saved_words) * 4 / WARP_BYTES;
    emulator::launch(warps, [] { count_in_shared_memory(given.job, given.lists); });
  };
}
