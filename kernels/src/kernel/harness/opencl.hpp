// An OpenCL device, as the harness sees it: one block of warps of one lane, with no shared memory.
// So it needs no sub-groups. This is C++ for OpenCL, after opencl/dialect.rs has respelled it.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#pragma OPENCL FP_CONTRACT OFF

#define HETMR_FN
#define HETMR_INLINE inline __attribute__((always_inline))
#define HETMR_SHARED __global
#define HETMR_COLD inline
#define HETMR_UNROLL(count)
#define HETMR_ROLLED
#define __host__
#define __device__
#define __constant__
#define __forceinline__ inline

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long uint64_t;

#define LLONG_MAX LONG_MAX
#define LLONG_MIN LONG_MIN
#define ULLONG_MAX ULONG_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LONG_MAX
#define INT64_MIN LONG_MIN
#define UINT64_MAX ULONG_MAX
#define INT64_C(digits) digits##L
#define UINT64_C(digits) digits##UL
#define INT32_C(digits) digits
#define UINT32_C(digits) digits##U

__global const void *__global hetmr_arrays[HETMR_ARRAYS];
// A kernel cannot abort. It notes a fault here instead: its kind, an index and a size.
__global long *__global hetmr_fault;
enum { HETMR_OUT_OF_RANGE = 1, HETMR_ASSERTION };

#define assert(truth) ((truth) ? void() : ::hetmr::note_fault(HETMR_ASSERTION, __LINE__, 0))

namespace hetmr {

using u32 = unsigned;
using u64 = unsigned long;
using i64 = long;

constexpr u32 WARP = 1, BLOCK = HETMR_BLOCK, NEAR_DIGITS_MAX = 0;

HETMR_INLINE u32 thread() { return get_global_id(0); }
HETMR_INLINE void sync_block() {}
HETMR_INLINE u64 from_first_lane(u64 value) { return value; }
HETMR_INLINE u64 from_lane_above(u64 value, u32) { return value; }

HETMR_INLINE u32 fetch_add(u32 *word, u32 amount) {
  return atomic_add((volatile __global u32 *)word, amount);
}
HETMR_INLINE u64 fetch_add(u64 *word, u64 amount) {
  return atom_add((volatile __global u64 *)word, amount);
}
HETMR_INLINE u64 fetch_max(u64 *word, u64 value) {
  return atom_max((volatile __global u64 *)word, value);
}

HETMR_INLINE u64 bits_of(double value) { return as_ulong(value); }
HETMR_INLINE double double_of(u64 bits) { return as_double(bits); }
HETMR_INLINE u32 high_product(u32 a, u32 b) { return mul_hi(a, b); }
HETMR_INLINE u64 high_product(u64 a, u64 b) { return mul_hi(a, b); }

HETMR_COLD void note_fault(i64 kind, i64 index, i64 size) {
  if (atom_cmpxchg(hetmr_fault, 0, kind) == 0) hetmr_fault[1] = index, hetmr_fault[2] = size;
}
HETMR_INLINE void out_of_range(const __constant char *, i64 index, i64 size) {
  note_fault(HETMR_OUT_OF_RANGE, index, size);
}

// There are no pointers to functions, so the form of `map` is checked by a call that is never made.
template <u64 BYTES> struct OnlyWide;
template <> struct OnlyWide<8> { using Type = int; };
struct WideItem {
  template <class T, class = typename OnlyWide<sizeof(T)>::Type> operator T() const;
};
#define HETMR_ITEM_BYTES(map, Out) sizeof(map(WideItem{}, *(Rng *)0, *(Out *)0), u64())

// C's functions. OpenCL's own take no whole numbers or mixed types, and its `abs` is unsigned.
// They are declared in this namespace, so they hide those.
template <class... Each> struct Widest { using Type = double; };
template <> struct Widest<float> { using Type = float; };
template <> struct Widest<float, float> { using Type = float; };
template <> struct Widest<float, float, float> { using Type = float; };

#define HETMR_MATH(name)                                                                     \
  template <class... Each> HETMR_INLINE auto name(Each... values) {                          \
    return ::name(typename Widest<Each...>::Type(values)...);                                \
  }                                                                                          \
  template <class... Each> HETMR_INLINE auto name##f(Each... values) {                       \
    return ::name(float(values)...);                                                         \
  }

HETMR_MATH(fabs) HETMR_MATH(fmin) HETMR_MATH(fmax) HETMR_MATH(floor) HETMR_MATH(ceil)
HETMR_MATH(round) HETMR_MATH(rint) HETMR_MATH(trunc) HETMR_MATH(fmod) HETMR_MATH(copysign)
HETMR_MATH(fma) HETMR_MATH(sqrt) HETMR_MATH(cbrt) HETMR_MATH(hypot) HETMR_MATH(pow) HETMR_MATH(exp)
HETMR_MATH(exp2) HETMR_MATH(expm1) HETMR_MATH(log) HETMR_MATH(log2) HETMR_MATH(log10)
HETMR_MATH(log1p) HETMR_MATH(sin) HETMR_MATH(cos) HETMR_MATH(tan) HETMR_MATH(asin) HETMR_MATH(acos)
HETMR_MATH(atan) HETMR_MATH(atan2) HETMR_MATH(sinh) HETMR_MATH(cosh) HETMR_MATH(tanh)
HETMR_MATH(erf) HETMR_MATH(erfc) HETMR_MATH(tgamma) HETMR_MATH(lgamma)

template <class T> HETMR_INLINE auto abs(T value) { return value <= 0 ? 0 - value : +value; }
template <class T> HETMR_INLINE long labs(T value) { return abs(long(value)); }
template <class T> HETMR_INLINE long llabs(T value) { return abs(long(value)); }

}  // namespace hetmr

namespace std {
using namespace hetmr;
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::ldexp, ::frexp, ::isnan, ::isinf, ::isfinite, ::size_t;
}  // namespace std
