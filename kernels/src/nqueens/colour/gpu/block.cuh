// What a block does for either method: it takes cells, runs searches, and adds up their products.
// `docs/nqueens-gpu.md` gives an overview.
//
// The sub-board on even columns is a colour's *base*, and the one on odd columns its *tail*. A
// search places the base, then the tail, and counts the placements in a table indexed by the tail's
// columns. The members of a family differ only in the rows that are filled last, so one search
// counts up to four tails.
//
// Dynamic shared memory holds the lower queues, and then the table if it fits.
#pragma once
#include "tiers.cuh"

// Each warp's share of a block's device memory, for the seeds, the stacks and the queues.
constexpr u32 WARP_BYTES = (SEEDS_MAX + FRAMES_MAX) * sizeof(Frame) + DEVICE_QUEUES_BYTES;
// `launch.rs` sizes the memory by these.
static_assert(SHARED_QUEUES_BYTES == 3840 && WARP_BYTES == 35328);

// Caps the registers at 80, which lets a multiprocessor hold 24 warps.
#define SEARCH_BOUNDS __launch_bounds__(768, 1)

extern __shared__ __align__(QUEUES_ALIGNMENT) char dynamic_shared[];

// A thread reads out this many sets of odd columns at once, so that it loads and stores whole vectors.
// Each list of sets starts at a multiple of RUN, and is padded to one by repeating its last set. A
// repeated set has no counts left.
constexpr u32 RUN = 8;

// RUN numbers of 16 bits: sets of columns, or their counts.
struct alignas(16) Run {
  u32 words[RUN / 2];

  INLINE u32 operator[](u32 k) const { return k % 2 ? words[k / 2] >> 16 : words[k / 2] & 0xffff; }
};

// The counts of two members of a family.
struct Pair {
  Run first, second;
};

// What the warps of a block share, besides the table.
struct Common {
  RowOrder order;
  // The block's cell: the index of its task, and how many cells of that task come after it.
  u32 task, cells_after;
  u32 seed_count;
};

template <bool TableIsShared> class Block {
  Common &common;
  // This thread's part of `Totals::missing`.
  u64 missing = 0;

  INLINE u32 *scratch() const { return job.scratch + size_t(blockIdx.x) * job.scratch_words; }
  INLINE u32 *after_saved() const { return scratch() + job.saved_words; }
  INLINE u32 *table() const {
    if (TableIsShared)
      return reinterpret_cast<u32 *>(dynamic_shared + warps() * SHARED_QUEUES_BYTES);
    return after_saved();
  }
  INLINE Frame *frames() const {
    return reinterpret_cast<Frame *>(after_saved() + (TableIsShared ? 0 : job.table_words));
  }
  INLINE QueueMemory queues() const {
    Frame *after_frames = frames() + warps() * (SEEDS_MAX + FRAMES_MAX);
    return {shared_address(dynamic_shared), reinterpret_cast<char *>(after_frames)};
  }
  INLINE u32 flip() const { return table_flip(job.odds, job.table_words); }

  // Takes the next cell that no block has taken. Run by one whole warp.
  template <class Task> INLINE void claim(const Task *tasks) {
    u32 cell = 0;
    if (lane() == 0) cell = *job.stop ? job.cell_count : atomicAdd(&job.totals->next_cell, 1);
    cell = from_lane(0, cell);
    // Its task is seldom far beyond the last one.
    u32 task = cell < job.cell_count ? common.task : job.task_count;
    for (u32 passed = WARP; passed == WARP; task += passed) {
      u32 mine = task + lane();
      passed = __popc(lanes_where(mine < job.task_count && tasks[mine].cells_end <= cell));
    }
    __syncwarp();
    if (lane() != 0) return;
    common.task = task;
    if (task < job.task_count) common.cells_after = tasks[task].cells_end - cell - 1;
  }

  // Adds the placements that follow from this warp's share of the seeds to the table.
  INLINE void finish_seeds(const Tail &tail) {
    // By a shuffle, so that the address is kept and not worked out again in every step.
    u32 attacks = from_lane(0, shared_address(common.order.attacks));
    bool forks = tail.rows.size() == 4;
    Context context = {queues(), attacks, warp(), table(), flip(), forks, 0};
    Tier<TOP> tiers(context);
    u32 count = common.seed_count;
    for (u32 mine = lane() * warps() + warp(); any_lane(mine < count); mine += blockDim.x) {
      Frame seed = {};
      if (mine < count) seed = frames()[mine];
      bool wanted = (mine < count) & !*job.stop;
      Packed<TOP> state = pack(common.order, seed, tail.columns);
      tiers.push(state, wanted & state.has_squares() & state.viable());
      missing += context.placements;
      context.placements = 0;
    }
    tiers.drain();
    missing += context.placements;
  }

  INLINE void flush() {
    if (atomicAdd(&job.totals->low, sum) + sum < sum) atomicAdd(&job.totals->high, 1);
    atomicAdd(&job.totals->missing, missing);
    sum = missing = 0;
  }

 public:
  const Job &job;
  // This thread's part of the total. A cell must add less than 2^63.
  u64 sum = 0;

  INLINE Block(const Job &job, Common &common) : common(common), job(job) {}

  // `Job::saved_words` of device memory, for the counts of the colour that is searched first. A
  // thread may read only what it wrote itself.
  INLINE Run *saved() const { return reinterpret_cast<Run *>(scratch()); }

  // Calls `count_cell(task, cells_after)` for each cell that this block gets.
  template <class Task, class Count> INLINE void for_each_cell(const Task *tasks, Count count_cell) {
    for (u32 word = threadIdx.x; word < job.table_words; word += blockDim.x) table()[word] = 0;
    if (threadIdx.x == 0) common.task = 0;
    for (;;) {
      __syncthreads();
      if (warp() == 0) claim(tasks);
      __syncthreads();
      if (common.task == job.task_count) return flush();
      count_cell(tasks[common.task], common.cells_after);
      if (sum >> 63) flush();
    }
  }

  // Adds every placement to the table. The stacks fill a list with seeds, which is then dealt out
  // one by one, since their costs differ less than those of the stacks' roots.
  INLINE void run(const Search &search) {
    if (warp() == 0) plan(common.order, search);
    Stack stack(frames(), search.base.columns);
    for (;;) {
      if (threadIdx.x == 0) common.seed_count = 0;
      __syncthreads();
      stack.find_seeds(common.order, &common.seed_count);
      bool more = __syncthreads_or(!stack.empty());
      finish_seeds(search.tail);
      if (__syncthreads_or(!more || *job.stop)) return;
    }
  }

  // Returns and clears the counts of `column_set(set)` for each of `sets`, for members 2 × `pair` and
  // 2 × `pair` + 1 of the tail's family. Every count of a search must be taken.
  template <class Map> INLINE Pair take_counts(const Run &sets, u32 pair, Map column_set) {
    u32 words[RUN], found = 0;
#pragma unroll
    for (u32 k = 0; k < RUN; k++) {
      words[k] = atomicExch(table() + ((column_set(sets[k]) >> 1) ^ (pair ? flip() : 0)), 0);
      found = add_halves(words[k], found);
    }
    missing -= found;
    Pair counts;
#pragma unroll
    for (u32 k = 0; k < RUN / 2; k++) {
      counts.first.words[k] = join_high_high(words[2 * k], words[2 * k + 1]);
      counts.second.words[k] = join_low_low(words[2 * k], words[2 * k + 1]);
    }
    return counts;
  }
};
