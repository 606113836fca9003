// The top of a search: a stack of any depth, which one warp advances 32 frames at a time.
//
// A step takes the top 32 frames, and replaces each by all its children.
//
// It cannot overflow. A step takes only as many frames as leave FRAMES_RESERVED free, or else the
// top one alone. That is a plain depth-first search, which adds at most one row of frames for each
// level until the stack has shrunk again.
#pragma once
#include "order.cuh"

struct alignas(16) Frame {
  // The byte offset of its level << 16 | the free columns.
  u32 columns;
  // The diagonals of both directions, rotated so that bit c + 1 is the one through column c of the
  // row to fill. One colour has at most 29 of a direction, so rotating in 32 bits loses none.
  u32 sums, differences;
  // The squares of that row that are free.
  u32 squares;
};

constexpr u32 SQUARES_MAX = 15;
// A block's frames start with one list of *seeds*, which have filled all the stack's rows. A stack
// for each warp follows. These are the room in a stack, and each warp's share of that in the list.
constexpr u32 FRAMES_MAX = 1024, SEEDS_MAX = 1024;
constexpr u32 FRAMES_RESERVED = LEVELS * SQUARES_MAX;
// Each warp may take one more step before it finds the list full.
constexpr u32 SEEDS_FULL = SEEDS_MAX - WARP * SQUARES_MAX;
// Bounds the time between two looks at the stop word, where seeds are rare.
constexpr u32 STEPS_MAX = 1024;

class Stack {
  Frame *frames;
  u32 bottom, top;

  // Returns false if it found the list full. `levels` is a shared address.
  INLINE bool step(u32 levels, u32 *seed_count) {
    int room = bottom + FRAMES_MAX - FRAMES_RESERVED - top;
    u32 taken = min(min(top - bottom, WARP), max(room / int(SQUARES_MAX), 1));
    top -= taken;
    Frame parent = {};
    if (lane() < taken) parent = frames[top + lane()];
    Level level = *shared_pointer<Level>(levels + (parent.columns >> 16));
    u32 next_seed = 0;
    if (level.last) next_seed = atomicAdd(seed_count, __popc(parent.squares));
    __syncwarp();

    do {
      u32 square = and_not(parent.squares, parent.squares - 1), queen = square & ~IDLE_SQUARE;
      parent.squares -= square;
      Frame child;
      child.columns = parent.columns - square + level.advance;
      child.sums = rotate_right(parent.sums | queen, level.rotate_sums);
      child.differences = rotate_left(parent.differences | queen, level.rotate_differences);
      child.squares = child.columns & ~(child.sums | child.differences) & 0xffff;

      bool descends = square && !level.last && child.squares;
      u32 descending = lanes_where(descends);
      u32 place = level.last ? next_seed : top + place_among(descending);
      if (descends | (square && level.last)) frames[place] = child;
      next_seed += square && level.last;
      top += __popc(descending);
    } while (any_lane(parent.squares));
    __syncwarp();
    return !any_lane(next_seed >= SEEDS_FULL * warps());
  }

 public:
  // The squares of the first row are dealt to the warps of the block.
  INLINE Stack(Frame *frames, u32 base_columns)
      : frames(frames), bottom(warps() * SEEDS_MAX + warp() * FRAMES_MAX) {
    u32 squares = base_columns ? base_columns : IDLE_SQUARE;
    bool dealt = (squares >> lane() & 1) & (place_among(squares) % warps() == warp());
    u32 roots = lanes_where(dealt);
    if (dealt) frames[bottom + place_among(roots)] = {squares, 0, 0, 1u << lane()};
    top = bottom + __popc(roots);
    __syncwarp();
  }

  INLINE bool empty() const { return top == bottom; }

  // Searches on until the list is full, or for a while. `seed_count` is its length.
  INLINE void find_seeds(const RowOrder &order, u32 *seed_count) {
    u32 levels = from_lane(0, shared_address(order.levels));
    for (u32 steps = 0; !empty() && steps < STEPS_MAX; steps++)
      if (!step(levels, seed_count)) return;
  }
};
