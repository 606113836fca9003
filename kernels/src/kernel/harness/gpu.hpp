// A GPU, as the harness sees it.

#define HETMR_FN __device__
#define HETMR_INLINE __device__ __forceinline__
#define HETMR_SHARED __shared__
#define HETMR_COLD __device__ __noinline__
// Registers cannot be indexed, so short arrays are unrolled. Long ones are in local memory anyway.
#define HETMR_PRAGMA(text) _Pragma(#text)
#define HETMR_UNROLL(count) HETMR_PRAGMA(unroll((count) <= 32 ? 32 : 1))
#define HETMR_ROLLED _Pragma("unroll 1")

extern "C" {
__constant__ const void *hetmr_arrays[HETMR_ARRAYS];
}

namespace hetmr {

using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

constexpr u32 WARP = 32, BLOCK = HETMR_BLOCK;
#ifdef HETMR_POINT_ITEMS
constexpr u32 NEAR_DIGITS_MAX = 48 * 1024 / sizeof(u32) - BLOCK;
#else
constexpr u32 NEAR_DIGITS_MAX = 48 * 1024 / sizeof(u32);
#endif
constexpr u32 ALL_LANES = 0xffffffff;

HETMR_INLINE u32 thread() { return threadIdx.x; }
HETMR_INLINE void sync_block() { __syncthreads(); }
HETMR_INLINE u64 from_first_lane(u64 value) { return __shfl_sync(ALL_LANES, value, 0); }
HETMR_INLINE u64 from_lane_above(u64 value, u32 gap) {
  return __shfl_down_sync(ALL_LANES, value, gap);
}

template <class Word> HETMR_INLINE Word fetch_add(Word *word, Word amount) {
  return atomicAdd(word, amount);
}

HETMR_INLINE u64 fetch_max(u64 *word, u64 value) { return atomicMax(word, value); }
HETMR_INLINE u64 bits_of(double value) { return __double_as_longlong(value); }
HETMR_INLINE double double_of(u64 bits) { return __longlong_as_double(bits); }
// A product of two widened words would cost an addition more.
HETMR_INLINE u32 high_product(u32 a, u32 b) { return __umulhi(a, b); }
HETMR_INLINE u64 high_product(u64 a, u64 b) { return __umul64hi(a, b); }
HETMR_INLINE void out_of_range(const char *, i64, i64) { __trap(); }

}  // namespace hetmr
