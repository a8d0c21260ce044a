// A power-of-two evaluation domain, and the tables that both backends' transforms use.
//
// There are two transforms, and neither permutes:
//
//   interpolate  values in natural order -> N times the coefficients, in bit-reversed order
//   evaluate     coefficients in bit-reversed order -> values in natural order
//
// Stage s cuts the array into 2^s blocks, and every butterfly of block k takes twiddle k, whatever
// the stage: root^reverse(k). One table of N / 2 thus serves all stages and both directions.
#pragma once

#include <cstdint>
#include <vector>

#include "field/fp.hpp"

namespace g16 {

G16_HD uint32_t reverse_bits(uint32_t value, int bits) {
#ifdef __CUDA_ARCH__
  value = __brev(value);
#else
  value = (value & 0x55555555) << 1 | (value >> 1 & 0x55555555);
  value = (value & 0x33333333) << 2 | (value >> 2 & 0x33333333);
  value = __builtin_bswap32((value & 0x0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f));
#endif
  return bits == 0 ? 0 : value >> (32 - bits);
}

inline size_t twiddle_count(int log_size) {
  return log_size == 0 ? 1 : size_t{1} << (log_size - 1);
}

// For k > 0, the inverse of twiddle k is minus twiddle mirror(k). Twiddle 0 is 1.
G16_HD uint32_t mirror(uint32_t k) {
#ifdef __CUDA_ARCH__
  return k ^ (0x7fffffffu >> __clz(k));
#else
  return k ^ (0x7fffffffu >> __builtin_clz(k));
#endif
}

// Interpolation splits: (u, v) -> (u + v / w, u - v / w), where `times` multiplies by -1 / w.
// Evaluation joins:     (u, v) -> (u + v, (u - v) * w), where `times` multiplies by w.
template <bool kSplit, class Fr, class Times>
G16_HD void butterfly(Fr& u, Fr& v, const Times& times) {
  if constexpr (kSplit) {
    const Fr t = times(v);
    v = u + t;
    u = u - t;
  } else {
    const Fr difference = u - v;
    u = u + v;
    v = times(difference);
  }
}

// factor * base^reverse(i), as the product of an entry from each of two short tables.
template <class Fr>
struct PowersView {
  const Fr* low;
  const Fr* high;
  int low_bits;

  G16_HD const Fr& low_part(uint32_t i) const { return low[i & ((1u << low_bits) - 1)]; }
  G16_HD const Fr& high_part(uint32_t i) const { return high[i >> low_bits]; }
  G16_HD Fr operator[](uint32_t i) const { return low_part(i) * high_part(i); }
};

template <class Fr>
class ReversedPowers {
 public:
  // For i below 2^bits.
  ReversedPowers(const Fr& base, int bits, const Fr& factor)
      : low_bits_(bits / 2), entries_((1u << low_bits_) + (1u << (bits - low_bits_))) {
    const auto fill = [](Fr* table, int table_bits, Fr value, const Fr& step) {
      for (uint32_t i = 0; i < 1u << table_bits; ++i, value = value * step) {
        table[reverse_bits(i, table_bits)] = value;
      }
    };
    fill(entries_.data(), low_bits_, Fr::one(), power(base, uint64_t{1} << (bits - low_bits_)));
    fill(entries_.data() + (1u << low_bits_), bits - low_bits_, factor, base);
  }

  const std::vector<Fr>& entries() const { return entries_; }

  // Over a copy of entries(), such as one on the device.
  PowersView<Fr> view(const Fr* copy) const { return {copy, copy + (1u << low_bits_), low_bits_}; }
  PowersView<Fr> view() const { return view(entries_.data()); }

 private:
  int low_bits_;
  std::vector<Fr> entries_;
};

// generator^((r - 1) / 2^log_order).
template <class Fr>
Fr root_of_unity(uint32_t generator, int log_order) {
  Scalar exponent = Fr::kModulus - Scalar{{1}};
  for (int i = 0; i < log_order; ++i) exponent = exponent / 2;
  return power(Fr::from_small(generator), exponent);
}

template <class Fr>
struct Domain {
  int log_size;
  Fr root;
  Fr shift = Fr::one();  // Of the coset on which the quotient is evaluated.

  size_t size() const { return size_t{1} << log_size; }
  Fr inverse_size() const { return Fr::from_small(size()).inverse(); }

  // The vanishing polynomial, x^N - 1.
  Fr vanishing_at(const Fr& x) const { return power(x, size()) - Fr::one(); }

  ReversedPowers<Fr> twiddles() const { return {root, log_size ? log_size - 1 : 0, Fr::one()}; }

  // Multiplies interpolate's output so that evaluate gives the values on the coset.
  ReversedPowers<Fr> onto_coset() const { return {shift, log_size, inverse_size()}; }

  // Takes interpolate's output for values on the coset to N times the coefficients.
  ReversedPowers<Fr> off_coset() const { return {shift.inverse(), log_size, Fr::one()}; }
};

}  // namespace g16
