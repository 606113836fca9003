// The `torus` method on a GPU.
//
// A cell is a segment with one set of even columns and its mirror image. The colour that lacks the
// last column has the same counts on both, so it is searched once, and its counts are saved for
// every pattern. The other colour is searched on both, and its counts are multiplied at once by the
// saved ones of the patterns that share a row split with its own. `../schedule.rs` lists all that.
#include "../../colour/gpu/block.cuh"

// `tasks.rs` has the same three structures, and `mod.rs` the fourth.
struct Task {
  // Dark's searches are from the first to the second of these, and light's from there to the third.
  u32 searches[3];
  // The cells of this task and of all before it.
  u32 cells_end;
  // Where its sets of even columns end in `Lists::sets`, and where its sets of odd columns start.
  u32 even_sets_end, odd_sets_start;
  // The last of its sets of even columns that tie with the rows in rank.
  u16 tied_cells;
  // Of the sets of odd columns: those below the rows in rank, those not above them, and all.
  u16 odd_sets_below, odd_sets_not_above, odd_sets;
};

struct Patterns {
  u16 base;
  Family tails;
  // The number of the first, among all patterns of the launch.
  u32 first;
};

// A pattern of the other colour, numbered within its task and colour.
struct Partner {
  u16 pattern, weight;
};

struct Lists {
  const Task *tasks;
  const Patterns *searches;
  const Partner *partners;
  // For each pattern where its partners start, and then where the last end.
  const u32 *partner_starts;
  const u16 *sets;
};

struct Cell {
  Task task;
  u32 even_columns, mirrored_columns;
  // The weight of the sets of odd columns that are below the rows in rank.
  u32 weight;
};

// A cell has under 2^9 row splits and 2^12 sets of odd columns. Their products are below 2^32, with
// weights up to 8, so its value is under 2^56.
struct Torus {
  Block<true> &block;
  const Job &job;
  const Lists &lists;
  const Cell &cell;

  INLINE u32 runs() const { return (cell.task.odd_sets + RUN - 1) / RUN; }

  INLINE Run &saved(u32 pattern, u32 run) const { return block.saved()[pattern * runs() + run]; }

  INLINE void join(const Run &counts, u32 pattern, u32 run) {
    u32 others[RUN] = {};
    const Partner *partner = lists.partners + lists.partner_starts[pattern];
    const Partner *end = lists.partners + lists.partner_starts[pattern + 1];
#pragma unroll 1
    for (; partner != end; partner++) {
      Run other = saved(partner->pattern, run);
#pragma unroll
      for (u32 k = 0; k < RUN; k++) others[k] += other[k] * partner->weight;
    }
#pragma unroll
    for (u32 k = 0; k < RUN; k++) {
      u32 place = run * RUN + k, tied_weight = place < cell.task.odd_sets_not_above;
      u32 weight = place < cell.task.odd_sets_below ? cell.weight : tied_weight;
      block.sum += u64(counts[k] * weight) * others[k];
    }
  }

  // Saves or joins the counts of a search, whose first pattern has the number `first`.
  INLINE void read_table(u32 first, u32 members, bool light, u32 round) {
    const Run *odd_sets = reinterpret_cast<const Run *>(lists.sets + cell.task.odd_sets_start);
    auto own_columns = [&](u32 set) {
      return (round == 2 ? reversed(set, job.odds) : set) ^ (light ? job.all_odd() : 0);
    };
#pragma unroll 1
    for (u32 run = threadIdx.x; run < runs(); run += blockDim.x) {
      Run sets = odd_sets[run];
#pragma unroll 1
      for (u32 member = 0; member < members; member += 2) {
        Pair counts = block.take_counts(sets, member / 2, own_columns);
        if (run * RUN >= cell.task.odd_sets_not_above) continue;
        if (round == 0) {
          saved(first + member, run) = counts.first;
          if (members > 1) saved(first + member + 1, run) = counts.second;
        } else {
          join(counts.first, first + member, run);
          if (members > 1) join(counts.second, first + member + 1, run);
        }
      }
    }
  }

  // Round 0 saves one colour, and rounds 1 and 2 join the other.
  INLINE void count_round(u32 round) {
    bool dark_has_last = cell.even_columns >> (job.evens - 1);
    bool light = dark_has_last == (round == 0);
    u32 columns = round == 2 ? cell.mirrored_columns : cell.even_columns;
    if (light) columns ^= job.all_even();
    const u32 *range = cell.task.searches + light;
#pragma unroll 1
    for (u32 index = range[0]; index < range[1]; index++) {
      const Patterns &patterns = lists.searches[index];
      Tail tail = {patterns.tails, job.odds + 1, job.all_odd() << 1};
      block.run({false, {patterns.base, job.evens, columns << 1}, tail});
      u32 first = patterns.first - (round == 0 ? lists.searches[range[0]].first : 0);
      read_table(first, patterns.tails.size(), light, round);
    }
  }
};

// The table of the largest even board fits the shared memory of every card.
extern "C" __global__ void SEARCH_BOUNDS count_in_shared_memory(Job job, Lists lists) {
  __shared__ Common common;
  __shared__ Cell cell;
  Block<true> block(job, common);
  block.for_each_cell(lists.tasks, [&](const Task &task, u32 cells_after) {
    if (threadIdx.x == 0) {
      u32 columns = lists.sets[task.even_sets_end - 1 - cells_after], last = 1 << (job.evens - 1);
      u32 mirrored = reversed(columns & ~last, job.evens - 1) | (columns & last);
      cell = {task, columns, mirrored, cells_after < task.tied_cells ? 1u : 2u};
    }
    __syncthreads();
#pragma unroll 1
    for (u32 round = 0; round < (cell.mirrored_columns == cell.even_columns ? 2 : 3); round++)
      Torus{block, job, lists, cell}.count_round(round);
  });
}
