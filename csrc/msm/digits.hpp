// Signed digits, as both backends cut them.
//
// A scalar above r / 2 is first negated along with its point, which frees the top bit and makes
// -1 as cheap as 1. Booth's recoding then gives each window a digit in [-2^(w-1), 2^(w-1)] from
// its own w bits and the one below, so no carry runs between windows.
#pragma once

#include <cstdint>

#include "support/annotations.hpp"

namespace g16 {

// The low bit of `bits` is the one below the window; those above the window are ignored.
G16_HD int32_t signed_digit(uint32_t bits, int width) {
  const int32_t extended = int32_t(bits << (31 - width)) >> (31 - width);
  return (extended + 1) >> 1;
}

// How many scalars have each bit length, after that negation.
struct BitLengths {
  uint32_t count[256];

  // The most that can have a digit in a window that starts at this bit.
  uint64_t reaching(int start) const {
    uint64_t total = 0;
    for (int length = start < 1 ? 1 : start; length < 256; ++length) total += count[length];
    return total;
  }

  // A witness with this share of full-size scalars, and the rest half zeros and half ones.
  static BitLengths expected(uint64_t scalars, int field_bits, double dense_share = 1) {
    BitLengths lengths{};
    lengths.count[field_bits - 1] = uint32_t(scalars * dense_share);
    lengths.count[1] = uint32_t(scalars - lengths.count[field_bits - 1]) / 2;
    lengths.count[0] = uint32_t(scalars - lengths.reaching(0));
    return lengths;
  }
};

}  // namespace g16
