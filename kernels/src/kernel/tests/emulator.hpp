// Enough of CUDA to run the GPU's harness on a CPU. Each thread is a fibre, and a seeded scheduler
// switches between them at every atomic, shuffle and barrier. Shared memory starts as rubbish, and
// a barrier or shuffle that some thread never reaches is an error.

// A fortified `longjmp` refuses to change stacks.
#undef _FORTIFY_SOURCE

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
// The scheduler swaps this section's content whenever it turns to another block.
#define __shared__ static __attribute__((section("emulated"), used))

extern "C" char __start_emulated[], __stop_emulated[];
static struct { unsigned x; } threadIdx, blockIdx;

namespace emulator {

using Word = unsigned long long;
constexpr unsigned BLOCKS = 2, THREADS = BLOCKS * HETMR_BLOCK, STACK_BYTES = 1 << 18;

struct Barrier {
  unsigned arrived, round;
};

// A context only starts a fibre. Jumps switch between them, because they make no system call.
static ucontext_t starts[THREADS];
static jmp_buf scheduler, fibres[THREADS];
static bool has_begun[THREADS], is_done[THREADS];
static Barrier blocks[BLOCKS], warps[THREADS / 32];
static Word offered[THREADS], progress;
static unsigned current;
static void (*kernel)();

static void yield() {
  if (!_setjmp(fibres[current])) _longjmp(scheduler, 1);
}

static void resume() {
  if (_setjmp(scheduler)) return;
  if (has_begun[current]) _longjmp(fibres[current], 1);
  has_begun[current] = true;
  setcontext(&starts[current]);
}

static void meet(Barrier &barrier, unsigned count) {
  unsigned round = barrier.round;
  ++progress;
  if (++barrier.arrived == count) barrier = {0, round + 1};
  while (barrier.round == round) yield();
}

static Word shuffle(unsigned mask, Word value, unsigned lane) {
  assert(mask == 0xffffffff);
  offered[current] = value;
  meet(warps[current / 32], 32);
  if (lane < 32) value = offered[current / 32 * 32 + lane];
  meet(warps[current / 32], 32);
  return value;
}

static unsigned ballot(unsigned mask, bool vote) {
  assert(mask == 0xffffffff);
  offered[current] = vote;
  meet(warps[current / 32], 32);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < 32; ++lane) votes |= offered[current / 32 * 32 + lane] << lane;
  meet(warps[current / 32], 32);
  return votes;
}

template <class T, class Change> static T atomically(T *word, Change change) {
  assert(reinterpret_cast<uintptr_t>(word) % sizeof(T) == 0);
  ++progress;
  yield();
  T before = *word;
  *word = change(before);
  return before;
}

static void run_fibre() {
  kernel();
  is_done[current] = true;
  ++progress;
  yield();
}

// Gives the threads of one block a turn each, starting anywhere. Returns how many are alive.
static unsigned turn(unsigned block, bool skips) {
  blockIdx.x = block;
  unsigned alive = 0, first = rand(), idle_warp = skips ? rand() % (HETMR_BLOCK / 32) : -1;
  for (unsigned step = 0; step < HETMR_BLOCK; ++step) {
    threadIdx.x = (first + step) % HETMR_BLOCK;
    current = block * HETMR_BLOCK + threadIdx.x;
    if (!is_done[current] && threadIdx.x / 32 != idle_warp) resume();
    alive += !is_done[current];
  }
  return alive;
}

static void launch(void (*body)()) {
  static char stacks[THREADS][STACK_BYTES], shared[BLOCKS][48 << 10];
  size_t shared_bytes = __stop_emulated - __start_emulated;
  assert(shared_bytes <= sizeof shared[0]);
  memset(shared, 0xa5, sizeof shared);
  kernel = body;
  for (unsigned thread = 0; thread < THREADS; ++thread) {
    getcontext(&starts[thread]);
    starts[thread].uc_stack = {stacks[thread], 0, STACK_BYTES};
    makecontext(&starts[thread], run_fibre, 0);
    has_begun[thread] = is_done[thread] = false;
  }
  for (unsigned alive = THREADS, stalls = 0; alive > 0;) {
    Word before = progress;
    alive = 0;
    for (unsigned block = 0; block < BLOCKS; ++block) {
      memcpy(__start_emulated, shared[block], shared_bytes);
      alive += turn(block, stalls == 0);
      memcpy(shared[block], __start_emulated, shared_bytes);
    }
    stalls = progress == before ? stalls + 1 : 0;
    assert(stalls < 4 && "a barrier or a shuffle waits for a thread that never comes");
  }
}

template <class To, class From> static To recast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

}  // namespace emulator

static const struct { unsigned x; } gridDim = {emulator::BLOCKS};

static void __syncthreads() {
  emulator::meet(emulator::blocks[emulator::current / HETMR_BLOCK], HETMR_BLOCK);
}
static emulator::Word __shfl_sync(unsigned mask, emulator::Word value, unsigned lane) {
  return emulator::shuffle(mask, value, lane);
}
static emulator::Word __shfl_down_sync(unsigned mask, emulator::Word value, unsigned gap) {
  return emulator::shuffle(mask, value, threadIdx.x % 32 + gap);
}
static unsigned __ballot_sync(unsigned mask, bool vote) { return emulator::ballot(mask, vote); }
template <class T> static T atomicOr(T *word, T bits) {
  return emulator::atomically(word, [=](T old) { return old | bits; });
}
template <class T> static T atomicAdd(T *word, T amount) {
  return emulator::atomically(word, [=](T old) { return old + amount; });
}
template <class T> static T atomicMax(T *word, T value) {
  return emulator::atomically(word, [=](T old) { return old < value ? value : old; });
}
static long long __double_as_longlong(double value) { return emulator::recast<long long>(value); }
static double __longlong_as_double(long long bits) { return emulator::recast<double>(bits); }
static unsigned __umulhi(unsigned a, unsigned b) { return emulator::Word(a) * b >> 32; }
static emulator::Word __umul64hi(emulator::Word a, emulator::Word b) {
  return (unsigned __int128)a * b >> 64;
}
static int __popc(unsigned bits) { return __builtin_popcount(bits); }
static int __popcll(emulator::Word bits) { return __builtin_popcountll(bits); }
static int __ffs(int bits) { return __builtin_ffs(bits); }
static int __ffsll(long long bits) { return __builtin_ffsll(bits); }
static void __trap() { abort(); }
