// Quads, and what the lanes of a warp do together. Every lane must reach each such call.

constexpr u32 ALL = 0xffffffff, BLOCK_THREADS = 256, BLOCK_WARPS = BLOCK_THREADS / 32;

__device__ inline Quad operator|(Quad a, Quad b) { return {a.low | b.low, a.high | b.high}; }
__device__ inline Quad operator&(Quad a, Quad b) { return {a.low & b.low, a.high & b.high}; }
__device__ inline Quad without(Quad a, Quad b) { return {a.low & ~b.low, a.high & ~b.high}; }
__device__ inline bool any(Quad quad) { return quad.low | quad.high; }
__device__ inline u32 count_bits(Quad quad) { return __popcll(quad.low) + __popcll(quad.high); }

__device__ inline void or_atomically(Quad *to, Quad bits) {
  if (bits.low) atomicOr(&to->low, bits.low);
  if (bits.high) atomicOr(&to->high, bits.high);
}

// These two ask the cache to evict the data first. The CPU emulator has no such hint.
__device__ inline Quad load_streaming(const Quad *from) {
#ifdef __CUDA_ARCH__
  Quad quad;
  asm("ld.global.cs.v2.u64 {%0, %1}, [%2];" : "=l"(quad.low), "=l"(quad.high) : "l"(from));
  return quad;
#else
  return *from;
#endif
}

__device__ inline void store_streaming(Quad *to, Quad quad) {
#ifdef __CUDA_ARCH__
  asm volatile("st.global.cs.v2.u64 [%2], {%0, %1};" ::"l"(quad.low), "l"(quad.high), "l"(to));
#else
  *to = quad;
#endif
}

// Returns those of `bits` that this call was the first to set.
__device__ inline Quad or_and_claim(Quad *to, Quad bits) {
  Quad before = {};
  if (bits.low) before.low = atomicOr(&to->low, bits.low);
  if (bits.high) before.high = atomicOr(&to->high, bits.high);
  return without(bits, before);
}

__device__ inline u32 lane() { return threadIdx.x % 32; }
__device__ inline u32 from_lane(u32 value, u32 which) { return __shfl_sync(ALL, value, which); }

__device__ inline Slice from_lane(Slice slice, u32 which) {
  return {from_lane(slice.vertex, which), from_lane(slice.begin, which),
          from_lane(slice.end, which), from_lane(slice.detail, which)};
}

// Adds every lane's amount to `total`, with one atomic.
__device__ inline void add_up(u64 *total, u64 amount) {
  for (u32 gap = 16; gap; gap /= 2) amount += __shfl_down_sync(ALL, amount, gap);
  if (lane() == 0 && amount) atomicAdd(total, amount);
}

// Lengthens a list by every lane's amount, with one atomic. Returns where this lane's part starts.
__device__ inline u32 reserve(u32 *length, u32 amount) {
  u32 from_here = amount;
  for (u32 gap = 1; gap < 32; gap *= 2) {
    u32 later = __shfl_down_sync(ALL, from_here, gap);
    if (lane() + gap < 32) from_here += later;
  }
  u32 end = lane() == 0 && from_here ? atomicAdd(length, from_here) + from_here : 0;
  return from_lane(end, 0) - from_here;
}

// Gives the items of a list to the warps round-robin, so that a short list still occupies many.
// Each warp picks up 32 of its items at a time, one a lane, and their latencies overlap.
struct Items {
  u32 warps = gridDim.x * BLOCK_WARPS;
  u32 first = blockIdx.x * BLOCK_WARPS + threadIdx.x / 32;

  __device__ bool has_more(u32 count, const volatile u32 *stop) const {
    return first < count && !__ballot_sync(ALL, *stop != 0);
  }
  __device__ u32 item() const { return first + lane() * warps; }
  __device__ void next() { first += 32 * warps; }
};
