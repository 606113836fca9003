// The `split` method on a GPU. `docs/nqueens-gpu.md` has the reasoning and the bounds.
//
// A block takes one cell at a time: a family of even rows, a family of odd rows, and one set of
// even columns. The sub-board on even columns is a colour's *base*, and the one on odd columns its
// *tail*. A search places the base, then the tail, and counts the placements in a table indexed by
// the tail's columns. The members of a family differ only in the rows that are filled last, so one
// search counts four tails, and eight searches serve the cell's 16 row splits in both colours:
//
//   colour   base rows                tail rows                      then the table is
//   dark     one of the even family   the odd family                 put on that member's shelves
//   light    all but one of the odd   the even family's complements  multiplied with all shelves
//
// Dynamic shared memory holds the queues, and then the table if it fits.
#include "cell.cuh"
#include "tiers.cuh"
#include "weights.cuh"

// Four members of the even family, by two pairs of the odd.
constexpr u32 SHELVES = 8;

// `launch.rs` sizes the memory by these, and by SHELVES.
static_assert(QUEUES_BYTES == 6400 && (SEEDS_MAX + FRAMES_MAX) * sizeof(Frame) == 24576);

extern __shared__ __align__(QUEUES_ALIGNMENT) char dynamic_shared[];

// What the warps of a block share, besides the table.
struct Common {
  Route route;
  Cell cell;
  u32 seeds_found;
};

template <bool TableIsShared> class Block {
  const Job &job;
  Common &common;
  // This thread's part of the tally. A cell has under 2^17 products below 2^32, with weights up to
  // 8, so it adds under 2^52 to `sum`.
  u64 sum = 0, lost = 0;

  INLINE u32 *scratch() const { return job.scratch + blockIdx.x * job.scratch_words; }
  // Dark's counts for a member of the even family, and for two of the odd.
  INLINE u32 *shelf(u32 even, u32 pair) const {
    return scratch() + (2 * even + pair) * job.shelf_words;
  }
  INLINE u32 *after_shelves() const { return scratch() + SHELVES * job.shelf_words; }
  INLINE u32 *table() const {
    if (TableIsShared) return reinterpret_cast<u32 *>(dynamic_shared + warps() * QUEUES_BYTES);
    return after_shelves();
  }
  INLINE Frame *frames() const {
    return reinterpret_cast<Frame *>(after_shelves() + (TableIsShared ? 0 : job.table_words));
  }
  INLINE u32 all_even() const { return (1 << job.evens) - 1; }
  INLINE u32 all_odd() const { return (1 << job.odds) - 1; }
  INLINE u32 flip() const { return table_flip(job.odds, job.table_words); }

  INLINE Search describe(bool light, u32 member) const {
    const Cell &cell = common.cell;
    if (light) {
      u32 rows = cell.odd_rows.member(member) ^ all_odd(), columns = cell.even_columns ^ all_even();
      Tail tail = {cell.even_rows.complement(all_even()), job.evens, all_odd() << 1};
      return {light, {rows, job.odds, columns << 1}, tail};
    }
    Tail tail = {cell.odd_rows, job.odds, cell.odd_columns << 1};
    return {light, {cell.even_rows.member(member), job.evens, cell.even_columns << 1}, tail};
  }

  // Adds every placement to the table. The stacks fill a list with seeds, which is then dealt out
  // one by one, since their costs differ less than those of the stacks' roots.
  INLINE void run(const Search &search) {
    if (warp() == 0) plan(common.route, search);
    if (threadIdx.x == 0) common.seeds_found = 0;
    Seeds seeds = {frames(), &common.seeds_found, 0};
    Stack stack(frames() + (warps() * SEEDS_MAX + warp() * FRAMES_MAX), search.base.columns);
    __syncthreads();

    // By a shuffle, so that the address is kept and not worked out again in every step.
    u32 attacks = from_lane(0, shared_address(common.route.attacks));
    bool forks = search.tail.rows.size() == 4;
    Ground ground = {shared_address(dynamic_shared), attacks, warp(), table(), flip(), forks, 0};
    Tier<TOP> tiers(ground);
    for (;;) {
      stack.sow(common.route, seeds);
      bool more = __syncthreads_or(!stack.empty());
      u32 count = common.seeds_found - seeds.used;
      for (u32 mine = lane() * warps() + warp(); any_lane(mine < count); mine += blockDim.x) {
        Frame seed = {};
        if (mine < count) seed = seeds.list[mine];
        bool wanted = (mine < count) & !*job.stop;
        Packed<TOP> state = pack(common.route, seed, search.tail.columns);
        tiers.push(state, wanted & state.has_squares() & state.viable());
        lost += ground.leaves;
        ground.leaves = 0;
      }
      if (!more) break;
      seeds.used += count;
      if (__syncthreads_or(*job.stop)) stack.abandon();
    }
    tiers.drain();
    lost += ground.leaves;
    __syncthreads();
  }

  // Returns and clears the counts of a set of odd columns, for two members of the tail's family.
  INLINE u32 withdraw(u32 set, u32 pair) {
    u32 &word = table()[(set >> 1) ^ (pair ? flip() : 0)], counts = word;
    word = 0;
    lost -= (counts >> 16) + (counts & 0xffff);
    return counts;
  }

  INLINE void shelve(u32 even, u32 pair) {
    const u16 *sets = common.cell.odd_sets;
#pragma unroll 4
    for (u32 place = threadIdx.x, end = common.cell.odd_set_count; place < end; place += blockDim.x)
      shelf(even, pair)[place] = withdraw(__ldg(sets + place), pair);
  }

  // Joins light's counts with dark's, for a member of the odd family and two of the even. A thread
  // reads only the places of the shelves that it wrote itself.
  template <class Weight> INLINE void join(u32 odd, u32 pair, Weight weight) {
    const u16 *sets = common.cell.odd_sets;
    // Without a second member light's low counter is zero, and any shelf will do.
    const u32 *first = shelf(2 * pair, odd / 2);
    const u32 *second = common.cell.even_rows.size() > 1 ? shelf(2 * pair + 1, odd / 2) : first;
    u32 shift = odd % 2 ? 0 : 16;
#pragma unroll 2
    for (u32 place = threadIdx.x, end = common.cell.odd_set_count; place < end;
         place += blockDim.x) {
      u32 set = __ldg(sets + place), dark[] = {first[place] >> shift, second[place] >> shift};
      u32 light = withdraw(set ^ all_odd(), pair);
      sum += u64((dark[0] & 0xffff) * (light >> 16)) * weight(0, set);
      sum += u64((dark[1] & 0xffff) * (light & 0xffff)) * weight(1, set);
    }
  }

  INLINE void join(u32 odd, u32 pair) {
    const Cell &cell = common.cell;
    u32 lines = job.evens, columns = cell.even_columns;
    u32 rows[] = {cell.even_rows.member(2 * pair), cell.even_rows.member(2 * pair + 1)};
    if (lines != job.odds) {
      u32 weights[] = {odd_weight(rows[0], columns, lines), odd_weight(rows[1], columns, lines)};
      return join(odd, pair, [&](int twin, u32) { return weights[twin]; });
    }
    u32 first[] = {precedence(rows[0], lines), precedence(rows[1], lines)};
    u32 second = precedence(columns, lines);
    u32 fourth = precedence(reversed(cell.odd_rows.member(odd), lines), lines);
    bool balanced = 2 * __popc(columns) == lines;
    join(odd, pair, [&](int twin, u32 set) {
      u32 third = precedence(reversed(set, lines), lines);
      return even_weight(first[twin], second, third, fourth, all_even(), balanced);
    });
  }

  INLINE void count_cell() {
    u32 evens = common.cell.even_rows.size(), odds = common.cell.odd_rows.size();
    // One loop for both colours, so that there is one copy of the search.
#pragma unroll 1
    for (u32 search = 0; search < evens + odds; search++) {
      bool light = search >= evens;
      u32 member = light ? search - evens : search;
      run(describe(light, member));
#pragma unroll 1
      for (u32 pair = 0; 2 * pair < (light ? evens : odds); pair++) {
        if (light) {
          join(member, pair);
        } else {
          shelve(member, pair);
        }
      }
    }
  }

  INLINE void deposit() {
    if (atomicAdd(&job.tally->low, sum) + sum < sum) atomicAdd(&job.tally->high, 1);
    atomicAdd(&job.tally->lost, lost);
    sum = lost = 0;
  }

 public:
  INLINE Block(const Job &job, Common &common) : job(job), common(common) {}

  INLINE void count() {
    for (u32 word = threadIdx.x; word < job.table_words; word += blockDim.x) table()[word] = 0;
    if (threadIdx.x == 0) common.cell.task = 0;
    for (;;) {
      __syncthreads();
      if (warp() == 0) claim(common.cell, job);
      __syncthreads();
      if (common.cell.task == job.task_count) return deposit();
      count_cell();
      if (sum >> 63) deposit();
    }
  }
};

// The bounds cap the registers at 80, which lets a multiprocessor hold 24 warps.
extern "C" __global__ void __launch_bounds__(768, 1) count_in_shared_memory(Job job) {
  __shared__ Common common;
  Block<true>(job, common).count();
}

// For a board whose table does not fit in a block's shared memory.
extern "C" __global__ void __launch_bounds__(768, 1) count_in_device_memory(Job job) {
  __shared__ Common common;
  Block<false>(job, common).count();
}
