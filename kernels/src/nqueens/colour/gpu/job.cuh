// What the host and a kernel exchange, whatever the method. `job.rs` has the same structures.
#pragma once
#include "warp.cuh"

// One, two or four sets of rows, as `../family.rs` defines them.
struct Family {
  u16 first, swaps[2];

  INLINE u32 size() const { return swaps[1] ? 4 : swaps[0] ? 2 : 1; }
  INLINE u16 member(u32 index) const {
    return first ^ (index & 1 ? swaps[0] : 0) ^ (index & 2 ? swaps[1] : 0);
  }
  INLINE Family complement(u32 all) const { return {u16(first ^ all), {swaps[0], swaps[1]}}; }
};

struct Totals {
  // The sum of the cells' values.
  u64 low, high;
  // The placements found, less the sum of all counters: zero unless a counter wrapped.
  u64 missing;
  u32 next_cell, padding;
};

// A launch has a list of tasks, which the method defines. A task has cells, and a block takes one
// cell at a time.
struct Job {
  // For each block: the counts that it saves, the table unless it is in shared memory, the list of
  // seeds, and a stack and the upper queues for each warp.
  u32 *scratch;
  Totals *totals;
  const volatile u32 *stop;
  u32 task_count, cell_count;
  // The number of even columns, and of odd columns.
  u32 evens, odds;
  u32 scratch_words, saved_words, table_words, padding;

  INLINE u32 all_even() const { return (1 << evens) - 1; }
  INLINE u32 all_odd() const { return (1 << odds) - 1; }
};
