// Fixed-width unsigned integers, usable at compile time. Slow but plain: for constants, exponents
// and range checks, never for inner loops.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>

#include "support/annotations.hpp"

namespace g16 {

template <int Words>
struct Uint {
  uint64_t word[Words];  // Least significant first.

  static constexpr Uint from_hex(const char* digits) {
    Uint value{};
    for (; *digits; ++digits) {
      for (int i = 0; i < 4; ++i) value = value + value;
      value.word[0] |= *digits <= '9' ? *digits - '0' : *digits - 'a' + 10;
    }
    return value;
  }

  // Little-endian, at any alignment.
  static Uint load(const void* bytes) {
    Uint value;
    std::memcpy(value.word, bytes, sizeof value.word);
    return value;
  }

  G16_HD constexpr bool bit(int i) const { return word[i / 64] >> i % 64 & 1; }
  G16_HD constexpr uint32_t half_word(int i) const { return uint32_t(word[i / 2] >> i % 2 * 32); }

  G16_HD constexpr int bit_length() const {
    int length = 64 * Words;
    while (length > 0 && word[(length - 1) / 64] == 0) length -= 64;
    while (length > 0 && !bit(length - 1)) --length;
    return length;
  }

  // `count` <= 32 bits from `start` up; bits past the end are zero.
  G16_HD constexpr uint32_t bits(int start, int count) const {
    const int i = start / 64, shift = start % 64;
    if (i >= Words) return 0;
    uint64_t value = word[i] >> shift;
    if (shift != 0 && i + 1 < Words) value |= word[i + 1] << (64 - shift);
    return uint32_t(value & ((uint64_t{1} << count) - 1));
  }

  // Divides in place and returns the remainder.
  G16_HD constexpr uint32_t divide(uint32_t divisor) {
    uint64_t rest = 0;
    for (int i = Words - 1; i >= 0; --i) {
      const uint64_t high = rest << 32 | word[i] >> 32;
      const uint64_t low = high % divisor << 32 | uint32_t(word[i]);
      word[i] = high / divisor << 32 | low / divisor;
      rest = low % divisor;
    }
    return uint32_t(rest);
  }

  std::string decimal() const {
    std::string digits;
    Uint rest = *this;
    do {
      digits.insert(digits.begin(), char('0' + rest.divide(10)));
    } while (rest != Uint{});
    return digits;
  }

  friend G16_HD constexpr Uint operator/(Uint a, uint32_t divisor) {
    a.divide(divisor);
    return a;
  }

  friend G16_HD constexpr Uint operator+(Uint a, const Uint& b) {
    bool carry = false;
    for (int i = 0; i < Words; ++i) {
      const uint64_t sum = a.word[i] + b.word[i] + carry;
      carry = carry ? sum <= a.word[i] : sum < a.word[i];
      a.word[i] = sum;
    }
    return a;
  }

  friend G16_HD constexpr Uint operator-(Uint a, const Uint& b) {
    bool borrow = false;
    for (int i = 0; i < Words; ++i) {
      const uint64_t difference = a.word[i] - b.word[i] - borrow;
      borrow = borrow ? a.word[i] <= b.word[i] : a.word[i] < b.word[i];
      a.word[i] = difference;
    }
    return a;
  }

  friend G16_HD constexpr bool operator<(const Uint& a, const Uint& b) {
    for (int i = Words - 1; i >= 0; --i) {
      if (a.word[i] != b.word[i]) return a.word[i] < b.word[i];
    }
    return false;
  }

  friend G16_HD constexpr bool operator==(const Uint& a, const Uint& b) {
    uint64_t difference = 0;
    for (int i = 0; i < Words; ++i) difference |= a.word[i] ^ b.word[i];
    return difference == 0;
  }

  friend G16_HD constexpr bool operator!=(const Uint& a, const Uint& b) { return !(a == b); }
};

// A plain element of either curve's scalar field.
using Scalar = Uint<4>;

}  // namespace g16
