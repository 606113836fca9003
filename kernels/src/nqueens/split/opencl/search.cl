// One search by one work-group, in OpenCL C 1.2. docs/nqueens-gpu.md explains the CUDA kernel that
// this follows: a stack for the first rows, then a tier for each row, and a table of counts.
//
// There a warp votes to find each lane's slot in a queue. Here a work-item takes its slot with an
// atomic on the queue's size, which compilers turn into such a vote, and barriers end each step.
//
// The host defines GROUP, the size of a work-group; TABLE_WORDS; and TABLE_IS_LOCAL.

#if TABLE_IS_LOCAL
#define TABLE local
#else
#define TABLE global
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")

// A CPU runs groups of one work-item. PoCL would need many minutes to compile these barriers.
#if GROUP == 1
#undef barrier
#define barrier(fences)
#endif

// Column c is bit c + 1 of a mask. A row that does not exist has only this square.
#define IDLE_SQUARE 1u
// route.rs explains the ranks. The twins of ranks 2 and 3 share the tier LAST.
#define LAST 3
#define TOP 8
#define WORDS (1 + (TOP + 1) / 2)
#define COLUMNS_A_STEP 3
#define LEVELS 24
#define FRAMES (32 * GROUP + 2 * LEVELS)

// route.rs has the same structure, and explains it.
typedef struct {
  uint attacks[7][8], rows[12], keep[8], force[8];
  char4 levels[LEVELS];
} __attribute__((aligned(16))) Route;

// Word 0 has the columns taken in its high half, and the squares still to try in its low half.
// Word 1 + k has the free squares of rank 2k in its low half, and of rank 2k + 1 in its high half.
typedef struct {
  uint word[WORDS];
} State;

// The entries of `sizes` that belong to no tier. BUSY counts the work-items that were busy after
// a step of draining.
#define STACK 0
#define BUSY 1

typedef struct {
  Route route;
  int sizes[12];
  // A queue holds under GROUP states before a step of the tier above, which adds at most GROUP, or
  // twice as many to the last.
  uint4 queues[TOP - LAST][2 * GROUP];
  uint2 last_queue[3 * GROUP];
  uint fifth_words[TOP - 6][2 * GROUP];
  uint cell;
} Shared;

// One work-item's part of a search.
typedef struct {
  local Shared *shared;
  TABLE uint *table;
  // What the twin of rank 3 XORs a table index with.
  uint flip;
  // Copies, which are the same in all work-items.
  int sizes[TOP + 1];
  uint attacks[4][5];
  State held[TOP + 1];
  // The last row: the byte offset of the columns taken, the free squares of both twins, and the
  // columns still to count.
  uint offset, twins, pending;
  // The placements found, less the table entries read.
  ulong balance;
} Search;

INLINE uint lowest(uint bits) { return bits & -bits; }
INLINE bool has_squares(const State *state) { return state->word[0] & 0xffff; }
INLINE uint half_of(const State *state, int rank) {
  return state->word[1 + rank / 2] >> rank % 2 * 16 & 0xffff;
}

// The busiest tiers keep their factors in registers.
INLINE uint factor(const Search *search, int from, int to) {
  return from < 6 ? search->attacks[from - 2][to] : search->shared->route.attacks[from - 2][to];
}

// The squares that a queen attacks in two rows are the high halves of her products with their factors.
INLINE uint attacked(uint queen, uint low_factor, uint high_factor) {
  return queen * low_factor >> 16 | (queen * high_factor & 0xffff0000);
}

// Ends a step that has changed the sizes `first` and `second`.
INLINE void end_step(Search *search, int first, int second, bool draining) {
  barrier(CLK_LOCAL_MEM_FENCE);
  search->sizes[first] = search->shared->sizes[first];
  search->sizes[second] = search->shared->sizes[second];
  if (draining) search->sizes[BUSY] = search->shared->sizes[BUSY];
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Queues a state for the row of `rank`, unless that or a later row has no free square.
INLINE void push(Search *search, int rank, State state) {
  bool is_viable = (state.word[1] != 0) & (state.word[2] != 0) & has_squares(&state);
  UNROLL for (int later = 4; later < TOP; later++)
    if (later < rank) is_viable &= half_of(&state, later) != 0;
  if (!is_viable) return;
  int slot = atomic_inc(&search->shared->sizes[rank]);
  search->shared->queues[rank - 4][slot] =
      (uint4)(state.word[0], state.word[1], state.word[2], state.word[3]);
  if (rank > 6) search->shared->fifth_words[rank - 7][slot] = state.word[4];
}

// Gives an idle work-item a state. Unless it is draining, the queue has one for each work-item.
INLINE void refill(Search *search, int rank, bool draining) {
  local Shared *shared = search->shared;
  State *held = &search->held[rank];
  if (has_squares(held)) return;
  int slot = atomic_add(&shared->sizes[rank], -1) - 1;
  if (draining && slot < 0) {
    atomic_inc(&shared->sizes[rank]);
  } else if (rank == LAST) {
    uint2 words = shared->last_queue[slot];
    held->word[0] = words.x, held->word[1] = words.y;
  } else {
    uint4 words = shared->queues[rank - 4][slot];
    held->word[0] = words.x, held->word[1] = words.y;
    held->word[2] = words.z, held->word[3] = words.w;
    if (rank > 6) held->word[4] = shared->fifth_words[rank - 7][slot];
  }
}

// In the last tier the columns are a table offset, in which this bit marks the twin of rank 3.
#define SECOND_TWIN 0x20000u

// Here the members of the family part ways.
INLINE void push_twins(Search *search, State state) {
  local Shared *shared = search->shared;
  UNROLL for (int twin = 0; twin < 2; twin++) {
    uint squares = half_of(&state, 2 + twin), offset = state.word[0] & 0xfffc0000;
    if (twin) offset ^= search->flip << 18 | SECOND_TWIN;
    if (squares && state.word[1])
      shared->last_queue[atomic_inc(&shared->sizes[LAST])] =
          (uint2)(offset | squares, state.word[1]);
  }
}

// Every work-item places one queen in the row of `rank`.
INLINE void step_tier(Search *search, int rank, bool draining) {
  refill(search, rank, draining);
  State *held = &search->held[rank], child = {{0}};
  if (!draining || has_squares(held)) {
    uint queen = lowest(held->word[0]);
    held->word[0] -= queen;
    UNROLL for (int later = 0; later < TOP; later += 2) {
      if (later >= rank) continue;
      uint high_factor = later + 1 < rank ? factor(search, rank, later + 1) : 0;
      child.word[1 + later / 2] =
          held->word[1 + later / 2] & ~attacked(queen, factor(search, rank, later), high_factor);
    }
    child.word[0] = ((held->word[0] | queen << 16) & 0xffff0000) | half_of(&child, rank - 1);
    if (rank == 4) push_twins(search, child);
    else push(search, rank - 1, child);
  }
  if (draining && has_squares(held)) atomic_inc(&search->shared->sizes[BUSY]);
  end_step(search, rank, rank - 1, draining);
}

// Every work-item places a queen in the last row but one, unless it is still counting the last
// row's free squares. Each of those columns is one addition, for both twins at once.
INLINE void step_last(Search *search, bool draining) {
  refill(search, LAST, draining);
  State *held = &search->held[LAST];
  if (!search->pending && (!draining || has_squares(held))) {
    uint queen = lowest(held->word[0]);
    bool is_second = held->word[0] & SECOND_TWIN;
    held->word[0] -= queen;
    uint low_factor = is_second ? factor(search, 3, 0) : factor(search, 2, 0);
    uint high_factor = is_second ? factor(search, 3, 1) : factor(search, 2, 1);
    search->twins = held->word[1] & ~attacked(queen, low_factor, high_factor);
    search->pending = (search->twins | search->twins >> 16) & 0xffff;
    search->offset = held->word[0] >> 16 ^ queen;
    search->balance += popcount(search->twins);
  }
  UNROLL for (int k = 0; k < COLUMNS_A_STEP; k++) {
    // With nothing pending this adds zero, which costs less than a branch.
    uint column = 31 - clz(search->pending | IDLE_SQUARE), bit = 1u << column;
    TABLE uchar *word = (TABLE uchar *)search->table + ((search->offset ^ bit) & 0xfffc);
    atomic_add((TABLE uint *)word, search->twins >> column & 0x10001);
    search->pending &= ~bit;
  }
  if (draining && (search->pending || has_squares(held))) atomic_inc(&search->shared->sizes[BUSY]);
  end_step(search, LAST, LAST, draining);
}

// `flow` steps a tier while its queue could refill every work-item. `drain` finishes all its
// states, and then those of the tiers below.
#define TIER(rank, STEP, FLOW_BELOW, DRAIN_BELOW)                          \
  INLINE void flow_##rank(Search *search) {                                \
    while (search->sizes[rank] >= GROUP) {                                 \
      const bool draining = false;                                         \
      STEP;                                                                \
      FLOW_BELOW;                                                          \
    }                                                                      \
  }                                                                        \
  INLINE void drain_##rank(Search *search) {                               \
    for (bool is_busy = true; is_busy || search->sizes[rank] > 0;) {       \
      const bool draining = true;                                          \
      int before = search->sizes[BUSY];                                    \
      STEP;                                                                \
      is_busy = search->sizes[BUSY] != before;                             \
      FLOW_BELOW;                                                          \
    }                                                                      \
    DRAIN_BELOW;                                                           \
  }
#define UPPER_TIER(rank, below) \
  TIER(rank, step_tier(search, rank, draining), flow_##below(search), drain_##below(search))

TIER(3, step_last(search, draining), , )
UPPER_TIER(4, 3)
UPPER_TIER(5, 4)
UPPER_TIER(6, 5)
UPPER_TIER(7, 6)
UPPER_TIER(8, 7)

// A frame of the stack is (level << 16 | free columns, sums, differences, squares still to try).
// The diagonals are turned so that bit c + 1 is the one through column c of the frame's row.
INLINE uint free_squares(uint4 frame, uint row) {
  return frame.x & ~(rotate(frame.y, -row) | rotate(frame.z, row)) & 0xffff;
}

// The state of the top tier that a frame becomes when it has filled all of the stack's rows.
INLINE State pack(local const Route *route, uint4 frame, uint tail_columns) {
  State state;
  state.word[0] = (frame.x ^ tail_columns) << 16 | free_squares(frame, route->rows[TOP]);
  UNROLL for (int k = 1; k < WORDS; k++)
    state.word[k] = free_squares(frame, route->rows[2 * k - 2]) |
                    free_squares(frame, route->rows[2 * k - 1]) << 16;
  UNROLL for (int k = 0; k < WORDS; k++)
    state.word[k] = (state.word[k] & route->keep[k]) | route->force[k];
  return state;
}

// Places a queen in each of the top frames. When the stack is nearly full only one advances, which
// is a depth-first search and adds at most one frame for each level.
INLINE void step_stack(Search *search, global uint4 *stack, uint tail_columns) {
  local Shared *shared = search->shared;
  int id = get_local_id(0), size = search->sizes[STACK];
  int taken = size + GROUP + LEVELS <= FRAMES ? min(size, GROUP) : 1;
  uint4 frame = id < taken ? stack[size - taken + id] : (uint4)(0);
  if (id == 0) shared->sizes[STACK] = size - taken;
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (id < taken) {
    char4 level = shared->route.levels[frame.x >> 16];
    uint square = lowest(frame.w), queen = square & ~IDLE_SQUARE;
    uint4 child;
    child.x = frame.x - square + 0x10000 + (level.z ? tail_columns : 0);
    child.y = rotate(frame.y | queen, (uint)-level.x);
    child.z = rotate(frame.z | queen, (uint)level.y);
    child.w = free_squares(child, 0);
    frame.w -= square;
    if (frame.w) stack[atomic_inc(&shared->sizes[STACK])] = frame;
    if (level.w) push(search, TOP, pack(&shared->route, child, tail_columns));
    else if (child.w) stack[atomic_inc(&shared->sizes[STACK])] = child;
  }
  barrier(CLK_GLOBAL_MEM_FENCE);
  end_step(search, STACK, TOP, false);
}

// Adds to the table every placement on the rows of `route` that takes all of `base_columns` and
// some of `tail_columns`. All queues are empty before and after.
INLINE void run(Search *search, global const Route *route, global uint4 *stack, uint base_columns,
                uint tail_columns) {
  local Shared *shared = search->shared;
  for (uint at = get_local_id(0); at < sizeof(Route) / 16; at += GROUP)
    ((local uint4 *)&shared->route)[at] = ((global const uint4 *)route)[at];
  uint squares = base_columns ? base_columns : IDLE_SQUARE;
  for (uint column = get_local_id(0); column < 16; column += GROUP) {
    uint square = 1u << column;
    if (squares & square) stack[popcount(squares & (square - 1))] = (uint4)(squares, 0, 0, square);
  }
  search->sizes[STACK] = popcount(squares);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  UNROLL for (int from = 0; from < 4; from++) {
    UNROLL for (int to = 0; to < 5; to++)
      search->attacks[from][to] = shared->route.attacks[from][to];
  }
  while (search->sizes[STACK] > 0) {
    step_stack(search, stack, tail_columns);
    flow_8(search);
  }
  drain_8(search);
  barrier(CLK_GLOBAL_MEM_FENCE);
}
