// What the host and the kernel exchange. `job.rs` has the same structures.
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

// A segment, or a part of one.
struct Task {
  Family even_rows, odd_rows;
  // The cells of this task and of all before it.
  u32 cells_end;
  // Where its sets of even columns end in `Job::even_sets`.
  u32 even_sets_end;
};

struct Tally {
  // The sum of the tasks' values.
  u64 low, high;
  // The leaves found, less the sum of all counters: zero unless a counter wrapped.
  u64 lost;
  u32 next_cell, padding;
};

struct Job {
  const Task *tasks;
  const u16 *even_sets, *odd_sets;
  // Where the sets of each size start in `odd_sets`.
  const u32 *odd_starts;
  // For each block: eight shelves, the table unless it is in shared memory, the list of seeds, and
  // a stack for each warp.
  u32 *scratch;
  Tally *tally;
  const volatile u32 *stop;
  u32 task_count, cell_count;
  // The number of even lines, and of odd lines.
  u32 evens, odds;
  u32 scratch_words, shelf_words, table_words, padding;
};
