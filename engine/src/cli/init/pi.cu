// Throws one dart at the unit square for each item. Put your own work here.

// Integer and float fields, and fixed arrays of them. It starts as zeros for each item.
struct Out {
  long long hits;
};

HETMR_FN void map(unsigned long long item, Rng &rng, Out &out) {
  double x = rng.uniform(), y = rng.uniform();
  out.hits = x * x + y * y < radius * radius;
}
