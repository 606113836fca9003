// Breadth-first search from up to 4,096 sources at once.
//
// A warp works on one vertex, and lane i holds quad i of its row. So following an arc is one
// coalesced read of up to 512 bytes, however the graph scatters its neighbours.
//
// A level is two launches. `expand` pushes or pulls new bits into `fresh` while `seen` stands
// still, and `settle` counts them and moves them into `seen`. Each reads from `levels` what the
// last one left, the direction included, and does nothing once the search is over. So the host
// queues many levels at a time, and no block ever waits for another.

#include "job.cuh"
#include "warp.cuh"

// The rows that a warp asks for before it waits for the first.
constexpr u32 IN_FLIGHT = 4;

__device__ inline u64 quad_of(const Job &job, u32 vertex) {
  return u64(vertex) * job.quads + lane();
}

// Notes which `lanes` have fresh bits at this lane's `vertex`, and lists it if it is the first to.
__device__ inline void touch(const Job &job, Level *next, u32 vertex, u32 lanes) {
  bool is_first = lanes && atomicOr(&job.touched[vertex], lanes) == 0;
  u32 firsts = __ballot_sync(ALL, is_first);
  if (!firsts) return;
  u32 start = from_lane(lane() == 0 ? atomicAdd(&next->reached_count, u32(__popc(firsts))) : 0, 0);
  if (is_first) job.reached[start + __popc(firsts & ((1u << lane()) - 1))] = vertex;
}

__device__ inline void push_slice(const Job &job, Level *next, Slice slice) {
  bool has_grown = slice.detail >> lane() & 1;
  Quad offered = {};
  if (has_grown) offered = job.seen[quad_of(job, slice.vertex)];
  for (u32 arc = slice.begin; arc < slice.end; arc += 32) {
    u32 count = min(32u, slice.end - arc), lanes = 0;
    u32 own = job.out_neighbours[arc + min(lane(), count - 1)];
    for (u32 at = 0; at < count; at += IN_FLIGHT) {
      u64 places[IN_FLIGHT];
      Quad theirs[IN_FLIGHT];
#pragma unroll
      for (u32 k = 0; k < IN_FLIGHT; k++) {
        places[k] = quad_of(job, from_lane(own, at + k));
        theirs[k] = offered;
        if (has_grown && at + k < count) theirs[k] = job.seen[places[k]];
      }
#pragma unroll
      for (u32 k = 0; k < IN_FLIGHT; k++) {
        Quad news = without(offered, theirs[k]);
        or_atomically(&job.fresh[places[k]], news);
        u32 with_news = __ballot_sync(ALL, any(news));
        if (lane() == at + k) lanes = with_news;
      }
    }
    touch(job, next, own, lanes);
  }
}

__device__ inline void push(const Job &job, const Level *last, Level *next) {
  u32 count = last->frontier_count;
  if (blockIdx.x == 0 && threadIdx.x == 0) next->open_arcs = last->open_arcs;
  for (Deal deal; deal.goes_on(count, job.stop); deal.next()) {
    Slice own = {};
    if (deal.item() < count) own = job.frontier[deal.item()];
    for (u32 left = __ballot_sync(ALL, deal.item() < count); left; left &= left - 1) {
      push_slice(job, next, from_lane(own, __ffs(left) - 1));
    }
  }
}

// What the slice's neighbours have of `lacking`, which is left with the rest. A lane stops reading
// once it lacks nothing, and the warp once all have.
__device__ inline Quad gather(const Job &job, Slice slice, Quad &lacking) {
  Quad wanted = lacking;
  for (u32 arc = slice.begin; arc < slice.end; arc += 32) {
    u32 count = min(32u, slice.end - arc);
    u32 own = job.in_neighbours[arc + min(lane(), count - 1)];
    for (u32 at = 0; at < count; at += IN_FLIGHT) {
      if (!__ballot_sync(ALL, any(lacking))) return wanted;
      Quad theirs[IN_FLIGHT] = {};
#pragma unroll
      for (u32 k = 0; k < IN_FLIGHT; k++) {
        u64 place = quad_of(job, from_lane(own, at + k));
        if (any(lacking) && at + k < count) theirs[k] = job.seen[place];
      }
#pragma unroll
      for (u32 k = 0; k < IN_FLIGHT; k++) lacking = without(lacking, theirs[k]);
    }
  }
  return without(wanted, lacking);
}

__device__ inline void pull(const Job &job, const Level *last, Level *next) {
  // Empty in the lanes beyond the row's end, which therefore touch no memory.
  Quad alive = last->alive[lane()];
  u64 open_arcs = 0;
  for (Deal deal; deal.goes_on(job.in_slice_count, job.stop); deal.next()) {
    Slice own = {};
    if (deal.item() < job.in_slice_count) own = job.in_slices[deal.item()];
    // Another slice of a hub may close it meanwhile, having found all that this one could.
    bool is_open = own.begin < own.end && !job.closed[own.vertex];
    u32 lanes = 0;
    for (u32 left = __ballot_sync(ALL, is_open); left; left &= left - 1) {
      u32 owner = __ffs(left) - 1;
      Slice slice = from_lane(own, owner);
      u64 place = quad_of(job, slice.vertex);
      Quad lacking = {};
      if (any(alive)) lacking = without(alive, job.seen[place]);
      Quad news = gather(job, slice, lacking);
      if (slice.detail) {
        or_atomically(&job.fresh[place], news);
      } else if (any(news)) {
        job.fresh[place] = news;
      }
      u32 with_news = __ballot_sync(ALL, any(news));
      bool stays_open = __ballot_sync(ALL, any(lacking));
      if (lane() == owner) {
        lanes = with_news;
        if (stays_open) open_arcs += slice.end - slice.begin;
        else job.closed[slice.vertex] = 1;
      }
    }
    touch(job, next, own.vertex, lanes);
  }
  add_up(&next->open_arcs, open_arcs);
}

// Makes each source fresh at its own vertex. The host has given level 0 their number.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) seed(Job job, u32) {
  u32 threads = gridDim.x * BLOCK_THREADS;
  for (u32 at = blockIdx.x * BLOCK_THREADS + threadIdx.x; at < job.source_count; at += threads) {
    u32 vertex = job.sources[at], quad = at / 128;
    u64 bit = 1ull << at % 64;
    job.fresh[u64(vertex) * job.quads + quad] = at & 64 ? Quad{0, bit} : Quad{bit, 0};
    job.touched[vertex] = 1u << quad;
    job.reached[at] = vertex;
  }
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) expand(Job job, u32 level) {
  Level *next = &job.levels[level];
  const Level *last = next - 1;
  if (last->push_quads * job.push_cost > (last->open_arcs + job.in_slice_count) * job.quads) {
    pull(job, last, next);
  } else {
    push(job, last, next);
  }
}

// Lists the outgoing arcs of this lane's vertex for a push, and returns how many they are.
__device__ inline u32 enlist(const Job &job, Level *level, u32 vertex, u32 lanes) {
  u32 begin = job.out_starts[vertex], end = lanes ? job.out_starts[vertex + 1] : begin;
  u32 at = reserve(&level->frontier_count, (end - begin + SLICE_ARCS - 1) / SLICE_ARCS);
  for (u32 arc = begin; arc < end; arc += SLICE_ARCS) {
    job.frontier[at++] = {vertex, arc, min(arc + SLICE_ARCS, end), lanes};
  }
  return end - begin;
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) settle(Job job, u32 number) {
  __shared__ Quad block_alive[32];
  // By bit and then lane, so that each lane keeps to its own bank.
  __shared__ u32 block_counts[128][32];
  Level *level = &job.levels[number];
  u32 count = level->reached_count, warp = threadIdx.x / 32;
  if (blockIdx.x * BLOCK_WARPS >= count) return;
  if (warp == 0) block_alive[lane()] = {};
  for (u32 bit = warp; job.counts && bit < 128; bit += BLOCK_WARPS) block_counts[bit][lane()] = 0;
  __syncthreads();

  Quad alive = {};
  u64 pairs = 0, push_quads = 0;
  for (Deal deal; deal.goes_on(count, job.stop); deal.next()) {
    u32 vertex = 0, lanes = 0;
    if (deal.item() < count) {
      vertex = job.reached[deal.item()];
      lanes = job.touched[vertex];
      job.touched[vertex] = 0;
    }
    push_quads += u64(enlist(job, level, vertex, lanes)) * __popc(lanes);
    for (u32 left = __ballot_sync(ALL, lanes != 0); left; left &= left - 1) {
      u32 owner = __ffs(left) - 1;
      u64 place = quad_of(job, from_lane(vertex, owner));
      if (from_lane(lanes, owner) >> lane() & 1) {
        Quad news = job.fresh[place], before = job.seen[place];
        job.seen[place] = before | news;
        job.fresh[place] = {};
        alive = alive | news;
        pairs += __popcll(news.low) + __popcll(news.high);
        for (u32 half = 0; job.counts && half < 2; half++) {
          for (u64 bits = half ? news.high : news.low; bits; bits &= bits - 1) {
            atomicAdd(&block_counts[64 * half + __ffsll(bits) - 1][lane()], 1u);
          }
        }
      }
    }
  }
  add_up(&level->pairs, pairs);
  add_up(&level->push_quads, push_quads);
  or_atomically(&block_alive[lane()], alive);
  __syncthreads();

  if (warp == 0) or_atomically(&level->alive[lane()], block_alive[lane()]);
  for (u32 bit = warp; job.counts && bit < 128; bit += BLOCK_WARPS) {
    u32 found = block_counts[bit][lane()];
    if (found) atomicAdd(&job.counts[number * job.source_count + 128 * lane() + bit], found);
  }
}
