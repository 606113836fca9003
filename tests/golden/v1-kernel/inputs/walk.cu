struct Out { double distance; long long least; Counts<4> quarters; };

HETMR_FN void map(unsigned long long item, Rng &rng, Out &out) {
  double u = rng.uniform();
  out.distance = scale * u + rng.normal();
  out.least = rng.below(1000000);
  out.quarters.add(int(4 * u));
}
