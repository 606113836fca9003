// The top of a search: a stack of any depth, which one warp advances 32 frames at a time.
//
// A step takes the top 32 frames, puts a queen on one square of each, and writes back each frame
// that has squares left with its child directly above it. That keeps the stack in depth-first
// order, and short.
//
// It cannot overflow. A step of 32 frames adds at most 32, and is taken only while there is room
// for those and LEVELS more. Otherwise only the top frame advances. That is a plain depth-first
// search, which adds at most one frame for each level until the stack has shrunk again.
#pragma once
#include "route.cuh"

struct alignas(16) Frame {
  // The byte offset of its level << 16 | the free columns.
  u32 columns;
  // The diagonals of both directions, turned so that bit c + 1 is the one through column c of the
  // row to fill. One colour has at most 29 of a direction, so turning in 32 bits loses none.
  u32 sums, differences;
  // The squares of that row still to try.
  u32 squares;
};

// The frames that have filled all the stack's rows. The warps of a block add to one list.
struct Seeds {
  Frame *list;
  // In shared memory: how many the search has found.
  u32 *found;
  // How many of those were used up before the list was last emptied.
  u32 used;
};

// The room in a stack, and each warp's share of the room in the list.
constexpr u32 FRAMES_MAX = 1024, SEEDS_MAX = 512;
// Each warp may take one more step before it finds the list full.
constexpr u32 SEEDS_FULL = SEEDS_MAX - WARP;
// Bounds the time between two looks at the stop word, where seeds are rare.
constexpr u32 STEPS_MAX = 1024;

class Stack {
  Frame *frames;
  u32 size;

  // Returns false if it found the list full.
  INLINE bool step(const Route &route, const Seeds &seeds) {
    u32 bottom = size - (size + WARP + LEVELS <= FRAMES_MAX ? min(size, WARP) : 1);
    Frame frame = {}, child;
    if (bottom + lane() < size) frame = frames[bottom + lane()];
    Level level = *shared_pointer<Level>(shared_address(route.levels) + (frame.columns >> 16));

    u32 square = and_not(frame.squares, frame.squares - 1), queen = square & ~IDLE_SQUARE;
    frame.squares -= square;
    child.columns = frame.columns - square + level.advance;
    child.sums = turn_right(frame.sums | queen, level.turn_sums);
    child.differences = turn_left(frame.differences | queen, level.turn_differences);
    child.squares = child.columns & ~(child.sums | child.differences) & 0xffff;

    bool stays = frame.squares, sown = square && level.last;
    bool descends = square && !level.last && child.squares;
    u32 staying = lanes_where(stays), descending = lanes_where(descends);
    Frame *slot = frames + (bottom + place_among(staying) + place_among(descending));
    __syncwarp();
    if (stays) *slot = frame;
    if (descends) slot[stays] = child;
    size = bottom + __popc(staying) + __popc(descending);
    __syncwarp();

    u32 place = 0;
    if (sown) {
      place = atomicAdd(seeds.found, 1) - seeds.used;
      seeds.list[place] = child;
    }
    return !any_lane(place + 1 >= SEEDS_FULL * warps());
  }

 public:
  // The squares of the first row are dealt to the warps of the block.
  INLINE Stack(Frame *frames, u32 base_columns) : frames(frames) {
    u32 squares = base_columns ? base_columns : IDLE_SQUARE;
    bool dealt = (squares >> lane() & 1) & (place_among(squares) % warps() == warp());
    u32 roots = lanes_where(dealt);
    if (dealt) frames[place_among(roots)] = {squares, 0, 0, 1u << lane()};
    size = __popc(roots);
    __syncwarp();
  }

  INLINE bool empty() const { return !size; }
  INLINE void abandon() { size = 0; }

  // Searches on until the list is full, or for a while.
  INLINE void sow(const Route &route, const Seeds &seeds) {
    for (u32 steps = 0; size && steps < STEPS_MAX; steps++)
      if (!step(route, seeds)) return;
  }
};
