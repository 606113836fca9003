// `rows` on a GPU: every thread backtracks through boards that it takes from one list.
//
// A board is a uint4 of masks over the columns of its next row: x the open columns, y and z the
// squares attacked along either diagonal, w the safe squares still to try. One loop pops, fetches
// and places, so a thread that ends a board goes straight on and the warp stays full.
//
// The stacks are in shared memory, interleaved by thread: entry d of thread t is at
// d * blockDim.x + t. A lane's banks then depend on the lane alone, whatever its depth.

typedef unsigned int u32;
typedef unsigned long long u64;

// Zero at launch.
struct Totals {
  u64 boards_taken;
  // A 128-bit count, which holds 29!.
  u64 low, high;
};

// A few milliseconds. A step finds at most one solution, so 32 bits hold those of a round.
constexpr u32 STEPS_PER_ROUND = 1 << 16;

// Every board has a square to try. A stack needs an entry for each empty row but the last.
extern "C" __global__ void count(const uint4 *boards, u32 board_count, Totals *totals,
                                 const volatile u32 *stop) {
  extern __shared__ uint4 stacks[];
  u32 top = threadIdx.x;
  uint4 board = make_uint4(0, 0, 0, 0);

  for (bool busy = true; busy && !*stop;) {
    u32 found = 0;
    for (u32 step = 0; step < STEPS_PER_ROUND; step++) {
      if (!board.w && top == threadIdx.x) {
        u64 next = atomicAdd(&totals->boards_taken, 1);
        busy = next < board_count;
        if (!busy) break;
        board = boards[next];
      }
      if (!board.w) board = stacks[top -= blockDim.x];

      u32 queen = board.w & -board.w;
      board.w ^= queen;
      uint4 child = make_uint4(board.x ^ queen, (board.y | queen) << 1, (board.z | queen) >> 1, 0);
      child.w = child.x & ~(child.y | child.z);
      found += !child.x;
      // Neither a dead child nor a spent parent is stacked.
      if (child.w && board.w) {
        stacks[top] = board;
        top += blockDim.x;
      }
      if (child.w) board = child;
    }
    if (found && atomicAdd(&totals->low, found) + found < found) atomicAdd(&totals->high, 1);
  }
}
