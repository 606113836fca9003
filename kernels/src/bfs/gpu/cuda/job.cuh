// What the host and the kernels exchange. The Rust code has the same structures.

typedef unsigned int u32;
typedef unsigned long long u64;

// The bits of 128 sources: one lane's part of a vertex's row.
struct alignas(16) Quad {
  u64 low, high;
};

// No slice has more arcs, so a hub is shared among many warps.
constexpr u32 SLICE_ARCS = 128;

// Some of the arcs at a vertex: one warp's work at a time.
struct alignas(16) Slice {
  u32 vertex, begin, end;
  // In a push, the lanes whose quads have just grown. In a pull, whether the vertex has other slices.
  u32 detail;
};

// One distance. It is zero until `expand` and then `commit` fill it in.
struct Level {
  // The sources that found something. The others are done, so no pull waits for them.
  Quad alive[32];
  u64 pairs;
  // The quads that a push from this level would offer, and the arcs that a pull might read.
  u64 push_quads, open_arcs;
  // The lengths of `reached` and of `frontier`.
  u32 reached_count, frontier_count;
  // Whether the job's `odd_rows` are the current ones after this level, and whether it was pulled.
  u32 is_odd, was_pulled;
  // In nested launches, the blocks of each kernel that have ended.
  u32 blocks_expanded, blocks_committed;
};

struct Job {
  const u32 *out_starts, *out_neighbours, *in_neighbours;
  const Slice *in_slices;
  const u32 *sources;
  // Two copies of each vertex's row: the sources that have reached it.
  Quad *even_rows, *odd_rows;
  // For each vertex: the lanes that gain bits in this level, those that did when it last gained
  // any, and whether it has every source.
  u32 *touched, *grown, *closed;
  // The vertices that are touched, and the outgoing arcs of those that the last level reached.
  u32 *reached;
  Slice *frontier;
  Level *levels;
  // For each level, what each source found; or null.
  u32 *counts;
  const volatile u32 *stop;
  // A row has 1 to 32 quads.
  u32 in_slice_count, source_count, quads, push_cost;
  // The first vertices, whose rows should stay in the cache.
  u64 cached_vertices;
  // For nested launches: the length of `levels`, and the grid that fills the card.
  u32 level_count, blocks_max;
};
