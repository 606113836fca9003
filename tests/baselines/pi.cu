// plans/pi.yaml by hand: nvcc -O3 -arch=native --fmad=false pi.cu -o pi && ./pi [ITEMS]

#include "baseline.cuh"

__device__ __forceinline__ double uniform(unsigned low, unsigned high) {
  return ((u64(high) << 32 | low) >> 11) * 0x1p-53;
}

__global__ void __launch_bounds__(THREADS) count_hits(u64 items, u64 *total) {
  unsigned hits = 0;
  for (u64 item = blockIdx.x * THREADS + threadIdx.x; item < items; item += gridDim.x * THREADS) {
    uint4 bits = philox(item);
    double x = uniform(bits.x, bits.y), y = uniform(bits.z, bits.w);
    hits += x * x + y * y < 1;
  }
  u64 sum = hits;
  for (int gap = 16; gap > 0; gap /= 2) sum += __shfl_down_sync(~0u, sum, gap);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

int main(int argc, char **argv) {
  u64 hits[1];
  run(count_hits, argc, argv, hits);
  printf("hits: %llu\n", hits[0]);
}
