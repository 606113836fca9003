// Rolls four dice of 64 faces, from 0 to 63, and counts how often each total comes up.

struct Out {
  Counts<256> bins;
};

HETMR_FN void map(unsigned long long item, Rng &rng, Out &out) {
  unsigned total = 0;
  for (int die = 0; die < 4; ++die) total += rng.bits32() >> 26;
  out.bins.add(total, 1);
}
