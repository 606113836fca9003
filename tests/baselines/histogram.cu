// plans/histogram.yaml by hand: nvcc -O3 -arch=native histogram.cu -o histogram && ./histogram [ITEMS]

#include "baseline.cuh"

constexpr int BINS = 256;
static_assert(BINS == THREADS, "each thread clears and saves one bin");

__global__ void __launch_bounds__(THREADS) count_totals(u64 items, u64 *totals) {
  __shared__ unsigned bins[BINS];
  bins[threadIdx.x] = 0;
  __syncthreads();
  for (u64 item = blockIdx.x * THREADS + threadIdx.x; item < items; item += gridDim.x * THREADS) {
    uint4 bits = philox(item);
    atomicAdd(&bins[(bits.x >> 26) + (bits.y >> 26) + (bits.z >> 26) + (bits.w >> 26)], 1);
  }
  __syncthreads();
  atomicAdd(&totals[threadIdx.x], bins[threadIdx.x]);
}

int main(int argc, char **argv) {
  u64 bins[BINS];
  run(count_totals, argc, argv, bins);
  for (int bin = 0; bin < BINS; ++bin) printf("%s%llu", bin ? ", " : "bins: [", bins[bin]);
  printf("]\n");
}
