// A CPU thread, as the harness sees it: a block of one warp of one lane, with no shared memory.

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#define HETMR_FN
#define HETMR_INLINE inline __attribute__((always_inline))
#define HETMR_SHARED static
#define HETMR_COLD __attribute__((noinline, cold))
#define HETMR_UNROLL(count)
#define HETMR_ROLLED
#define __host__
#define __device__
#define __constant__
#define __forceinline__ inline

static const void *hetmr_arrays[HETMR_ARRAYS];

namespace hetmr {

using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

constexpr u32 WARP = 1, BLOCK = 1, NEAR_DIGITS_MAX = 0;

HETMR_INLINE u32 thread() { return 0; }
HETMR_INLINE void sync_block() {}
HETMR_INLINE u64 from_first_lane(u64 value) { return value; }
HETMR_INLINE u64 from_lane_above(u64 value, u32) { return value; }

template <class Word> HETMR_INLINE Word fetch_add(Word *word, Word amount) {
  Word before = *word;
  *word += amount;
  return before;
}

HETMR_INLINE u64 fetch_max(u64 *word, u64 value) {
  u64 before = *word;
  if (value > before) *word = value;
  return before;
}

HETMR_INLINE u64 bits_of(double value) {
  u64 bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
}

HETMR_INLINE double double_of(u64 bits) {
  double value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

HETMR_INLINE u32 high_product(u32 a, u32 b) { return u64(a) * b >> 32; }
HETMR_INLINE u64 high_product(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }

[[noreturn]] HETMR_COLD void out_of_range(const char *array, i64 index, i64 size) {
  fprintf(stderr, "index %lld is outside `%s`, where it must be below %lld\n", index, array, size);
  abort();
}

}  // namespace hetmr
