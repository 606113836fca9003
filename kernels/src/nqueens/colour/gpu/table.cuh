// The counts of one search, by the tail's set of columns and by its member of the family.
//
// A word holds two 16-bit counters, the high one for the twin of rank 0 and the low one for that of
// rank 1. Its index is the set of columns without column 0, which the number of queens implies.
// For the twin of rank 3 the index is XORed with a *flip*, so that it meets none of rank 2's.
#pragma once
#include "warp.cuh"

// If the table has room for each index twice, the flip is a bit above them. Otherwise it
// complements them, and the host sees to it that complements have other numbers of bits than the
// indices in use.
INLINE u32 table_flip(u32 columns, u32 table_words) {
  u32 indices = 1u << columns >> 1;
  return table_words > indices ? indices : indices - 1;
}

// The squares of the last row that a lane has still to count, in both twins.
class LastRow {
  // Fewer leave too many lanes with work for another step, and more mostly add zero.
  static constexpr int COLUMNS_A_STEP = 3;

  // The byte offset of the columns taken so far.
  u32 offset = 0;
  // The free squares, a half for each twin.
  u32 twins = 0;
  // The columns still to count, the same in both halves.
  u32 pending = 0;
  // What each free column adds to the offset.
  u32 offsets = 0;

 public:
  INLINE bool busy() const { return pending; }

  INLINE void take(u32 columns, u32 squares, u32 flip) {
    offset = (columns & 0xfffc) ^ (4 * flip);
    twins = squares;
    pending = squares | rotate_left(squares, 16);
    offsets = pending & 0xfffc;
  }

  // A column that is free in both twins costs one addition. A lane with nothing left adds zero,
  // because a branch around an atomic costs more than the atomic.
  INLINE void step(u32 *table) {
#pragma unroll
    for (int column = 0; column < COLUMNS_A_STEP; column++) {
      // Of the columns in `twins`, this lacks only the lowest that is pending.
      u32 less = pending - 0x10001;
      char *word = reinterpret_cast<char *>(table) + xor_and_not(offset, offsets, less);
      atomicAdd(reinterpret_cast<u32 *>(word), flag_halves(and_not(twins, less)));
      pending &= less;
    }
  }
};
