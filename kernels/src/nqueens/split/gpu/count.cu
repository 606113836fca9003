// The `split` method on a GPU.
//
// A cell is a family of even rows, a family of odd rows, and one set of even columns. Eight
// searches serve its 16 row splits in both colours:
//
//   colour   base rows                tail rows                      then the table is
//   dark     one of the even family   the odd family                 saved
//   light    all but one of the odd   the even family's complements  multiplied by the saved ones
#include "../../colour/gpu/block.cuh"
#include "weights.cuh"

// A segment, or a part of one. `tasks.rs` has the same structure, and `mod.rs` the next.
struct Task {
  Family even_rows, odd_rows;
  // The cells of this task and of all before it.
  u32 cells_end;
  // Where its sets of even columns end in `Lists::even_sets`.
  u32 even_sets_end;
};

struct Lists {
  const Task *tasks;
  const u16 *even_sets, *odd_sets;
  // Where the sets of each size start in `odd_sets`.
  const u32 *odd_starts;
};

struct Cell {
  Family even_rows, odd_rows;
  u32 even_columns;
  // The odd columns that dark has in any split with weight.
  u32 odd_columns;
  // Every set of odd columns of the right size.
  const Run *odd_sets;
  u32 runs;
  // On an odd board, by member of the even family.
  u16 weights[4];
};

// The odd columns that dark may have beside `even_rows`. On an even board, a column that outranks
// those rows by itself leaves no weight to any set that has it.
INLINE u32 useful_odd_columns(const Job &job, u32 even_rows) {
  u32 lines = job.odds, rival = precedence(reversed(1u << lane(), lines), lines);
  return lanes_where(lane() < lines &&
                     (job.evens != lines || rival <= precedence(even_rows, lines)));
}

// Run by one whole warp.
INLINE void describe(Cell &cell, const Job &job, const Lists &lists, Task task, u32 cells_after) {
  u32 even_columns = lists.even_sets[task.even_sets_end - 1 - cells_after];
  u32 odd_columns = useful_odd_columns(job, task.even_rows.first);
  // Members below the columns have no weight, and the members descend.
  u32 least = precedence(even_columns, job.evens);
  for (int swap = 0; swap < 2; swap++)
    if (precedence(task.even_rows.member(1 << swap), job.evens) < least)
      task.even_rows.swaps[swap] = 0;
  const u32 *starts = lists.odd_starts + __popc(task.odd_rows.first);
  const Run *odd_sets = reinterpret_cast<const Run *>(lists.odd_sets + starts[0]);
  u32 runs = (starts[1] - starts[0]) / RUN;
  if (lane() == 0) cell = {task.even_rows, task.odd_rows, even_columns, odd_columns, odd_sets, runs};
  __syncwarp();
  if (lane() < 4)
    cell.weights[lane()] = odd_weight(task.even_rows.member(lane()), even_columns, job.evens);
}

// A cell has under 2^17 products below 2^32, with weights up to 8, so its value is under 2^52.
template <bool TableIsShared> struct Split {
  Block<TableIsShared> &block;
  const Job &job;
  const Cell &cell;

  // Dark's counts for a member of each family.
  INLINE Run &saved(u32 even, u32 odd, u32 run) const {
    return block.saved()[(4 * even + odd) * cell.runs + run];
  }

  INLINE Search search(bool light, u32 member) const {
    if (light) {
      u32 rows = cell.odd_rows.member(member) ^ job.all_odd();
      u32 columns = cell.even_columns ^ job.all_even();
      Tail tail = {cell.even_rows.complement(job.all_even()), job.evens, job.all_odd() << 1};
      return {light, {rows, job.odds, columns << 1}, tail};
    }
    Tail tail = {cell.odd_rows, job.odds, cell.odd_columns << 1};
    return {light, {cell.even_rows.member(member), job.evens, cell.even_columns << 1}, tail};
  }

  // Saves dark's counts for a member of the even family and two of the odd.
  INLINE void save(u32 even, u32 pair, u32 run) {
    Pair counts = block.take_counts(Run(cell.odd_sets[run]), pair, [](u32 set) { return set; });
    saved(even, 2 * pair, run) = counts.first;
    saved(even, 2 * pair + 1, run) = counts.second;
  }

  // The weighted products of one row split.
  INLINE u64 products(u32 even, u32 odd, const Run &sets, const Run &dark, const Run &light) const {
    u32 lines = job.evens, rows = cell.even_rows.member(even), columns = cell.even_columns;
    u64 sum = 0;
    if (lines != job.odds) {
#pragma unroll
      for (u32 k = 0; k < RUN; k++) sum += u64(dark[k]) * light[k];
      return sum * cell.weights[even];
    }
    u32 first = precedence(rows, lines), second = precedence(columns, lines);
    u32 fourth = precedence(reversed(cell.odd_rows.member(odd), lines), lines);
    bool balanced = 2 * __popc(columns) == lines;
    // Copies, since a loop that is not unrolled keeps its arrays in memory.
    Run copies[] = {sets, dark, light};
#pragma unroll 1
    for (u32 k = 0; k < RUN; k++) {
      u32 third = precedence(reversed(copies[0][k], lines), lines);
      u32 weight = even_weight(first, second, third, fourth, job.all_even(), balanced);
      sum += u64(copies[1][k] * weight) * copies[2][k];
    }
    return sum;
  }

  // Joins light's counts with dark's, for a member of the odd family and two of the even.
  INLINE void join(u32 odd, u32 pair, u32 run) {
    // Without a second member light's second counts are zero, and any saved ones will do.
    u32 first = 2 * pair, second = first + (cell.even_rows.size() > 1);
    Run sets = cell.odd_sets[run], dark[] = {saved(first, odd, run), saved(second, odd, run)};
    Pair light = block.take_counts(sets, pair, [&](u32 set) { return set ^ job.all_odd(); });
    block.sum += products(first, odd, sets, dark[0], light.first);
    block.sum += products(second, odd, sets, dark[1], light.second);
  }

  INLINE void count_cell() {
    u32 evens = cell.even_rows.size(), odds = cell.odd_rows.size();
    // One loop for both colours, so that there is one copy of the search.
#pragma unroll 1
    for (u32 index = 0; index < evens + odds; index++) {
      bool light = index >= evens;
      u32 member = light ? index - evens : index;
      block.run(search(light, member));
#pragma unroll 1
      for (u32 pair = 0; 2 * pair < (light ? evens : odds); pair++) {
#pragma unroll 1
        for (u32 run = threadIdx.x; run < cell.runs; run += blockDim.x) {
          if (light) {
            join(member, pair, run);
          } else {
            save(member, pair, run);
          }
        }
      }
    }
  }
};

template <bool TableIsShared> INLINE void count(const Job &job, const Lists &lists) {
  __shared__ Common common;
  __shared__ Cell cell;
  Block<TableIsShared> block(job, common);
  block.for_each_cell(lists.tasks, [&](const Task &task, u32 cells_after) {
    if (warp() == 0) describe(cell, job, lists, task, cells_after);
    __syncthreads();
    Split<TableIsShared>{block, job, cell}.count_cell();
  });
}

extern "C" __global__ void SEARCH_BOUNDS count_in_shared_memory(Job job, Lists lists) {
  count<true>(job, lists);
}

// For a board whose table does not fit in a block's shared memory.
extern "C" __global__ void SEARCH_BOUNDS count_in_device_memory(Job job, Lists lists) {
  count<false>(job, lists);
}
