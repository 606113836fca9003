// A cell is a task with one set of even columns: the work that a block takes at once.
#pragma once
#include "job.cuh"
#include "weights.cuh"

struct Cell {
  // The place in `Job::tasks`. It equals their number when no cell is left.
  u32 task;
  Family even_rows, odd_rows;
  u32 even_columns;
  // The odd columns that dark has in any split with weight.
  u32 odd_columns;
  // Every set of odd columns of the right size.
  const u16 *odd_sets;
  u32 odd_set_count;
};

// The place of the task that has the cell with this ticket, which is seldom far beyond `place`.
INLINE u32 find_task(const Job &job, u32 ticket, u32 place) {
  for (u32 passed = WARP; passed == WARP; place += passed) {
    u32 mine = place + lane();
    passed = __popc(lanes_where(mine < job.task_count && job.tasks[mine].cells_end <= ticket));
  }
  return place;
}

// The odd columns that dark may have beside `even_rows`. On an even board, a column that outranks
// those rows by itself leaves no weight to any set that has it.
INLINE u32 useful_odd_columns(const Job &job, u32 even_rows) {
  u32 lines = job.odds, rival = precedence(reversed(1u << lane(), lines), lines);
  return lanes_where(lane() < lines &&
                     (job.evens != lines || rival <= precedence(even_rows, lines)));
}

// Replaces `cell` by the next one that no block has taken. Run by one whole warp.
INLINE void claim(Cell &cell, const Job &job) {
  u32 ticket = 0;
  if (lane() == 0) ticket = *job.stop ? job.cell_count : atomicAdd(&job.tally->next_cell, 1);
  ticket = from_lane(0, ticket);
  u32 place = ticket < job.cell_count ? find_task(job, ticket, cell.task) : job.task_count;
  __syncwarp();
  if (place == job.task_count) {
    if (lane() == 0) cell.task = place;
    return;
  }

  Task task = job.tasks[place];
  u32 even_columns = job.even_sets[task.even_sets_end - (task.cells_end - ticket)];
  u32 odd_columns = useful_odd_columns(job, task.even_rows.first);
  // Members below the columns have no weight, and the members descend.
  u32 least = precedence(even_columns, job.evens);
  for (int swap = 0; swap < 2; swap++)
    if (precedence(task.even_rows.member(1 << swap), job.evens) < least)
      task.even_rows.swaps[swap] = 0;
  const u32 *starts = job.odd_starts + __popc(task.odd_rows.first);
  if (lane() == 0)
    cell = {place,       task.even_rows,           task.odd_rows,        even_columns,
            odd_columns, job.odd_sets + starts[0], starts[1] - starts[0]};
}
