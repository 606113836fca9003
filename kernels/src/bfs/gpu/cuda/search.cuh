// Breadth-first search from up to 4,096 sources at once.
//
// A warp works on one vertex, and lane i holds quad i of its row. So following an arc is one
// coalesced read of up to 512 bytes, however the graph scatters its neighbours.
//
// There are two copies of the rows. During a level, `seen` is only read and `spare` is written. A
// pull writes whole rows, and then the copies change roles. A push adds single bits, which `commit`
// moves to `seen`. Bits are only ever added, so neither copy is cleared during a search.
//
// A vertex that has every source is closed, and is not written again. One copy of its row may then
// lack some bits, but its neighbours already have those, and a push skips it.
//
// A level is two launches, `expand` and `commit`. Each reads from `levels` what the last one left,
// the direction included, so the host is not needed between them and no block waits for another.
// search.cu and nested.cu are two ways to launch them.

#pragma once
#include "job.cuh"
#include "warp.cuh"

// The rows that a warp asks for before it waits for the first.
constexpr u32 IN_FLIGHT = 4;

struct Rows {
  Quad *seen, *spare;

  __device__ Rows(const Job &job, bool is_odd)
      : seen(is_odd ? job.odd_rows : job.even_rows), spare(is_odd ? job.even_rows : job.odd_rows) {}
};

__device__ inline u64 quad_of(const Job &job, u32 vertex) {
  return u64(vertex) * job.quads + lane();
}

// Only the hubs' rows are read often enough to be worth keeping in the cache.
__device__ inline Quad load_quad(const Job &job, const Quad *rows, u32 vertex) {
  const Quad *from = &rows[quad_of(job, vertex)];
  return vertex < job.cached_vertices ? *from : load_streaming(from);
}

// Notes which `lanes` have new bits at this lane's `vertex`, and lists it if it is the first to.
__device__ inline void touch(const Job &job, Level *next, u32 vertex, u32 lanes) {
  bool is_first = lanes && atomicOr(&job.touched[vertex], lanes) == 0;
  u32 firsts = __ballot_sync(ALL, is_first);
  if (!firsts) return;
  u32 start = from_lane(lane() == 0 ? atomicAdd(&next->reached_count, u32(__popc(firsts))) : 0, 0);
  if (is_first) job.reached[start + __popc(firsts & ((1u << lane()) - 1))] = vertex;
}

// Adds what this warp has found to the level's totals.
__device__ inline void add_found(Level *level, Quad sources, u64 pairs) {
  add_up(&level->pairs, pairs);
  // Most warps have nothing to add, and reading is cheaper than an atomic.
  or_atomically(&level->alive[lane()], without(sources, level->alive[lane()]));
}

__device__ inline void push_slice(const Job &job, Rows rows, Level *next, Slice slice) {
  bool has_grown = slice.detail >> lane() & 1;
  Quad offered = {};
  if (has_grown) offered = rows.seen[quad_of(job, slice.vertex)];
  for (u32 arc = slice.begin; arc < slice.end; arc += 32) {
    u32 count = min(32u, slice.end - arc), lanes = 0;
    u32 own = job.out_neighbours[arc + min(lane(), count - 1)];
    u32 open = __ballot_sync(ALL, lane() < count && !job.closed[own]);
    for (u32 at = 0; at < count; at += IN_FLIGHT) {
      u64 places[IN_FLIGHT];
      Quad theirs[IN_FLIGHT];
#pragma unroll
      for (u32 k = 0; k < IN_FLIGHT; k++) {
        places[k] = quad_of(job, from_lane(own, at + k));
        theirs[k] = offered;
        if (has_grown && open >> (at + k) & 1) theirs[k] = rows.seen[places[k]];
      }
#pragma unroll
      for (u32 k = 0; k < IN_FLIGHT; k++) {
        Quad gained = without(offered, theirs[k]);
        or_atomically(&rows.spare[places[k]], gained);
        u32 gaining = __ballot_sync(ALL, any(gained));
        if (lane() == at + k) lanes = gaining;
      }
    }
    touch(job, next, own, lanes);
  }
}

__device__ inline void push(const Job &job, Rows rows, const Level *last, Level *next) {
  u32 count = last->frontier_count;
  for (Items items; items.has_more(count, job.stop); items.next()) {
    Slice own = {};
    if (items.item() < count) own = job.frontier[items.item()];
    for (u32 left = __ballot_sync(ALL, items.item() < count); left; left &= left - 1) {
      push_slice(job, rows, next, from_lane(own, __ffs(left) - 1));
    }
  }
}

// What the slice's neighbours have of `lacking`, which is left with the rest. A lane stops reading
// once it lacks nothing, and the warp once all have. If few quads have grown, only those are read.
__device__ inline Quad gather(const Job &job, const Quad *seen, Slice slice, bool is_sparse,
                              Quad &lacking) {
  Quad wanted = lacking;
  for (u32 arc = slice.begin; arc < slice.end; arc += 32) {
    u32 count = min(32u, slice.end - arc);
    u32 own = job.in_neighbours[arc + min(lane(), count - 1)];
    u32 useful = lane() >= count ? 0 : is_sparse ? job.grown[own] : ALL;
    for (u32 at = 0; at < count; at += IN_FLIGHT) {
      if (!__ballot_sync(ALL, any(lacking))) return wanted;
      Quad theirs[IN_FLIGHT] = {};
#pragma unroll
      for (u32 k = 0; k < IN_FLIGHT; k++) {
        u32 vertex = from_lane(own, at + k);
        bool is_useful = from_lane(useful, at + k) >> lane() & 1;
        if (any(lacking) && is_useful) theirs[k] = load_quad(job, seen, vertex);
      }
#pragma unroll
      for (u32 k = 0; k < IN_FLIGHT; k++) lacking = without(lacking, theirs[k]);
    }
  }
  return without(wanted, lacking);
}

__device__ inline void pull(const Job &job, Rows rows, const Level *last, Level *next) {
  // Empty in the lanes beyond the row's end, which therefore touch no memory.
  Quad alive = last->alive[lane()], found = {};
  bool is_sparse = 2 * last->push_quads < last->open_arcs * job.quads;
  u64 pairs = 0;
  u32 open_arcs = 0;
  for (Items items; items.has_more(job.in_slice_count, job.stop); items.next()) {
    Slice own = {};
    if (items.item() < job.in_slice_count) own = job.in_slices[items.item()];
    // Another slice of a hub may close it meanwhile, having found all that this one could.
    bool is_open = own.begin < own.end && !job.closed[own.vertex];
    u32 lanes = 0;
    for (u32 left = __ballot_sync(ALL, is_open); left; left &= left - 1) {
      u32 owner = __ffs(left) - 1;
      Slice slice = from_lane(own, owner);
      u64 place = quad_of(job, slice.vertex);
      Quad before = {};
      if (any(alive)) before = load_quad(job, rows.seen, slice.vertex);
      Quad lacking = without(alive, before);
      Quad gained = gather(job, rows.seen, slice, is_sparse, lacking);
      u32 gaining = __ballot_sync(ALL, any(gained));
      bool stays_open = __ballot_sync(ALL, any(lacking));
      if (any(alive) && (gaining || stays_open)) {
        // Several slices of a hub may find the same source, which must be counted once.
        if (slice.detail) gained = gained & or_and_claim(&rows.spare[place], before | gained);
        else store_streaming(&rows.spare[place], before | gained);
      }
      found = found | gained;
      pairs += count_bits(gained);
      if (lane() == owner) {
        lanes = gaining;
        if (stays_open) open_arcs += slice.end - slice.begin;
        else job.closed[slice.vertex] = 1;
      }
    }
    touch(job, next, own.vertex, lanes);
  }
  add_up(&next->open_arcs, open_arcs);
  add_found(next, found, pairs);
}

__device__ inline bool is_pulled_after(const Job &job, const Level *last) {
  return last->push_quads * job.push_cost > (last->open_arcs + job.in_slice_count) * job.quads;
}

__device__ inline void expand_level(const Job &job, u32 level) {
  Level *next = &job.levels[level];
  const Level *last = next - 1;
  Rows rows(job, last->is_odd);
  bool pulls = is_pulled_after(job, last);
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    next->is_odd = last->is_odd != pulls;
    next->was_pulled = pulls;
    if (!pulls) next->open_arcs = last->open_arcs;
  }
  if (pulls) pull(job, rows, last, next);
  else push(job, rows, last, next);
}

// Lists the outgoing arcs of this lane's vertex for a push, and returns how many they are.
__device__ inline u32 add_to_frontier(const Job &job, Level *level, u32 vertex, u32 lanes) {
  u32 begin = job.out_starts[vertex], end = lanes ? job.out_starts[vertex + 1] : begin;
  u32 at = reserve(&level->frontier_count, (end - begin + SLICE_ARCS - 1) / SLICE_ARCS);
  for (u32 arc = begin; arc < end; arc += SLICE_ARCS) {
    job.frontier[at++] = {vertex, arc, min(arc + SLICE_ARCS, end), lanes};
  }
  return end - begin;
}

// Lists the next frontier. After a push, it also counts the new bits and moves them to `seen`.
__device__ inline void commit_level(const Job &job, u32 number) {
  // By bit and then lane, so that each lane keeps to its own bank.
  __shared__ u32 block_counts[128][32];
  Level *level = &job.levels[number];
  u32 count = level->reached_count, warp = threadIdx.x / 32;
  if (blockIdx.x * BLOCK_WARPS >= count) return;
  for (u32 bit = warp; job.counts && bit < 128; bit += BLOCK_WARPS) block_counts[bit][lane()] = 0;
  __syncthreads();

  bool was_pulled = level->was_pulled;
  Rows rows(job, level->is_odd != was_pulled);
  Quad found = {};
  u64 pairs = 0, push_quads = 0;
  for (Items items; items.has_more(count, job.stop); items.next()) {
    u32 vertex = 0, lanes = 0;
    if (items.item() < count) {
      vertex = job.reached[items.item()];
      lanes = job.touched[vertex];
      job.touched[vertex] = 0;
      job.grown[vertex] = lanes;
    }
    push_quads += u64(add_to_frontier(job, level, vertex, lanes)) * __popc(lanes);
    if (was_pulled && !job.counts) continue;
    for (u32 left = __ballot_sync(ALL, lanes != 0); left; left &= left - 1) {
      u32 owner = __ffs(left) - 1;
      u64 place = quad_of(job, from_lane(vertex, owner));
      if (from_lane(lanes, owner) >> lane() & 1) {
        Quad before = rows.seen[place], gained = without(rows.spare[place], before);
        if (!was_pulled) rows.seen[place] = before | gained;
        found = found | gained;
        pairs += count_bits(gained);
        for (u32 half = 0; job.counts && half < 2; half++) {
          for (u64 bits = half ? gained.high : gained.low; bits; bits &= bits - 1) {
            atomicAdd(&block_counts[64 * half + __ffsll(bits) - 1][lane()], 1u);
          }
        }
      }
    }
  }
  add_up(&level->push_quads, push_quads);
  if (!was_pulled) add_found(level, found, pairs);
  __syncthreads();

  for (u32 bit = warp; job.counts && bit < 128; bit += BLOCK_WARPS) {
    u32 sum = block_counts[bit][lane()];
    if (sum) atomicAdd(&job.counts[number * job.source_count + 128 * lane() + bit], sum);
  }
}
