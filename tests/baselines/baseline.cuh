// What the hand-written rivals of plans/pi.yaml and plans/histogram.yaml share. They use nothing of
// hetmr's, and draw the same numbers: Philox4x32-10 with a key of 0 and the item as its counter.

#include <cstdio>
#include <cstdlib>

using u64 = unsigned long long;

constexpr int THREADS = 256;

__device__ __forceinline__ uint4 philox(u64 item) {
  uint4 x = make_uint4(unsigned(item), unsigned(item >> 32), 0, 0);
#pragma unroll
  for (unsigned round = 0; round < 10; ++round) {
    constexpr unsigned P = 0xd2511f53, Q = 0xcd9e8d57;
    x = make_uint4(__umulhi(Q, x.z) ^ x.y ^ round * 0x9e3779b9u, Q * x.z,
                   __umulhi(P, x.x) ^ x.w ^ round * 0xbb67ae85u, P * x.x);
  }
  return x;
}

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(status));
  exit(1);
}

// Runs `kernel` once, with blocks that just fill the card, on as many items as the command line
// says, and fetches its totals. The kernel's own time goes to standard error.
template <int N> void run(void (*kernel)(u64, u64 *), int argc, char **argv, u64 (&totals)[N]) {
  u64 items = argc > 1 ? u64(atof(argv[1])) : 100'000'000'000, *on_card;
  int multiprocessors, resident;
  cudaEvent_t began, ended;
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, THREADS, 0));
  check(cudaMalloc(&on_card, sizeof totals));
  check(cudaMemset(on_card, 0, sizeof totals));
  check(cudaEventCreate(&began));
  check(cudaEventCreate(&ended));
  check(cudaEventRecord(began));
  kernel<<<multiprocessors * resident, THREADS>>>(items, on_card);
  check(cudaGetLastError());
  check(cudaEventRecord(ended));
  check(cudaMemcpy(totals, on_card, sizeof totals, cudaMemcpyDeviceToHost));
  float milliseconds;
  check(cudaEventElapsedTime(&milliseconds, began, ended));
  fprintf(stderr, "kernel: %.1f ms\n", milliseconds);
}
