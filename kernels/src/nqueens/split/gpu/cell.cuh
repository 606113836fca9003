// A cell is a task with one set of even columns: the work that a block takes at once.
#pragma once
#include "job.cuh"
#include "weights.cuh"

struct Cell {
  // The place in `Job::tasks`. It equals their number when no cell is left.
  u32 task;
  Family even_rows, odd_rows;
  u32 even_columns;
  // Every set of odd columns of the right size.
  const u16 *odd_sets;
  u32 odd_set_count;
};

// Replaces `cell` by the next one that no block has taken. Run by one whole warp.
INLINE void claim(Cell &cell, const Job &job) {
  u32 ticket = 0;
  if (lane() == 0) ticket = *job.stop ? job.cell_count : atomicAdd(&job.tally->next_cell, 1);
  ticket = from_lane(0, ticket);

  // Tickets only grow, so the task is seldom far beyond the last.
  u32 place = ticket < job.cell_count ? cell.task : job.task_count, passed;
  do {
    u32 mine = place + lane();
    passed = __popc(lanes_where(mine < job.task_count && job.tasks[mine].cells_end <= ticket));
    place += passed;
  } while (passed == WARP);
  __syncwarp();
  if (lane() != 0) return;
  cell.task = place;
  if (place == job.task_count) return;

  Task task = job.tasks[place];
  cell.even_columns = job.even_sets[task.even_sets_end - (task.cells_end - ticket)];
  // Members below the columns have no weight, and the members descend.
  u32 least = precedence(cell.even_columns, job.evens);
  for (int swap = 0; swap < 2; swap++)
    if (precedence(task.even_rows.member(1 << swap), job.evens) < least) task.even_rows.swaps[swap] = 0;
  cell.even_rows = task.even_rows;
  cell.odd_rows = task.odd_rows;
  const u32 *start = job.odd_starts + __popc(task.odd_rows.first);
  cell.odd_sets = job.odd_sets + start[0];
  cell.odd_set_count = start[1] - start[0];
}
