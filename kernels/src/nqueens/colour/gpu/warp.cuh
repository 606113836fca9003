// Integer types, and the machine instructions that the kernel is written in.
#pragma once

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

#define INLINE __device__ __forceinline__

// The tests' emulator has these in C++.
#ifdef __CUDA_ARCH__
INLINE u32 lanes_before() {
  u32 lanes;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lanes));
  return lanes;
}

// The optimiser rewrites these three, when they are given in C++, into longer forms that also move
// work from the multiplier to the busier logic unit.
INLINE u32 and_not(u32 a, u32 b) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, 0, 0x30;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}
INLINE u32 xor_and_not(u32 a, u32 b, u32 c) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0xb4;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}
INLINE u32 multiply_add(u32 a, u32 b, u32 c) {
  u32 result;
  asm("mad.lo.u32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}
#endif

// 1 in each half that is not zero. Neither half may exceed 0x8000.
INLINE u32 flag_halves(u32 halves) {
#if __CUDA_ARCH__ >= 900
  u32 flags;
  asm("min.u16x2 %0, %1, %2;" : "=r"(flags) : "r"(halves), "r"(0x10001));
  return flags;
#else
  return (halves + 0x7fff7fff) >> 15 & 0x10001;
#endif
}

// `sum` plus both halves of a word.
INLINE u32 add_halves(u32 halves, u32 sum) {
#if __CUDA_ARCH__ >= 610
  asm("dp2a.lo.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(halves), "r"(0x0101));
  return sum;
#else
  return sum + (halves >> 16) + (halves & 0xffff);
#endif
}

constexpr u32 WARP = 32;
constexpr u32 EVERY_LANE = ~0u;

INLINE u32 lane() { return threadIdx.x % WARP; }
INLINE u32 warps() { return blockDim.x / WARP; }

INLINE u32 lanes_where(bool vote) { return __ballot_sync(EVERY_LANE, vote); }
INLINE bool any_lane(bool vote) { return __any_sync(EVERY_LANE, vote); }
template <class T> INLINE T from_lane(u32 source, T value) {
  return __shfl_sync(EVERY_LANE, value, source);
}

// By a shuffle, so that the compiler knows that branches on it do not diverge.
INLINE u32 warp() { return from_lane(0, threadIdx.x / WARP); }

// How many of `lanes` come before this one.
INLINE u32 place_among(u32 lanes) { return __popc(lanes & lanes_before()); }

INLINE u32 rotate_right(u32 bits, int by) { return __funnelshift_r(bits, bits, by); }
INLINE u32 rotate_left(u32 bits, int by) { return __funnelshift_l(bits, bits, by); }

INLINE u32 reversed(u32 set, u32 lines) { return __brev(set) >> 1 >> (31 - lines); }

// Two 16-bit halves, one from each word: the first becomes the low half.
INLINE u32 join_low_low(u32 a, u32 b) { return __byte_perm(a, b, 0x5410); }
INLINE u32 join_low_high(u32 a, u32 b) { return __byte_perm(a, b, 0x7610); }
INLINE u32 join_high_high(u32 a, u32 b) { return __byte_perm(a, b, 0x7632); }

// Shared memory by its own 32-bit addresses, on which arithmetic is cheaper than on pointers.
INLINE u32 shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }
template <class T> INLINE T *shared_pointer(u32 address) {
  return static_cast<T *>(__cvta_shared_to_generic(address));
}
