// The loop over items, for GPUs and CPUs alike. launch.rs explains tiles, strands and claims.
//
// Warps take claims from one counter until none is left, so any number of shuffled segments goes in
// one launch and unequal items even out. Between two items there is only the step to the next.

namespace hetmr {

// The same as `Launch` in launch.rs.
struct Launch {
  u64 segments, segment_items, end, strand_items, segment_strands;
  u64 first_claim, claims, claims_per_drain;
  u64 bests_at, rows_at, sketches_at, sketch_exponents, words;
};

HETMR_INLINE void run_strand(const Launch &job, u64 strand, const u64 *starts, Memory memory,
                             Keepers &keepers) {
  u64 segment = strand / job.segment_strands, place = strand % job.segment_strands;
  if (segment >= job.segments) return;
  u64 start = starts[segment], length = min(job.segment_items, job.end - start);
  u64 offset = place / WARP * (WARP * job.strand_items) + place % WARP;
  if (offset >= length) return;
  u32 count = min(job.strand_items, (length - offset + WARP - 1) / WARP);

  u64 *rows = reinterpret_cast<u64 *>(memory.board) + job.rows_at;
  rows += (segment * job.segment_items + offset) * Last::ROW;
  for (u64 item = start + offset; count > 0; --count, item += WARP, rows += WARP * Last::ROW) {
#ifdef HETMR_POINT_ITEMS
    u64 point = item / HETMR_POINT_ITEMS, number = HETMR_POINT_FIRST + item % HETMR_POINT_ITEMS;
    current_points[thread()] = point;
#else
    u64 number = item;
#endif
#if HETMR_STREAMS_BY_VALUE
    Rng rng(user::hetmr_stream_keys.data()[point], number);
#else
    Rng rng(SEED, item);
#endif
    user::Out out{};
    Keepers::prepare(out, item, memory);
    user::map(number, rng, out);
    keepers.take(out, item, job.rows_at ? rows : nullptr, memory);
  }
}

HETMR_INLINE void sweep(const Launch &job, const u64 *starts, u64 *words, u32 *near,
                        const volatile u32 *stop) {
  Board *board = reinterpret_cast<Board *>(words);
  Memory memory = {board, reinterpret_cast<u32 *>(board + 1), near, words + job.sketches_at,
                   u32(job.sketch_exponents)};
  for (int at = thread(); at < int(Last::NEAR); at += BLOCK) near[at] = 0;
  sync_block();

  for (u64 claim = 0; claim < job.claims;) {
    Keepers keepers{};
    for (u32 left = job.claims_per_drain; left > 0; --left) {
      claim = from_first_lane(lane() == 0 && !*stop ? fetch_add(&board->next_claim, 1ull) : NO_CLAIM);
      if (claim >= job.claims) break;
      run_strand(job, (job.first_claim + claim) * WARP + lane(), starts, memory, keepers);
      if (job.bests_at) keepers.end_claim(words + job.bests_at + claim * 2 * Last::BEST);
    }
    keepers.drain(memory);
  }

  sync_block();
  Keepers::flush(memory);
}

}  // namespace hetmr
