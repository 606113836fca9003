// The `split` method: work-groups take cells, and join the two colours of each. It follows search.cl.
//
// Sets of lines are compared by their *rank*, their place in the cut's list of sets of that size.

// tasks.rs has the same structure, and explains it.
typedef struct {
  Route routes[2][4];
  uint cells_end, ranks_end, even_sets_start, odd_sets_start, odd_set_count, odd_columns;
  uint member_counts[2], ranks[2][4];
} Task;

// Marks an even set that is its own reversal.
#define SYMMETRIC 0x10000u

// The weight on an even board, from the ranks of the even rows, the even columns, the reversed odd
// columns and the reversed odd rows. With equally full colours, a complement has rank `last` - rank.
uint tied_weight(uint4 split, uint last, bool is_balanced) {
  ulong own = as_ulong(convert_ushort4(split.wzyx));
  uint equal = 0;
  for (int swapped = 0; swapped <= is_balanced; swapped++, split = last - split.xzyw) {
    // The first set of an image is its most significant.
    ushort4 sets = convert_ushort4(split);
    ulong4 images =
        (ulong4)(as_ulong(sets.wzyx), as_ulong(sets.zwxy), as_ulong(sets.yxwz), as_ulong(sets));
    if (any(images > own)) return 0;
    equal += (images.x == own) + (images.y == own) + (images.z == own) + (images.w == own);
  }
  return 8 / equal;
}

INLINE uint even_weight(uint4 split, uint last, bool is_balanced) {
  uint rival = max(max(split.y, split.w), split.z);
  if (is_balanced) rival = max(rival, last - min(min(min(split.x, split.y), split.w), split.z));
  return rival < split.x ? 8 : rival > split.x ? 0 : tied_weight(split, last, is_balanced);
}

INLINE uint odd_weight(global const uint *even_sets, uint rows, uint columns) {
  uint halvings = even_sets[rows] / SYMMETRIC + even_sets[columns] / SYMMETRIC + (rows == columns);
  return columns > rows ? 0 : 8 >> halvings;
}

// Reads and clears a table word: the counts of two members of the tail's family.
INLINE uint take_counts(Search *search, uint set, uint pair) {
  TABLE uint *word = &search->table[set >> 1 ^ (pair ? search->flip : 0)];
  uint counts = *word;
  *word = 0;
  search->balance -= (counts & 0xffff) + (counts >> 16);
  return counts;
}

// Counts the cells from `*next_cell` up to `cells_end`. Each work-group writes the low and the high
// half of its sum, and its balance, which is zero unless a counter of 16 bits has wrapped.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void count(
    uint cells_end, uint task_count, uint size, uint flip, uint saved_words,
    global uint *next_cell, global const Task *tasks, global const uint *all_even_sets,
    global const uint *all_odd_sets, global uint4 *stacks, global uint *all_saved,
    global uint *tables, global ulong4 *totals) {
  local Shared shared;
  uint id = get_local_id(0), group = get_group_id(0);
  uint all_even = (1u << size / 2) - 1, all_odd = (1u << (size + 1) / 2) - 1;
  global uint4 *stack = stacks + (size_t)group * FRAMES;
  // Dark's table words for each member of the even family, and each pair of the odd one. A
  // work-item reads only what it has written.
  global uint *saved = all_saved + (size_t)group * 8 * saved_words;
  Search search = {&shared};
  search.flip = flip;
#if TABLE_IS_LOCAL
  local uint table[TABLE_WORDS];
  search.table = table;
#else
  search.table = tables + (size_t)group * TABLE_WORDS;
#endif
  for (uint at = id; at < TABLE_WORDS; at += GROUP) search.table[at] = 0;
  for (uint at = id; at <= TOP; at += GROUP) shared.sizes[at] = 0;

  ulong low = 0, high = 0;
  for (;;) {
    if (id == 0) shared.cell = atomic_inc(next_cell);
    barrier(CLK_LOCAL_MEM_FENCE);
    uint cell = shared.cell;
    if (cell >= cells_end) break;
    global const Task *task = tasks;
    for (uint count = task_count; count > 1; count -= count / 2)
      if (task[count / 2 - 1].cells_end <= cell) task += count / 2;
    global const uint *even_sets = all_even_sets + task->even_sets_start;
    global const uint *odd_sets = all_odd_sets + task->odd_sets_start;
    uint rank = task->ranks_end - (task->cells_end - cell), sets = task->odd_set_count;
    uint even_columns = even_sets[rank] & all_even;
    bool is_balanced = 4 * popcount(even_columns) == size;

    // It stays under 2^52: 16 x 6,435 products below 2^32, with weights up to 8.
    ulong sum = 0;
    // One loop for both colours, so that there is one copy of the search.
    for (uint index = 0; index < 8; index++) {
      uint light = index / 4, member = index % 4, pairs = (task->member_counts[!light] + 1) / 2;
      // Even rows below the columns have no weight. The first member never is.
      if (member >= task->member_counts[light] || (!light && task->ranks[0][member] < rank))
        continue;
      run(&search, &task->routes[light][member], stack,
          (light ? even_columns ^ all_even : even_columns) << 1,
          (light ? all_odd : task->odd_columns) << 1);
      for (uint pair = 0; pair < pairs; pair++) {
        for (uint at = id; !light && at < sets; at += GROUP)
          saved[(2 * member + pair) * saved_words + at] = take_counts(&search, odd_sets[at], pair);
        uint rows[2] = {task->ranks[0][2 * pair], task->ranks[0][2 * pair + 1]};
        uint odd_rows = task->ranks[1][member];
        for (uint at = id; light && at < sets; at += GROUP) {
          uint counts = take_counts(&search, odd_sets[at] ^ all_odd, pair);
          UNROLL for (uint twin = 0; twin < 2; twin++) {
            uint dark = saved[(2 * (2 * pair + twin) + member / 2) * saved_words + at];
            uint4 split = (uint4)(rows[twin], rank, at, odd_rows);
            uint weight = size % 2 ? odd_weight(even_sets, rows[twin], rank)
                                   : even_weight(split, sets - 1, is_balanced);
            uint weighted = (dark >> member % 2 * 16 & 0xffff) * weight;
            sum += (ulong)weighted * (counts >> twin * 16 & 0xffff);
          }
        }
      }
    }
    low += sum;
    high += low < sum;
  }

  global ulong4 *parts = (global ulong4 *)stack;
  parts[id] = (ulong4)(low, high, search.balance, 0);
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (id > 0) return;
  ulong4 total = 0;
  for (uint at = 0; at < GROUP; at++) {
    total += parts[at];
    total.y += total.x < parts[at].x;
  }
  totals[group] = total;
}
