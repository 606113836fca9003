// The order in which a search fills its rows, and the constants that follow from that order.
//
// A search fills the base first and then the tail, each from the centre outwards, because central
// rows have the fewest free squares. The twins come last of all. The last rows go to the tiers, and
// have a rank; the others go to the stack.
//
//   rank      row
//   0, 1      the last: the twins of the first swap
//   2, 3      the last but one: the twins of the second swap
//   4 to TOP  those before, counting back
//
// Within a search, column c of a sub-board is bit c + 1 of a mask. So a set of columns, less its
// lowest two bits, is the byte offset of its word in the table.
#pragma once
#include "job.cuh"

constexpr int TOP = 8;
// The queens that the tiers place.
constexpr int TIER_QUEENS = TOP - 1;
// A colour has at most 29 queens.
constexpr int LEVELS = 29 - TIER_QUEENS;

// Bit 0 is no column. A row that does not exist is given this square, which attacks nothing, so
// that every search can run the same code.
constexpr u32 IDLE_SQUARE = 1;

// The sub-board on even columns. A placement takes all of `columns`.
struct Base {
  u32 rows, height, columns;
};

// The sub-board on odd columns. A placement takes some of `columns`.
struct Tail {
  Family rows;
  u32 height, columns;
};

// Every placement of one colour on given rows and given even columns.
struct Search {
  bool light;
  Base base;
  Tail tail;
};

// One row of the stack.
struct alignas(16) Level {
  // What turns the diagonals from this row's view into the next row's.
  int rotate_sums, rotate_differences;
  // Added to a frame's first word: one level, and the tail's columns once the base is full.
  u32 advance;
  // Whether a frame that fills this row is a seed.
  u32 last;
};

// By rank: the factor that turns a queen's bit into the squares that she attacks in that row. They
// are in the high half of the product.
struct alignas(16) Attacks {
  u32 on[8];
};

struct alignas(16) RowOrder {
  Level levels[LEVELS];
  // By the rank of the queen's row.
  Attacks attacks[TOP + 1];
  // A seed's packed words are ANDed and ORed with these, to stand in for rows that do not exist.
  u32 keep[8], force[8];
  // By rank, the row of the tail.
  int rows[12];
};

INLINE int centre_out(int place, int height) {
  int centre = (height - 1) / 2;
  return place % 2 ? centre + (place + 1) / 2 : centre - place / 2;
}

// Fills in `levels` and `rows`. Lanes 0 to 15 stand for the base's rows in the order of filling,
// and lanes 16 to 31 for the tail's.
INLINE void order_rows(RowOrder &order, const Search &search) {
  bool tail = lane() >= 16;
  int place = lane() % 16, height = tail ? search.tail.height : search.base.height;
  int row = centre_out(place, height);
  u32 bit = place < height ? 1u << row : 0, first = search.tail.rows.first;
  u32 swapped = search.tail.rows.swaps[0] | search.tail.rows.swaps[1];
  u32 ordinary = lanes_where(bit & (tail ? first & ~swapped : search.base.rows));

  if (lane() <= TOP) order.rows[lane()] = 0;
  __syncwarp();
#pragma unroll
  for (int swap = 0; swap < 2; swap++) {
    u32 twins = search.tail.rows.swaps[swap];
    if (tail && twins & bit) order.rows[2 * swap + !(first & bit)] = row;
    if (twins || ordinary < 0x10000) continue;
    // The outermost row of the tail takes the place of missing twins.
    u32 outermost = 31 - __clz(ordinary);
    if (lane() == outermost) order.rows[2 * swap] = row;
    ordinary ^= 1u << outermost;
  }
  bool mine = ordinary >> lane() & 1;
  u32 later = ordinary & ~1u << lane();
  int rank = 4 + __popc(later);
  if (mine && tail && rank <= TOP) order.rows[rank] = row;

  // A row's view of the diagonals, relative to that of the tail's row 0, which is a seed's view.
  int sums = row + (!tail && !search.light), differences = row - (!tail && search.light);
  u32 stacked = lanes_where(mine && (!tail || rank > TOP)), next = __ffs(later) - 1;
  int next_sums = from_lane(next, sums), next_differences = from_lane(next, differences);
  bool last = !(stacked & later), fills_base = !tail && !(later & 0xffff);
  if (stacked >> lane() & 1)
    order.levels[place_among(stacked)] = {
        (last ? 0 : next_sums) - sums, (last ? 0 : next_differences) - differences,
        (u32(sizeof(Level)) << 16) + (fills_base ? search.tail.columns : 0), last};
  if (!stacked && lane() == 0) order.levels[0] = {0, 0, search.tail.columns, true};
  __syncwarp();
}

// Whether the tail has a row of this rank.
INLINE bool exists(const Family &tail_rows, int rank) {
  if (rank == 1) return tail_rows.swaps[0];
  if (rank == 3) return tail_rows.swaps[1];
  return __popc(tail_rows.first) >= (rank < 4 ? rank / 2 + 1 : rank - 1);
}

// Fills in `keep` and `force`: a half word for each lane, in the order of a packed state.
INLINE void pad_rows(RowOrder &order, const Family &tail_rows) {
  int rank = lane() ? (lane() ^ 1) - 2 : TOP;
  u16 keep = 0xffff, force = 0;
  if (lane() == 1) {
    // The columns taken start below zero, since each idle row will add its square to them.
    force = -max(TIER_QUEENS - max(__popc(tail_rows.first), 1), 0) * IDLE_SQUARE;
  } else if (!exists(tail_rows, rank)) {
    // A missing twin has no squares. An empty tail has one placement, which column 0 counts.
    keep = 0, force = rank == 1 || rank == 3 ? 0 : rank == 0 ? 2 : IDLE_SQUARE;
  }
  if (lane() < 16) {
    reinterpret_cast<u16 *>(order.keep)[lane()] = keep;
    reinterpret_cast<u16 *>(order.force)[lane()] = force;
  }
}

// Run by one whole warp.
INLINE void plan(RowOrder &order, const Search &search) {
  order_rows(order, search);
  pad_rows(order, search.tail.rows);
  for (int from = 2 + lane() / 8, to = lane() % 8; from <= TOP; from += WARP / 8) {
    int gap = abs(order.rows[from] - order.rows[to]);
    u32 squares = 0x10000u << gap | 0x10000u | 0x10000u >> gap;
    order.attacks[from].on[to] = exists(search.tail.rows, from) ? squares : 0;
  }
}
