// A state of the tiers, and the queue in which it waits for a lane.
#pragma once
#include "order.cuh"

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

// The queues up to this rank are in shared memory. The others see few steps, and are in device
// memory, which leaves room for more warps beside a large table.
constexpr int SHARED_TOP = 6;
constexpr u32 QUEUE_SLOTS = 2 * WARP;

// A state of two or four words is one vector. Any other is spread over planes of single words.
__host__ __device__ constexpr int slot_words(int rank) {
  return packed_words(rank) % 2 ? 1 : packed_words(rank);
}

// One warp's share of the queues in the same memory that come before the one of this rank, whose
// slots have this many words. The widest slots come first, so every plane is aligned to its size.
__host__ __device__ constexpr u32 queue_offset(bool shared, int rank, int words) {
  u32 bytes = 0;
  for (int other = shared ? 2 : SHARED_TOP + 1; other <= (shared ? SHARED_TOP : TOP); other++)
    if (slot_words(other) > words || (slot_words(other) == words && other < rank))
      bytes += QUEUE_SLOTS * 4 * packed_words(other);
  return bytes;
}

// The memory for all the queues of one warp, and the alignment of a block's.
constexpr u32 SHARED_QUEUES_BYTES = queue_offset(true, TOP + 1, 1);
constexpr u32 DEVICE_QUEUES_BYTES = queue_offset(false, TOP + 1, 1);
constexpr u32 QUEUES_ALIGNMENT = QUEUE_SLOTS * 16;

// Where the queues of a block are.
struct QueueMemory {
  u32 shared_address;
  char *device;
};

// Fewer than 64 states, last in first out.
//
// The lanes that push or pop take consecutive slots, so they meet in no bank. As a plane is aligned
// to its size, the address of the top also tells how many states there are.
template <int R> class Queue {
  static constexpr int SLOT_WORDS = slot_words(R), PLANES = packed_words(R) / SLOT_WORDS;
  static constexpr bool SHARED = R <= SHARED_TOP;
  static constexpr u32 SLOT_BYTES = 4 * SLOT_WORDS, OFFSET = queue_offset(SHARED, R, SLOT_WORDS);
  struct alignas(SLOT_BYTES) Slot {
    u32 word[SLOT_WORDS];
  };

  char *device;
  // A shared address, or an offset from `device`.
  u32 top;

  INLINE Slot *above_top(u32 place) const {
    u32 address = multiply_add(place, SLOT_BYTES, top);
    return SHARED ? shared_pointer<Slot>(address) : reinterpret_cast<Slot *>(device + address);
  }

 public:
  INLINE Queue(QueueMemory memory, u32 warp)
      : device(memory.device),
        top((SHARED ? memory.shared_address : 0) + warps() * OFFSET +
            warp * QUEUE_SLOTS * sizeof(Packed<R>)) {}

  INLINE u32 size() const { return top / SLOT_BYTES % QUEUE_SLOTS; }
  INLINE bool fills_a_warp() const { return top & WARP * SLOT_BYTES; }

  // The queue must not fill a warp.
  INLINE void push(const Packed<R> &state, bool wanted) {
    u32 pushing = lanes_where(wanted);
    Slot *slots = above_top(place_among(pushing));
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
    top -= count * SLOT_BYTES;
    const Slot *slots = above_top(place);
    if (wanted) {
#pragma unroll
      for (int plane = 0; plane < PLANES; plane++) {
        Slot slot = slots[plane * QUEUE_SLOTS];
#pragma unroll
        for (int w = 0; w < SLOT_WORDS; w++) state.word[plane + w] = slot.word[w];
      }
    }
  }
};
