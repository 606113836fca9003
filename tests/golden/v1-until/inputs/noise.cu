struct Out { double x; };

HETMR_FN void map(unsigned long long item, Rng &rng, Out &out) {
  out.x = rng.normal(shift(item), scale(item));
}
