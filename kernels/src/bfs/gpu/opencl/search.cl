// Breadth-first search from up to 4,096 sources at once, in OpenCL C 1.2.
//
// A vertex's row has a bit for each source, in quads of 128. Neighbouring work-items take the quads
// of one row, so following an arc is one coalesced read. They need not run in step.
//
// A level is two launches. `expand` pushes or pulls new bits into `fresh` while `seen` is only read,
// and `commit` counts them and moves them into `seen`. Each reads from `levels` what the last one
// left, and does nothing once the search is over, so the host queues many levels at a time.

#define SLICE_ARCS 128u
#define GROUP_SIZE_MAX 256
#define QUADS_MAX 32

typedef uint4 Quad;

// Some of the arcs at a vertex.
typedef struct {
  uint vertex, begin, end;
  // In a push, the quads that have just grown. In a pull, whether the vertex has other slices.
  uint detail;
} __attribute__((aligned(16))) Slice;

// A sum of 64 bits, for devices whose atomics have 32.
typedef struct {
  uint low, high;
} Sum;

#define ADD(sum, amount)                                                         \
  do {                                                                           \
    ulong added = (amount);                                                      \
    if (!added) break;                                                           \
    added += atomic_add(&(sum).low, (uint)added);                                \
    if (added >> 32) atomic_add(&(sum).high, (uint)(added >> 32));               \
  } while (0)
#define VALUE(sum) upsample((sum).high, (sum).low)

// One distance, laid out as in cuda/job.cuh.
typedef struct {
  // The sources that found something. The others are done, so no pull waits for them.
  uint alive[4 * QUADS_MAX];
  // `open_arcs` is summed over the quads that can still grow. Level 0 has it for one quad.
  Sum pairs, push_quads, open_arcs;
  uint reached_count, frontier_count, unused, was_pulled, padding[2];
} Level;

#define OR_ATOMICALLY(words, bits)                     \
  do {                                                 \
    if ((bits).x) atomic_or((words), (bits).x);        \
    if ((bits).y) atomic_or((words) + 1, (bits).y);    \
    if ((bits).z) atomic_or((words) + 2, (bits).z);    \
    if ((bits).w) atomic_or((words) + 3, (bits).w);    \
  } while (0)

// The arguments of every kernel. `touched` and `grown` have, for each vertex, the quads that gain
// bits in this level, and those that did when it last gained any.
#define JOB                                                                                        \
  uint number, uint source_count, uint by_source, uint vertices, uint in_slice_count,              \
      uint push_cost, global const uint *restrict out_starts,                                      \
      global const uint *restrict out_neighbours, global const uint *restrict in_neighbours,       \
      global const Slice *restrict in_slices, global const uint *restrict sources,                 \
      global Quad *restrict seen, global Quad *restrict fresh, global uint *restrict touched,      \
      global uint *restrict grown, global uint *restrict reached, global Slice *restrict frontier, \
      global Level *levels, global uint *restrict counts

#define QUADS ((source_count + 127) / 128)
// A row takes 2^SHIFT work-items.
#define SHIFT (32 - clz(QUADS - 1))
#define ROW(vertex) ((size_t)(vertex) * quads + quad)

bool has_bits(Quad quad) { return (quad.x | quad.y | quad.z | quad.w) != 0; }

// Puts each source at its own vertex, as a push would.
kernel void seed(JOB) {
  uint quads = QUADS;
  for (uint at = get_global_id(0); at < source_count; at += get_global_size(0)) {
    uint vertex = sources[at], quad = at / 128;
    ((global uint *)&fresh[ROW(vertex)])[at / 32 % 4] = 1u << at % 32;
    touched[vertex] = 1u << quad;
    reached[at] = vertex;
  }
  if (get_global_id(0) == 0) {
    ulong open_arcs = VALUE(levels->open_arcs) * quads;
    levels->open_arcs.low = open_arcs, levels->open_arcs.high = open_arcs >> 32;
  }
}

kernel void expand(JOB) {
  local Sum group_open_arcs;
  global Level *next = &levels[number];
  global const Level *last = next - 1;
  uint quads = QUADS, quad = get_global_id(0) & ((1u << SHIFT) - 1);
  uint first = get_global_id(0) >> SHIFT, stride = get_global_size(0) >> SHIFT;
  ulong pull_quads = VALUE(last->open_arcs) + (ulong)in_slice_count * quads;
  bool pulls = VALUE(last->push_quads) * push_cost > pull_quads;
  if (get_local_id(0) == 0) group_open_arcs.low = group_open_arcs.high = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  if (pulls && quad < quads) {
    Quad alive = vload4(quad, last->alive);
    // If few quads have grown, only those are read.
    bool is_sparse = 2 * VALUE(last->push_quads) < VALUE(last->open_arcs);
    uint open_arcs = 0;
    for (uint at = first; at < in_slice_count; at += stride) {
      Slice slice = in_slices[at];
      Quad wanted = alive & ~seen[ROW(slice.vertex)], lacking = wanted;
      for (uint arc = slice.begin; arc < slice.end && has_bits(lacking); arc += 4) {
        // Four rows are asked for before the first is awaited.
        uint from[4];
        bool is_useful[4];
        Quad theirs[4];
#pragma unroll
        for (uint k = 0; k < 4; k++) from[k] = in_neighbours[min(arc + k, slice.end - 1)];
#pragma unroll
        for (uint k = 0; k < 4; k++)
          is_useful[k] = arc + k < slice.end && (!is_sparse || (grown[from[k]] >> quad & 1));
#pragma unroll
        for (uint k = 0; k < 4; k++) theirs[k] = is_useful[k] ? seen[ROW(from[k])] : (Quad)(0);
        lacking &= ~(theirs[0] | theirs[1] | theirs[2] | theirs[3]);
      }
      if (has_bits(lacking)) open_arcs += slice.end - slice.begin;
      Quad gained = wanted & ~lacking;
      if (!has_bits(gained)) continue;
      if (slice.detail) OR_ATOMICALLY((global uint *)&fresh[ROW(slice.vertex)], gained);
      else fresh[ROW(slice.vertex)] = gained;
      atomic_or(&touched[slice.vertex], 1u << quad);
    }
    ADD(group_open_arcs, open_arcs);
  } else if (!pulls) {
    // The work-items of a slice share out its arcs, since few of its quads may have grown.
    for (uint at = first; at < last->frontier_count; at += stride) {
      Slice slice = frontier[at];
      uint growing = popcount(slice.detail), lane = quad, ways = (1u << SHIFT) / growing;
      if (lane >= ways * growing) continue;
      uint left = slice.detail;
      for (uint skipped = lane % growing; skipped; skipped--) left &= left - 1;
      uint quad = 31 - clz(left & -left);
      Quad offered = seen[ROW(slice.vertex)];
      for (uint arc = slice.begin + lane / growing; arc < slice.end; arc += ways) {
        uint to = out_neighbours[arc];
        Quad gained = offered & ~seen[ROW(to)];
        if (!has_bits(gained)) continue;
        OR_ATOMICALLY((global uint *)&fresh[ROW(to)], gained);
        if (atomic_or(&touched[to], 1u << quad) == 0)
          reached[atomic_inc(&next->reached_count)] = to;
      }
    }
  }

  barrier(CLK_LOCAL_MEM_FENCE);
  if (get_local_id(0) == 0) ADD(next->open_arcs, VALUE(group_open_arcs));
  if (get_global_id(0) == 0) {
    next->was_pulled = pulls;
    if (!pulls) ADD(next->open_arcs, VALUE(last->open_arcs));
  }
}

// Takes the vertices that were reached, or all after a pull, one for each work-item at a time. They
// are dealt to the work-groups in turn, so that a short list still occupies many.
kernel void commit(JOB) {
  local uint own_vertex[GROUP_SIZE_MAX], own_quads[GROUP_SIZE_MAX], alive[4 * QUADS_MAX];
  // By bit and then quad, so that neighbouring work-items use different banks.
  local uint found_by[128 * QUADS_MAX];
  local uint slice_count, slices_start;
  local Sum group_pairs, group_push_quads;
  global Level *level = &levels[number];
  uint id = get_local_id(0), size = get_local_size(0), groups = get_num_groups(0);
  uint quads = QUADS, quad = id & ((1u << SHIFT) - 1);
  bool was_pulled = level->was_pulled;
  uint count = was_pulled ? vertices : level->reached_count;
  if (get_group_id(0) >= count) return;

  for (uint at = id; by_source && at < 128 * QUADS_MAX; at += size) found_by[at] = 0;
  for (uint at = id; at < 4 * QUADS_MAX; at += size) alive[at] = 0;
  if (id == 0) {
    slice_count = 0;
    group_pairs.low = group_pairs.high = group_push_quads.low = group_push_quads.high = 0;
  }
  Quad found = 0;
  ulong pairs = 0, push_quads = 0;
  for (uint first = get_group_id(0); first < count; first += size * groups) {
    barrier(CLK_LOCAL_MEM_FENCE);
    uint item = first + id * groups, vertex = 0, growing = 0, begin = 0, end = 0, place = 0;
    if (item < count) {
      vertex = was_pulled ? item : reached[item];
      growing = touched[vertex];
    }
    if (growing) {
      touched[vertex] = 0;
      grown[vertex] = growing;
      begin = out_starts[vertex], end = out_starts[vertex + 1];
      place = atomic_add(&slice_count, (end - begin + SLICE_ARCS - 1) / SLICE_ARCS);
      push_quads += (ulong)(end - begin) * popcount(growing);
    }
    own_vertex[id] = vertex, own_quads[id] = growing;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id == 0) {
      slices_start = atomic_add(&level->frontier_count, slice_count);
      slice_count = 0;
    }

    uint taken = min(size, (count - first - 1) / groups + 1);
    for (uint at = id >> SHIFT; at < taken; at += size >> SHIFT) {
      if (!(own_quads[at] >> quad & 1)) continue;
      // `fresh` is never cleared, since its old bits are all in `seen`.
      Quad before = seen[ROW(own_vertex[at])], gained = fresh[ROW(own_vertex[at])] & ~before;
      seen[ROW(own_vertex[at])] = before | gained;
      found |= gained;
      Quad bits = popcount(gained);
      pairs += bits.x + bits.y + bits.z + bits.w;
      for (uint word = 0; by_source && word < 4; word++, gained = gained.yzwx) {
        for (uint left = gained.x; left; left &= left - 1)
          atomic_inc(&found_by[(32 * word + 31 - clz(left & -left)) * QUADS_MAX + quad]);
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint arc = begin; arc < end; arc += SLICE_ARCS) {
      Slice slice = {vertex, arc, min(arc + SLICE_ARCS, end), growing};
      frontier[slices_start + place++] = slice;
    }
  }
  OR_ATOMICALLY(&alive[4 * quad], found);
  ADD(group_pairs, pairs);
  ADD(group_push_quads, push_quads);
  barrier(CLK_LOCAL_MEM_FENCE);

  if (id == 0) {
    ADD(level->pairs, VALUE(group_pairs));
    ADD(level->push_quads, VALUE(group_push_quads));
  }
  for (uint at = id; at < 4 * quads; at += size)
    if (alive[at]) atomic_or(&level->alive[at], alive[at]);
  for (uint source = id; by_source && source < source_count; source += size) {
    uint sum = found_by[source % 128 * QUADS_MAX + source / 128];
    if (sum) atomic_add(&counts[number * source_count + source], sum);
  }
}
