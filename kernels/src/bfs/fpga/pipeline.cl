// hetmr's breadth-first search for FPGAs: single work-item kernels, for 64 sources at a time.
//
// Every vertex has two words with a bit for each source: the sources that have visited it, and
// those that have it on their frontier. A level is one flat loop over all arcs, which are streamed
// in the order of their heads. It has no inner loop and no early exit. It only reads this level's
// frontier, and it touches the visited set and the next frontier once for each vertex. So no
// iteration depends on another through memory, and a new one can start in every cycle.

// A graph of up to ON_CHIP_VERTICES vertices has those words in on-chip memory: 24 bytes for each.
// SOURCE_ID tells hetmr that a binary was made from this very text.

// Marks a vertex's last arc. A vertex with no arc has one from itself.
#define LAST 0x80000000u
#define SOURCES 64

#ifdef INTELFPGA_CL
#define INDEPENDENT _Pragma("ivdep")
#else
#define INDEPENDENT
#endif

#define SINGLE_WORK_ITEM __attribute__((reqd_work_group_size(1, 1, 1)))

// Runs up to `levels` levels, an even number, and stops after one that finds nothing. `counts` gets
// what each source finds in each. The frontier alternates between `even` and `odd`.
#define SEARCH(visited, even, odd)                                                   \
  for (uint level = 0; level < levels; level++) {                                    \
    uint found[SOURCES] = {0}, vertex = 0;                                           \
    ulong offered = 0, alive = 0;                                                    \
    bool is_odd = level & 1;                                                         \
    INDEPENDENT for (uint at = 0; at < arc_count; at++) {                            \
      uint arc = arcs[at], tail = arc & ~LAST;                                       \
      offered |= is_odd ? odd[tail] : even[tail];                                    \
      if (arc & LAST) {                                                              \
        ulong before = visited[vertex], gained = offered & ~before;                  \
        visited[vertex] = before | gained;                                           \
        if (is_odd) even[vertex] = gained;                                           \
        else odd[vertex] = gained;                                                   \
        _Pragma("unroll") for (uint k = 0; k < SOURCES; k++) found[k] += gained >> k & 1; \
        alive |= gained;                                                             \
        offered = 0;                                                                 \
        vertex++;                                                                    \
      }                                                                              \
    }                                                                                \
    for (uint k = 0; k < SOURCES; k++) counts[level * SOURCES + k] = found[k];       \
    if (!alive) break;                                                               \
  }

#define JOB                                                                          \
  uint levels, uint vertices, uint arc_count, global const uint *restrict arcs,      \
      global ulong *restrict visited, global ulong *restrict even,                   \
      global ulong *restrict odd, global uint *restrict counts

kernel SINGLE_WORK_ITEM void search_on_chip(JOB) {
  local ulong chip_visited[ON_CHIP_VERTICES];
  local ulong chip_even[ON_CHIP_VERTICES], chip_odd[ON_CHIP_VERTICES];
  for (uint at = 0; at < vertices; at++) chip_visited[at] = visited[at], chip_even[at] = even[at];
  SEARCH(chip_visited, chip_even, chip_odd)
  for (uint at = 0; at < vertices; at++) visited[at] = chip_visited[at], even[at] = chip_even[at];
}

kernel SINGLE_WORK_ITEM void search_off_chip(JOB) {
  SEARCH(visited, even, odd)
}

kernel SINGLE_WORK_ITEM void describe(global uint *restrict facts) {
  facts[0] = SOURCE_ID;
  facts[1] = ON_CHIP_VERTICES;
}
