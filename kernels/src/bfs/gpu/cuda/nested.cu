// The search by Dynamic Parallelism. The last block of each kernel to end launches the next kernel,
// with one warp for each item of its work, until the search is over or `levels` is full.

#include "search.cuh"

extern "C" __global__ void nested_commit(Job job, u32 level);

// A tail launch starts when the whole grid that made it has ended.
#ifndef LAUNCH_NEXT
#define LAUNCH_NEXT(kernel, blocks, job, level) \
  kernel<<<blocks, BLOCK_THREADS, 0, cudaStreamTailLaunch>>>(job, level)
#endif

// True in one thread of the grid, which then sees what all blocks have written.
__device__ inline bool is_last(u32 *blocks_ended) {
  __syncthreads();
  if (threadIdx.x != 0) return false;
  __threadfence();
  bool is_last = atomicAdd(blocks_ended, 1u) == gridDim.x - 1;
  __threadfence();
  return is_last;
}

__device__ inline u32 blocks_for(const Job &job, u32 items) {
  return min(items / BLOCK_WARPS + 1, job.blocks_max);
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4) nested_expand(Job job, u32 number) {
  Level *level = &job.levels[number];
  expand_level(job, number);
  if (!is_last(&level->blocks_expanded) || *job.stop) return;
  LAUNCH_NEXT(nested_commit, blocks_for(job, level->reached_count), job, number);
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) nested_commit(Job job, u32 number) {
  Level *level = &job.levels[number];
  commit_level(job, number);
  if (!is_last(&level->blocks_committed) || *job.stop) return;
  if (level->pairs == 0 || number + 1 == job.level_count) return;
  u32 slices = is_pulled_after(job, level) ? job.in_slice_count : level->frontier_count;
  LAUNCH_NEXT(nested_expand, blocks_for(job, slices), job, number + 1);
}
