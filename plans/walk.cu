// Takes 100 normally distributed steps, and reports the greatest distance from the start.

struct Out {
  double reach;
};

HETMR_FN void map(unsigned long long item, Rng &rng, Out &out) {
  double position = 0;
  for (int step = 0; step < 100; ++step) {
    position += rng.normal(0, sigma(item));
    out.reach = max(out.reach, fabs(position));
  }
}
