// The symmetry weights, as `../symmetry.rs` defines them.
#pragma once
#include "../../colour/gpu/warp.cuh"

// Moves bit i of a byte to bit 2i.
INLINE u32 spread(u32 byte) {
  u32 nibbles = (byte | byte << 4) & 0x0f0f, pairs = (nibbles | nibbles << 2) & 0x3333;
  return (pairs | pairs << 1) & 0x5555;
}

INLINE u32 precedence(u32 set, u32 lines) {
  u32 low = set & ((1 << (lines + 1) / 2) - 1);
  return spread(low) | spread(reversed(set ^ low, lines)) << 1;
}

// On an odd board, for sets that are each at least their own reversal.
INLINE u32 odd_weight(u32 rows, u32 columns, u32 lines) {
  if (precedence(columns, lines) > precedence(rows, lines)) return 0;
  int halvings = (reversed(rows, lines) == rows) + (reversed(columns, lines) == columns);
  return 8 >> (halvings + (rows == columns));
}

// On an even board, where some image also starts with `a`.
INLINE u32 tied_weight(u32 a, u32 b, u32 c, u32 d, u32 all, bool balanced) {
  auto key = [](u64 a, u64 b, u64 c, u64 d) { return a << 48 | b << 32 | c << 16 | d; };
  u64 own = key(a, b, c, d);
  u32 equal = 0;
  for (int swapped = 0; swapped <= balanced; swapped++) {
    u64 images[] = {key(a, b, c, d), key(b, a, d, c), key(c, d, a, b), key(d, c, b, a)};
    for (u64 image : images) {
      if (image > own) return 0;
      equal += image == own;
    }
    u32 was_b = b;
    a ^= all, b = c ^ all, c = was_b ^ all, d ^= all;
  }
  return 8 / equal;
}

// On an even board, from the precedences of the even rows, the even columns, the reversed odd
// columns and the reversed odd rows.
INLINE u32 even_weight(u32 a, u32 b, u32 c, u32 d, u32 all, bool balanced) {
  u32 rival = max(max(b, d), c);
  if (balanced) rival = max(rival, all ^ min(min(min(a, b), d), c));
  return rival < a ? 8 : rival > a ? 0 : tied_weight(a, b, c, d, all, balanced);
}
