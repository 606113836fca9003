// Random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC 2011). The key is the plan's
// seed, and the counter is the item and the number of blocks drawn for it.
//
// Every draw is made of operations that IEEE 754 rounds correctly, so all devices give the same bits.

namespace hetmr {

struct Halves {
  u32 high, low;
};

HETMR_INLINE Halves product(u32 a, u32 b) { return {high_product(a, b), a * b}; }

struct Block {
  u32 a, b, c, d;
};

HETMR_INLINE Block philox(Block x, u64 key) {
  u32 low = u32(key), high = u32(key >> 32);
  HETMR_UNROLL(10)
  for (int round = 0; round < 10; ++round) {
    Halves left = product(x.a, 0xd2511f53u), right = product(x.c, 0xcd9e8d57u);
    x = {right.high ^ x.b ^ low, right.low, left.high ^ x.d ^ high, left.low};
    low += 0x9e3779b9u;
    high += 0xbb67ae85u;
  }
  return x;
}

// The logarithm of a positive normal number, within a few units in the last place. The libraries'
// own differ between devices.
HETMR_INLINE double plain_log(double x) {
  // x = m * 2^e with m between sqrt(1/2) and sqrt(2), and log m = 2 atanh((m - 1) / (m + 1)).
  i64 e = i64(bits_of(x) - bits_of(0.7071067811865476)) >> 52;
  double m = double_of(bits_of(x) - (u64(e) << 52)), z = (m - 1) / (m + 1), series = 0;
  HETMR_UNROLL(10)
  for (int odd = 21; odd > 1; odd -= 2) series = (series + 1.0 / odd) * (z * z);
  return int(e) * 0.6931471805599453 + (2 * z + 2 * z * series);
}

class Rng {
 public:
  HETMR_INLINE Rng(u64 seed, u64 item) : seed(seed), item(item) {}

  HETMR_INLINE u32 bits32() {
    if (left == 0) {
      block = philox({u32(item), u32(item >> 32), u32(drawn), u32(drawn >> 32)}, seed);
      ++drawn;
      left = 4;
    }
    // Shifted along, because an index would move the block out of a GPU's registers.
    u32 word = block.a;
    block = {block.b, block.c, block.d, 0};
    --left;
    return word;
  }

  HETMR_INLINE u64 bits64() {
    u64 low = bits32();
    return u64(bits32()) << 32 | low;
  }

  HETMR_INLINE double uniform() { return i64(bits64() >> 11) * 0x1p-53; }
  HETMR_INLINE double uniform(double low, double high) { return low + (high - low) * uniform(); }
  HETMR_INLINE float uniformf() { return int(bits32() >> 8) * 0x1p-24f; }

  // Lemire's method: the high half of a product, drawn again in the rare cases that would bias it.
  HETMR_INLINE u64 below(u64 count) {
    u64 bits = bits64();
    while (bits * count < count && bits * count < (0 - count) % count) bits = bits64();
    return high_product(bits, count);
  }

  HETMR_INLINE double exponential() { return 0 - plain_log(1 - uniform()); }

  // Marsaglia's polar method, which makes two at a time.
  HETMR_INLINE double normal() {
    has_spare = !has_spare;
    if (!has_spare) return double_of(spare);
    double x, y, square;
    do {
      x = 2 * uniform() - 1;
      y = 2 * uniform() - 1;
      square = x * x + y * y;
    } while (square >= 1 || square == 0);
    double scale = sqrt(-2 * plain_log(square) / square);
    spare = bits_of(y * scale);
    return x * scale;
  }

  HETMR_INLINE double normal(double mean, double deviation) { return mean + deviation * normal(); }

 private:
  u64 seed, item, drawn = 0;
  Block block = {};
  u32 left = 0;
  bool has_spare = false;
  // As bits, so that a kernel of whole numbers needs no double precision.
  u64 spare = 0;
};

}  // namespace hetmr
