// What each thread keeps of a field, and how that reaches the board.
//
// A thread adds into registers, exactly, and touches memory only when they cannot hold a value or
// when it drains them. "Far" digits are on the board; "near" ones are a block's own, in shared
// memory, for the fields that fit there.

namespace hetmr {

enum class Role { Sum, Squares, Sketch, Min, Max, TopMin, TopMax, Collect, Record, Unused };

constexpr u32 RANK_MAX = 4, DESCRIPTION_WORDS = 3 + RANK_MAX;

struct Memory {
  Board *board;
  u32 *far, *near;
  u64 *sketches;
  u32 sketch_exponents;
};

HETMR_INLINE u32 lane() { return thread() % WARP; }

// A number's place in the order of its type.
template <class T> HETMR_INLINE u64 key_of(T value) {
  if constexpr (TYPE<T> == Type::Float) {
    u64 bits = bits_of(value);
    return bits ^ (u64(i64(bits) >> 63) | 1ull << 63);
  } else {
    return u64(value) ^ u64(TYPE<T> == Type::Signed) << 63;
  }
}

// A sum of up to 2^30 whole numbers, by halves. Where the compiler knows that the values are
// small, the high half costs nothing.
struct WholeSum {
  static constexpr u32 DIGITS = WHOLE_DIGITS;
  i64 low, high;

  template <class T> HETMR_INLINE bool add(T value, u32 *) {
    low += u32(value);
    high += high_half(value);
    return true;
  }

  HETMR_INLINE void drain(u32 *digits) {
    for (u32 gap = WARP / 2; gap > 0; gap /= 2) {
      low += from_lane_above(low, gap) * (lane() < gap);
      high += from_lane_above(high, gap) * (lane() < gap);
    }
    if (lane() != 0) return;
    deposit(digits, digits + DIGITS, low);
    deposit(digits + 1, digits + DIGITS, high);
  }
};

// A sum of floats as two doubles. Knuth's two-sum gives what each addition has rounded away, and
// what neither can hold goes to the digits: rarely, unless values lie some 2^40 apart.
template <u32 LENGTH> struct FloatSum {
  static constexpr u32 DIGITS = LENGTH;
  double high, low;

  HETMR_INLINE static double rounded_away(double a, double b, double sum) {
    double b_part = sum - a;
    return (a - (sum - b_part)) + (b - b_part);
  }

  // False if `value` is NaN or infinite.
  HETMR_INLINE bool add(double value, u32 *digits) {
    double new_high = high + value, error = rounded_away(high, value, new_high);
    double new_low = low + error, rest = rounded_away(low, error, new_low);
    if (rest != 0) {
      // NaN comes this way too, be it from the value or from a sum that overflowed.
      if (!is_finite(value)) return false;
      deposit_float<DIGITS>(digits, is_finite(rest) ? rest : value);
      if (!is_finite(rest)) return true;
    }
    high = new_high;
    low = new_low;
    return true;
  }

  HETMR_INLINE void drain(u32 *digits) {
    HETMR_ROLLED
    for (u32 gap = WARP / 2; gap > 0; gap /= 2) {
      u64 their_high = from_lane_above(bits_of(high), gap);
      u64 their_low = from_lane_above(bits_of(low), gap);
      if (lane() >= gap) continue;
      add(double_of(their_high), digits);
      add(double_of(their_low), digits);
    }
    if (lane() != 0) return;
    deposit_float<DIGITS>(digits, high);
    deposit_float<DIGITS>(digits, low);
  }
};

// A sum of the squares of up to 2^30 whole numbers, by quarters.
struct WholeSquares {
  static constexpr u32 DIGITS = WHOLE_SQUARE_DIGITS;
  i64 quarters[4];

  template <class T> HETMR_INLINE bool add(T value, u32 *) {
    u64 size = TYPE<T> == Type::Signed && i64(value) < 0 ? 0 - u64(value) : u64(value);
    u64 low = size * size, high = sizeof(T) > 4 ? high_product(size, size) : 0;
    quarters[0] += u32(low);
    quarters[1] += low >> 32;
    quarters[2] += u32(high);
    quarters[3] += high >> 32;
    return true;
  }

  HETMR_INLINE void drain(u32 *digits) {
    HETMR_UNROLL(4)
    for (u32 at = 0; at < 4; ++at) {
      i64 sum = quarters[at];
      for (u32 gap = WARP / 2; gap > 0; gap /= 2) sum += from_lane_above(sum, gap) * (lane() < gap);
      if (lane() == 0) deposit(digits + at, digits + DIGITS, sum);
    }
  }
};

// A sum of the squares of floats. Dekker's product splits a square exactly into two doubles, as
// long as nothing overflows or underflows. They differ so much in size that each has its own sum.
struct FloatSquares {
  static constexpr u32 DIGITS = FLOAT_SQUARE_DIGITS;
  FloatSum<DIGITS> rounded, errors;

  template <class T> HETMR_INLINE bool add(T given, u32 *digits) {
    double value = given, square = value * value;
    if constexpr (sizeof(T) == sizeof(float)) {
      return rounded.add(square, digits);
    } else if (value != 0 && !(square > 0x1p-800 && square < 0x1p800)) {
      if (is_finite(value)) deposit_square(digits, value);
      return is_finite(value);
    } else {
      double scaled = value * (0x1p27 + 1), high = scaled - (scaled - value), low = value - high;
      errors.add(((high * high - square) + 2 * high * low) + low * low, digits);
      return rounded.add(square, digits);
    }
  }

  HETMR_INLINE void drain(u32 *digits) {
    rounded.drain(digits);
    errors.drain(digits);
  }
};

// The greatest key. For `min` the keys are inverted, so that both start from zero.
template <bool IS_MIN> struct Extreme {
  static constexpr u32 DIGITS = 2;
  u64 key;

  template <class T> HETMR_INLINE bool add(T value, u32 *) {
    key = max(key, IS_MIN ? ~key_of(value) : key_of(value));
    return TYPE<T> != Type::Float || is_finite(value);
  }

  HETMR_INLINE void drain(u32 *digits) {
    for (u32 gap = WARP / 2; gap > 0; gap /= 2) key = max(key, from_lane_above(key, gap));
    if (lane() == 0) fetch_max(reinterpret_cast<u64 *>(digits), key);
  }
};

// Where a field's memory starts: each takes over from the one before.
struct First {
  static constexpr u32 FIELD = 0, FAR = 0, NEAR = 0, BEST = 0, ROW = 0, SKETCH = 0;
};

// A keeper that does nothing, and takes the given room.
template <class At, class Member, u32 DIGITS, u32 NEAR_WANTED, u32 BESTS, u32 ROW_WORDS>
struct Keeper {
  using Field = Form<typename Member::Type>;
  static constexpr u32 COUNT = Field::COUNT;
  static constexpr bool IS_NEAR = NEAR_WANTED > 0 && At::NEAR + NEAR_WANTED <= NEAR_DIGITS_MAX;

  struct Next {
    static constexpr u32 FIELD = At::FIELD + 1, FAR = At::FAR + DIGITS;
    static constexpr u32 NEAR = At::NEAR + (IS_NEAR ? NEAR_WANTED : 0);
    static constexpr u32 BEST = At::BEST + BESTS, ROW = At::ROW + ROW_WORDS, SKETCH = At::SKETCH;
  };

  HETMR_INLINE static u32 *far(Memory memory) { return memory.far + At::FAR; }
  HETMR_INLINE static u32 *nearest(Memory memory) {
    return IS_NEAR ? memory.near + At::NEAR : far(memory);
  }

  HETMR_INLINE static void describe(u64 *words) {
    words += At::FIELD * DESCRIPTION_WORDS;
    words[0] = u64(Field::type);
    words[1] = DIGITS;
    words[2] = Field::RANK;
    Field::describe(words + 3);
  }

  // Before and after each item; `row` is null if the job wants no rows.
  template <class Out> HETMR_INLINE static void prepare(Out &, u64, Memory) {}
  template <class Out> HETMR_INLINE void take(Out &, u64, u64 *, Memory) {}
  // These two are called by whole warps.
  HETMR_INLINE void end_claim(u64 *) {}
  HETMR_INLINE void drain(Memory) {}
  // Moves near digits to the board. It is called by a whole block, at its end.
  HETMR_INLINE static void flush(Memory) {}
};

// A sum, a sum of squares or an extreme, by element.
template <class At, class Member, class Cell, u32 COUNT = Form<typename Member::Type>::COUNT,
          u32 DIGITS = Cell::DIGITS>
struct Folded
    : Keeper<At, Member, COUNT * DIGITS, (DIGITS >= FLOAT_DIGITS) ? COUNT * DIGITS : 0, 0, 0> {
  Cell cells[COUNT];

  template <class Out> HETMR_INLINE void take(Out &out, u64 item, u64 *, Memory memory) {
    bool is_fit = true;
    HETMR_UNROLL(COUNT)
    for (u32 at = 0; at < COUNT; ++at) {
      auto value = Folded::Field::at(Member::of(out), at);
      is_fit &= cells[at].add(value, Folded::nearest(memory) + at * DIGITS);
    }
    if (!is_fit) fail(memory.board, At::FIELD, item);
  }

  HETMR_INLINE void drain(Memory memory) {
    HETMR_UNROLL(COUNT)
    for (u32 at = 0; at < COUNT; ++at) cells[at].drain(Folded::nearest(memory) + at * DIGITS);
  }

  HETMR_INLINE static void flush(Memory memory) {
    u32 *far = Folded::far(memory), *near = Folded::nearest(memory);
    for (u32 at = thread(); Folded::IS_NEAR && at < COUNT * DIGITS; at += BLOCK)
      deposit(far + at, far + (at / DIGITS + 1) * DIGITS, near[at]);
  }
};

// `Counts`. On the board every bin's lowest digit comes first, and then the others of each.
template <class At, class Member, u32 BINS = Form<typename Member::Type>::COUNT>
struct Counted : Keeper<At, Member, BINS * WHOLE_DIGITS, BINS, 0, 0> {
  HETMR_INLINE static Counts<BINS> aimed(u32 *lowest, u64 item, Memory memory) {
    return {{true, lowest, Counted::far(memory) + BINS, memory.board, At::FIELD, item}};
  }

  template <class Out> HETMR_INLINE static void prepare(Out &out, u64 item, Memory memory) {
    Member::of(out) = aimed(Counted::nearest(memory), item, memory);
  }

  HETMR_INLINE static void flush(Memory memory) {
    u32 *near = Counted::nearest(memory);
    for (u32 bin = thread(); Counted::IS_NEAR && bin < BINS; bin += BLOCK)
      if (near[bin] != 0) aimed(Counted::far(memory), 0, memory).add(bin, near[bin]);
  }
};

// `quantiles`: a count for each bucket of schemas/src/partial/sketch.rs, first the positive ones and
// then the negative. Zero has the first. A job has room only for the exponents that are usual, and
// one that meets another fails, so that the host runs it again with room for all.
template <class At, class Member> struct Sketched : Keeper<At, Member, 0, 0, 0, 0> {
  static constexpr u32 DROPPED_BITS = 46, PER_EXPONENT = 1 << (52 - DROPPED_BITS);

  struct Next : Keeper<At, Member, 0, 0, 0, 0>::Next {
    static constexpr u32 SKETCH = At::SKETCH + 1;
  };

  template <class Out> HETMR_INLINE void take(Out &out, u64 item, u64 *, Memory memory) {
    double value = Member::of(out);
    u64 bits = bits_of(value), size = bits << 1 >> 1;
    u32 buckets = memory.sketch_exponents * PER_EXPONENT, at = 0;
    if (size >> 52 != 0) {
      at = u32((size + (1ull << (DROPPED_BITS - 1))) >> DROPPED_BITS);
      at -= 1024 * PER_EXPONENT - buckets / 2;
      if (at - 1 >= buckets - 1 || !is_finite(value)) return fail(memory.board, At::FIELD, item);
      at += u32(bits >> 63) * buckets;
    }
    fetch_add(memory.sketches + At::SKETCH * 2 * buckets + at, 1ull);
  }
};

// `top`: the best item of each claim. The host then knows which few claims hold all the winners.
template <class At, class Member, bool IS_MIN> struct Ranked : Keeper<At, Member, 0, 0, 1, 0> {
  // The item is inverted, so that the greater pair is the better one and zeros are the worst.
  u64 key, earliness;

  HETMR_INLINE void offer(u64 their_key, u64 their_earliness) {
    if (their_key < key || (their_key == key && their_earliness < earliness)) return;
    key = their_key;
    earliness = their_earliness;
  }

  template <class Out> HETMR_INLINE void take(Out &out, u64 item, u64 *, Memory memory) {
    auto value = Member::of(out);
    if constexpr (Ranked::Field::type == Type::Float) {
      if (!is_finite(value)) fail(memory.board, At::FIELD, item);
      if (value == 0) value = 0;  // -0.0 ties with 0.0
    }
    offer(IS_MIN ? ~key_of(value) : key_of(value), ~item);
  }

  HETMR_INLINE void end_claim(u64 *bests) {
    for (u32 gap = WARP / 2; gap > 0; gap /= 2) {
      u64 their_key = from_lane_above(key, gap);
      offer(their_key, from_lane_above(earliness, gap));
    }
    if (lane() == 0) {
      bests[2 * At::BEST] = key;
      bests[2 * At::BEST + 1] = earliness;
    }
    key = earliness = 0;
  }
};

// A field of each item's row, one word for each number. `collect` must have finite ones.
template <class At, class Member, bool IS_CHECKED, u32 COUNT = Form<typename Member::Type>::COUNT>
struct Written : Keeper<At, Member, 0, 0, 0, COUNT> {
  template <class Out> HETMR_INLINE void take(Out &out, u64 item, u64 *row, Memory memory) {
    if (!row) return;
    HETMR_UNROLL(COUNT)
    for (u32 at = 0; at < COUNT; ++at) {
      auto value = Written::Field::at(Member::of(out), at);
      if constexpr (Written::Field::type == Type::Float) {
        if (IS_CHECKED && !is_finite(value)) fail(memory.board, At::FIELD, item);
        row[At::ROW + at] = bits_of(value);
      } else {
        row[At::ROW + at] = u64(value);
      }
    }
  }
};

template <class At, class Member, Role ROLE> HETMR_FN auto choose() {
  constexpr Type type = Form<typename Member::Type>::type;
  if constexpr (ROLE == Role::Sum && type == Type::Counts)
    return Counted<At, Member>{};
  else if constexpr (type == Type::Counts || type == Type::Other || ROLE == Role::Unused)
    return Keeper<At, Member, 0, 0, 0, 0>{};
  else if constexpr (ROLE == Role::Sum && type == Type::Float)
    return Folded<At, Member, FloatSum<FLOAT_DIGITS>>{};
  else if constexpr (ROLE == Role::Squares && type == Type::Float)
    return Folded<At, Member, FloatSquares>{};
  else if constexpr (ROLE == Role::Squares)
    return Folded<At, Member, WholeSquares>{};
  else if constexpr (ROLE == Role::Sketch && Form<typename Member::Type>::RANK == 0)
    return Sketched<At, Member>{};
  else if constexpr (ROLE == Role::Sum)
    return Folded<At, Member, WholeSum>{};
  else if constexpr (ROLE == Role::Min || ROLE == Role::Max)
    return Folded<At, Member, Extreme<ROLE == Role::Min>>{};
  else if constexpr (ROLE == Role::TopMin || ROLE == Role::TopMax)
    return Ranked<At, Member, ROLE == Role::TopMin>{};
  else
    return Written<At, Member, ROLE == Role::Collect>{};
}

template <class At, class Member, Role ROLE> using KeeperOf = decltype(choose<At, Member, ROLE>());

template <class... Each> struct All : Each... {
  HETMR_INLINE static void describe(u64 *words) { (Each::describe(words), ...); }
  template <class Out> HETMR_INLINE static void prepare(Out &out, u64 item, Memory memory) {
    (Each::prepare(out, item, memory), ...);
  }
  template <class Out> HETMR_INLINE void take(Out &out, u64 item, u64 *row, Memory memory) {
    (Each::take(out, item, row, memory), ...);
  }
  HETMR_INLINE void end_claim(u64 *bests) { (Each::end_claim(bests), ...); }
  HETMR_INLINE void drain(Memory memory) { (Each::drain(memory), ...); }
  HETMR_INLINE static void flush(Memory memory) { (Each::flush(memory), ...); }
};

}  // namespace hetmr
