// A state of the tiers, and the shared memory in which states wait for a lane.
#pragma once
#include "route.cuh"

// The rows that are filled after the one of this rank: those of every rank below this number.
__host__ __device__ constexpr int ranks_after(int rank) { return rank == 3 ? 2 : rank; }
__host__ __device__ constexpr int packed_words(int rank) { return (ranks_after(rank) + 3) / 2; }

// A state whose next row has rank R. It holds the free squares of all its rows, 16 bits a row:
//
//   word   high half        low half
//   0      columns taken    rank R: the squares still to try
//   1      rank 0           rank 1
//   2      rank 2           rank 3, and so on
//
// A half that belongs to no later row is arbitrary.
template <int R> struct Packed {
  static constexpr int WORDS = packed_words(R);
  u32 word[WORDS];

  INLINE bool has_squares() const { return word[0] & 0xffff; }

  template <int Rank> INLINE bool has_squares_in() const {
    u32 pair = word[1 + Rank / 2];
    return (Rank % 2 ? multiply_add(pair, 0x10000, 0) : pair) >= 0x10000;
  }

  // Whether every later row has a free square. Of two twins, one is enough.
  template <int Rank = R - 1> INLINE bool viable() const {
    if constexpr (Rank < 4)
      return (word[1] != 0) & (word[2] != 0);
    else
      return viable<Rank - 1>() & has_squares_in<Rank>();
  }

  // The same state, moved on to its row of rank Next.
  template <int Next> INLINE Packed<Next> at_rank() const {
    Packed<Next> next;
    u32 pair = word[1 + Next / 2];
    next.word[0] = Next % 2 ? join_low_high(pair, word[0]) : join_high_high(pair, word[0]);
#pragma unroll
    for (int w = 1; w < next.WORDS; w++) next.word[w] = word[w];
    return next;
  }
};

constexpr u32 QUEUE_SLOTS = 2 * WARP;

// A state of two or four words is one vector. Any other is spread over planes of single words.
__host__ __device__ constexpr int slot_words(int rank) {
  return packed_words(rank) % 2 ? 1 : packed_words(rank);
}

// One warp's share of the queues that come before the one of this rank. Those with the widest slots
// come first, so that every plane is aligned to its size.
__host__ __device__ constexpr u32 queue_offset(int rank) {
  u32 bytes = 0;
  for (int other = 2; other <= TOP; other++)
    if (slot_words(other) > slot_words(rank) ||
        (slot_words(other) == slot_words(rank) && other < rank))
      bytes += QUEUE_SLOTS * 4 * packed_words(other);
  return bytes;
}

// The shared memory for all the queues of one warp, and the alignment of a block's.
constexpr u32 QUEUES_BYTES = queue_offset(TOP) + QUEUE_SLOTS * sizeof(Packed<TOP>);
constexpr u32 QUEUES_ALIGNMENT = QUEUE_SLOTS * 16;
static_assert(slot_words(TOP) == 1, "the top queue must come last");

// Fewer than 64 states, last in first out.
//
// The lanes that push or pop take consecutive slots, so they meet in no bank. As a plane is aligned
// to its size, the address of the top also tells how many states there are.
template <int R> class Queue {
  static constexpr int SLOT_WORDS = slot_words(R), PLANES = packed_words(R) / SLOT_WORDS;
  static constexpr u32 SLOT_BYTES = 4 * SLOT_WORDS, OFFSET = queue_offset(R);
  struct alignas(SLOT_BYTES) Slot {
    u32 word[SLOT_WORDS];
  };

  u32 top;

 public:
  // `memory` is the shared address of the block's queues.
  INLINE Queue(u32 memory, u32 warp)
      : top(memory + warps() * OFFSET + warp * QUEUE_SLOTS * sizeof(Packed<R>)) {}

  INLINE u32 size() const { return top / SLOT_BYTES % QUEUE_SLOTS; }
  INLINE bool fills_a_warp() const { return top & WARP * SLOT_BYTES; }

  // The queue must not fill a warp.
  INLINE void push(const Packed<R> &state, bool wanted) {
    u32 pushing = lanes_where(wanted);
    Slot *slots = shared_pointer<Slot>(multiply_add(place_among(pushing), SLOT_BYTES, top));
    if (wanted) {
#pragma unroll
      for (int plane = 0; plane < PLANES; plane++) {
        Slot slot;
#pragma unroll
        for (int w = 0; w < SLOT_WORDS; w++) slot.word[w] = state.word[plane + w];
        slots[plane * QUEUE_SLOTS] = slot;
      }
    }
    top += __popc(pushing) * SLOT_BYTES;
  }

  // Unless `MayRunOut`, the queue must fill a warp.
  template <bool MayRunOut> INLINE void pop(Packed<R> &state, bool wanted) {
    u32 popping = lanes_where(wanted), place = place_among(popping), count = __popc(popping);
    if (MayRunOut) count = min(count, size()), wanted &= place < count;
    const Slot *slots = shared_pointer<Slot>(multiply_add(place, -SLOT_BYTES, top)) - 1;
    if (wanted) {
#pragma unroll
      for (int plane = 0; plane < PLANES; plane++) {
        Slot slot = slots[plane * QUEUE_SLOTS];
#pragma unroll
        for (int w = 0; w < SLOT_WORDS; w++) state.word[plane + w] = slot.word[w];
      }
    }
    top -= count * SLOT_BYTES;
  }
};
