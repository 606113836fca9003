// Draws a vector x = L z, with z standard normal and L from factor.csv, and gives the matrix x x'.
// The sum of n of them is close to n L L'.

constexpr int N = factor.rows();

struct Out {
  double scatter[N][N];
};

HETMR_FN void map(unsigned long long item, Rng &rng, Out &out) {
  double x[N] = {};
  for (int column = 0; column < N; ++column) {
    double z = rng.normal();
    for (int row = 0; row < N; ++row) x[row] += factor(row, column) * z;
  }
  for (int row = 0; row < N; ++row)
    for (int column = 0; column < N; ++column) out.scatter[row][column] = x[row] * x[column];
}
