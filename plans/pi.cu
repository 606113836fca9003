// Throws a dart at a square, and counts it if it lands in the quarter circle.

struct Out {
  long long hits;
};

HETMR_FN void map(unsigned long long item, Rng &rng, Out &out) {
  double x = rng.uniform(), y = rng.uniform();
  out.hits = x * x + y * y < radius * radius;
}
