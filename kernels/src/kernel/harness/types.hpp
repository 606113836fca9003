// The types that a source sees besides `Rng`, and what the harness can tell of a field from its type.

namespace hetmr {

enum class Type { Signed, Unsigned, Float, Counts, Other };

template <class T> constexpr Type TYPE = Type::Other;
template <> constexpr Type TYPE<char> = Type::Signed;
template <> constexpr Type TYPE<signed char> = Type::Signed;
template <> constexpr Type TYPE<short> = Type::Signed;
template <> constexpr Type TYPE<int> = Type::Signed;
template <> constexpr Type TYPE<long> = Type::Signed;
template <> constexpr Type TYPE<bool> = Type::Unsigned;
template <> constexpr Type TYPE<unsigned char> = Type::Unsigned;
template <> constexpr Type TYPE<unsigned short> = Type::Unsigned;
template <> constexpr Type TYPE<unsigned> = Type::Unsigned;
template <> constexpr Type TYPE<unsigned long> = Type::Unsigned;
#ifndef __OPENCL_CPP_VERSION__
template <> constexpr Type TYPE<long long> = Type::Signed;
template <> constexpr Type TYPE<unsigned long long> = Type::Unsigned;
#endif
template <> constexpr Type TYPE<float> = Type::Float;
template <> constexpr Type TYPE<double> = Type::Float;

// The part of a whole number above its low 32 bits.
template <class T> HETMR_INLINE i64 high_half(T value) {
  return TYPE<T> == Type::Signed ? i64(value) >> 32 : i64(u64(value) >> 32);
}

// A histogram. Only the lowest digit of each bin is busy, so only that is in shared memory.
template <i64 BINS> struct Counts {
  struct {
    bool is_reduced;
    u32 *lowest, *higher;
    Board *board;
    u32 field;
    u64 item;
  } hetmr_target;

  template <class Bin, class Amount = int> HETMR_INLINE void add(Bin bin, Amount amount = 1) {
    static_assert(TYPE<Amount> < Type::Float,
                  "~add~ counts in whole numbers; sum weights in an array");
    auto &to = hetmr_target;
    if (!to.is_reduced) return;
    if (!(bin >= Bin(0) && bin < BINS)) return fail(to.board, to.field, to.item);
    u32 *higher = to.higher + u32(bin) * (WHOLE_DIGITS - 1);
    i64 rest = high_half(amount) + add_digit(to.lowest + u32(bin), u32(amount));
    if (rest != 0) deposit(higher, higher + WHOLE_DIGITS - 1, rest);
  }
};

// An input. `Name::text()` is what the source calls it.
template <class T, class Name, u32 SLOT, i64 ROWS, i64 COLUMNS> struct Array {
  HETMR_INLINE static constexpr i64 size() { return ROWS * COLUMNS; }
  HETMR_INLINE static constexpr i64 rows() { return ROWS; }
  HETMR_INLINE static constexpr i64 columns() { return COLUMNS; }
  HETMR_INLINE static const T *data() { return static_cast<const T *>(hetmr_arrays[SLOT]); }

  // Checked, because what lies beyond an array differs between devices.
  HETMR_INLINE T operator[](i64 index) const { return data()[checked(index, size())]; }
  HETMR_INLINE T operator()(i64 row, i64 column) const {
    return data()[checked(row, ROWS) * COLUMNS + checked(column, COLUMNS)];
  }

 private:
  HETMR_INLINE static i64 checked(i64 index, i64 size) {
    if (u64(index) < u64(size)) return index;
    // This returns only on OpenCL devices.
    out_of_range(Name::text(), index, size);
    return 0;
  }
};

// The place in `each` of the item that `map` was called for. If `item` does not tell, each thread
// has noted its point.
#ifdef HETMR_POINT_ITEMS
HETMR_SHARED u32 current_points[BLOCK];
HETMR_INLINE u64 listed_index(u64) { return current_points[thread()]; }
#else
HETMR_INLINE u64 listed_index(u64 item) { return item; }
#endif

// These hide CUDA's own, which a CPU lacks.
template <class A, class B> HETMR_INLINE constexpr auto min(A a, B b) { return b < a ? b : a; }
template <class A, class B> HETMR_INLINE constexpr auto max(A a, B b) { return a < b ? b : a; }

// A field as a flat run of COUNT numbers.
template <class T> struct Form {
  static constexpr Type type = TYPE<T>;
  static constexpr u64 COUNT = 1, RANK = 0;
  HETMR_INLINE static T at(const T &field, u32) { return field; }
  HETMR_INLINE static void describe(u64 *) {}
};

template <class T, size_t LENGTH> struct Form<T[LENGTH]> {
  using Inner = Form<T>;
  static constexpr Type type = Inner::type == Type::Counts ? Type::Other : Inner::type;
  static constexpr u64 COUNT = LENGTH * Inner::COUNT, RANK = 1 + Inner::RANK;

  HETMR_INLINE static auto at(const T (&field)[LENGTH], u32 index) {
    return Inner::at(field[index / Inner::COUNT], index % Inner::COUNT);
  }

  HETMR_INLINE static void describe(u64 *lengths) {
    *lengths = LENGTH;
    Inner::describe(lengths + 1);
  }
};

template <i64 BINS> struct Form<Counts<BINS>> {
  static constexpr Type type = Type::Counts;
  static constexpr u64 COUNT = BINS, RANK = 1;
  HETMR_INLINE static void describe(u64 *lengths) { *lengths = BINS; }
};

#ifndef HETMR_ITEM_BYTES
// Its result is as wide as the item of a `map` that has the right form. Both are only declared.
template <class Out, class Item> HETMR_FN Item item_of(void (*)(Item, Rng &, Out &));
template <class Out> HETMR_FN char item_of(...);
#define HETMR_ITEM_BYTES(map, Out) sizeof(item_of<Out>(&map))
#endif

}  // namespace hetmr
