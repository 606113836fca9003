// The bottom of a search, where nearly all its time goes.
//
// Each rank from 2 up has a tier: a queue, and one state in the registers of every lane. In a step
// of a tier each lane places one queen, and pushes the child to the next tier if it is viable. A
// tier steps only while its queue could refill the whole warp, so all lanes are busy, on the same
// row, and no branch depends on a state.
//
//   seeds -> TOP -> ... -> 5 -> 4 -+-> 2 -> last row
//                                  +-> 3 -> last row
#pragma once
#include "queue.cuh"
#include "stack.cuh"
#include "table.cuh"

// What the tiers of one warp share.
struct Context {
  QueueMemory queues;
  // A shared address.
  u32 attacks;
  u32 warp;
  u32 *table;
  u32 flip;
  // Whether there is a row of rank 3.
  bool forks;
  // The placements that this lane has found since the block last read this.
  u32 placements;
};

template <int R> class Tier;

// What a tier hands its children to.
template <int R> struct Below {
  Tier<R - 1> next;

  INLINE explicit Below(Context &context) : next(context) {}
  INLINE void push(const Packed<R> &placed, bool live) {
    next.push(placed.template at_rank<R - 1>(), live & placed.viable());
  }
  INLINE void drain() { next.drain(); }
};

template <int R> class Tier {
  static constexpr bool LAST = R < 4;
  // The busiest tiers keep their attacks in registers.
  static constexpr bool CACHED = R <= 5;

  Context &context;
  Below<R> below;
  Queue<R> queue;
  // Zero is a state with no children.
  Packed<R> held = {};
  Attacks cache;

  INLINE const Attacks &attacks() const { return shared_pointer<Attacks>(context.attacks)[R]; }

  // The held state with `queen` on its row.
  INLINE Packed<R> place(u32 queen) const {
    const Attacks factors = CACHED ? cache : attacks();
    Packed<R> placed;
    placed.word[0] = multiply_add(queen, 0x10000, held.word[0]);
#pragma unroll
    for (int rank = 0; rank < ranks_after(R); rank += 2) {
      u32 hit = queen * factors.on[rank];
      if (rank + 1 < R) hit = join_high_high(queen * factors.on[rank + 1], hit);
      placed.word[1 + rank / 2] = held.word[1 + rank / 2] & ~hit;
    }
    return placed;
  }

  template <bool Draining> INLINE void refill() {
    queue.template pop<Draining>(held, !held.has_squares());
  }

  // Unless the tier is draining, a lane refills for its next step, so that the load overlaps the
  // rest of this one.
  template <bool Draining> INLINE void step() {
    if (Draining) refill<true>();
    bool live = !Draining || held.has_squares();
    u32 queen = and_not(held.word[0], held.word[0] - 1);
    if constexpr (LAST) {
      u32 hit = join_high_high(queen * cache.on[1], queen * cache.on[0]);
      u32 squares = held.word[1] & ~hit;
      if (live & !below.busy()) {
        below.take((held.word[0] >> 16) + queen, squares, R == 3 ? context.flip : 0);
        context.placements += __popc(squares);
        held.word[0] = multiply_add(queen, -1u, held.word[0]);
      }
      if (!Draining) refill<false>();
      below.step(context.table);
    } else {
      Packed<R> placed = place(queen);
      held.word[0] = multiply_add(queen, -1u, held.word[0]);
      if (!Draining) refill<false>();
      below.push(placed, live);
    }
  }

  INLINE bool busy() const {
    bool busy = held.has_squares();
    if constexpr (LAST) busy |= below.busy();
    return busy;
  }

 public:
  INLINE explicit Tier(Context &context)
      : context(context), below(context), queue(context.queues, context.warp), cache(attacks()) {}

  INLINE void push(const Packed<R> &state, bool wanted) {
    queue.push(state, wanted);
    if (!queue.fills_a_warp()) return;
    __syncwarp();
    do {
      step<false>();
    } while (queue.fills_a_warp());
    __syncwarp();
  }

  // Finishes every state of this tier, and then of those below.
  INLINE void drain() {
    __syncwarp();
    while (queue.size() || any_lane(busy())) step<true>();
    if constexpr (!LAST) below.drain();
  }
};

template <> struct Below<2> : LastRow {
  INLINE explicit Below(Context &) {}
};
template <> struct Below<3> : LastRow {
  INLINE explicit Below(Context &) {}
};

// Here the members of the family separate.
template <> struct Below<4> {
  Tier<2> first;
  Tier<3> second;
  bool forks;

  // By a vote, so that the compiler knows that the branch does not diverge.
  INLINE explicit Below(Context &context)
      : first(context), second(context), forks(any_lane(context.forks)) {}
  INLINE void push(const Packed<4> &placed, bool live) {
    live &= placed.word[1] != 0;
    first.push(placed.at_rank<2>(), live & placed.has_squares_in<2>());
    if (forks) second.push(placed.at_rank<3>(), live & placed.has_squares_in<3>());
  }
  INLINE void drain() {
    first.drain();
    second.drain();
  }
};

// The state of the top tier that a seed becomes.
INLINE Packed<TOP> pack(const RowOrder &order, const Frame &seed, u32 tail_columns) {
  auto squares = [&](int rank) {
    int row = order.rows[rank];
    return seed.columns & ~(rotate_right(seed.sums, row) | rotate_left(seed.differences, row));
  };
  Packed<TOP> state;
#pragma unroll
  for (int word = 0; word < state.WORDS; word++) {
    u32 halves = word ? join_low_low(squares(2 * word - 1), squares(2 * word - 2))
                      : join_low_low(squares(TOP), seed.columns ^ tail_columns);
    state.word[word] = (halves & order.keep[word]) | order.force[word];
  }
  return state;
}
