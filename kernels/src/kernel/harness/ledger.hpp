// Exact sums that many threads add to at once.
//
// A sum is a two's complement number of 32-bit digits, least first. A thread adds to one digit
// atomically, sees from the old value whether it wrapped, and takes the carry to the next. Each wrap
// is seen by exactly one thread, so the digits end up the same in any order, and nothing is ever
// normalised. Digits have 32 bits because wider atomics in shared memory are compare-and-swap loops.

namespace hetmr {

// 2^63 values of 64 bits; and 2^63 doubles, in units of 2^-1074.
constexpr u32 WHOLE_DIGITS = 4, FLOAT_DIGITS = 68;
// The same for their squares, in units of 2^-2148 for doubles.
constexpr u32 WHOLE_SQUARE_DIGITS = 6, FLOAT_SQUARE_DIGITS = 134;

// The start of the memory that the host clears before a job and reads after it.
struct Board {
  u64 next_claim;
  // One more than the number of the field that was unfit, and the item that made it so.
  u64 faulty_field, faulty_item;
};

// More claims than any job has.
constexpr u64 NO_CLAIM = 1ull << 63;

// Ends the job early. The first caller is the one on record.
HETMR_COLD void fail(Board *board, u32 field, u64 item) {
  if (fetch_max(&board->next_claim, NO_CLAIM) < NO_CLAIM) {
    board->faulty_field = field + 1;
    board->faulty_item = item;
  }
}

// Adds the low half of `amount` to a digit, and returns what is left for the next.
HETMR_INLINE i64 add_digit(u32 *digit, i64 amount) {
  u32 part = u32(amount);
  return (amount >> 32) + (u32(fetch_add(digit, part) + part) < part);
}

HETMR_COLD void deposit(u32 *digit, u32 *end, i64 amount) {
  for (; amount != 0 && digit < end; ++digit) amount = add_digit(digit, amount);
}

HETMR_INLINE bool is_finite(double value) { return (bits_of(value) >> 52 & 0x7ff) != 0x7ff; }

template <u32 DIGITS> HETMR_COLD void deposit_float(u32 *digits, double value) {
  u64 bits = bits_of(value);
  u32 biased = bits >> 52 & 0x7ff, place = biased - (biased > 0);
  if (DIGITS == FLOAT_SQUARE_DIGITS) place += 1074;
  i64 mantissa = (bits & ((1ull << 52) - 1)) | u64(biased > 0) << 52;
  if (bits >> 63) mantissa = -mantissa;
  u32 *digit = digits + place / 32, *end = digits + DIGITS;
  deposit(digit, end, u32(u64(mantissa) << place % 32));
  deposit(digit + 1, end, mantissa >> (32 - place % 32));
}

// Adds the square of any finite double.
HETMR_COLD void deposit_square(u32 *digits, double value) {
  u64 bits = bits_of(value);
  u32 biased = bits >> 52 & 0x7ff, place = 2 * (biased - (biased > 0));
  u64 mantissa = (bits & ((1ull << 52) - 1)) | u64(biased > 0) << 52;
  u64 halves[2] = {mantissa * mantissa, high_product(mantissa, mantissa)};
  for (u32 at = 0; at < 4; ++at) {
    u64 quarter = u32(halves[at / 2] >> at % 2 * 32);
    deposit(digits + place / 32 + at, digits + FLOAT_SQUARE_DIGITS, quarter << place % 32);
  }
}

}  // namespace hetmr
