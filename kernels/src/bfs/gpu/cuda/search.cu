// The search as a queue of levels. The host queues many at a time, each with a grid that fills the
// card, and those after the end of the search do nothing.

#include "search.cuh"

// Puts each source at its own vertex, as a push would. The host has given level 0 their number.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) seed(Job job, u32) {
  u32 threads = gridDim.x * BLOCK_THREADS;
  for (u32 at = blockIdx.x * BLOCK_THREADS + threadIdx.x; at < job.source_count; at += threads) {
    u32 vertex = job.sources[at], quad = at / 128;
    u64 bit = 1ull << at % 64;
    job.odd_rows[u64(vertex) * job.quads + quad] = at & 64 ? Quad{0, bit} : Quad{bit, 0};
    job.touched[vertex] = 1u << quad;
    job.reached[at] = vertex;
  }
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4) expand(Job job, u32 level) {
  expand_level(job, level);
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) commit(Job job, u32 level) {
  commit_level(job, level);
}
