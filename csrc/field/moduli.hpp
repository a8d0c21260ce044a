// The four primes, and the Montgomery constants that follow from each.
#pragma once

#include "field/uint.hpp"

namespace g16 {

struct Bn254Fq {
  static constexpr auto kModulus =
      Uint<4>::from_hex("30644e72e131a029b85045b68181585d97816a916871ca8d3c208c16d87cfd47");
};

struct Bn254Fr {
  static constexpr auto kModulus =
      Uint<4>::from_hex("30644e72e131a029b85045b68181585d2833e84879b9709143e1f593f0000001");
};

struct Bls12381Fq {
  static constexpr auto kModulus = Uint<6>::from_hex(
      "1a0111ea397fe69a4b1ba7b6434bacd764774b84f38512bf"
      "6730d2a0f6b0f6241eabfffeb153ffffb9feffffffffaaab");
};

struct Bls12381Fr {
  static constexpr auto kModulus =
      Uint<4>::from_hex("73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001");
};

template <int Words>
G16_HD constexpr Uint<Words> times_power_of_two_mod(Uint<Words> value, int exponent,
                                                    const Uint<Words>& modulus) {
  for (int i = 0; i < exponent; ++i) {
    value = value + value;
    if (!(value < modulus)) value = value - modulus;
  }
  return value;
}

// Newton's iteration: each step doubles the bits that are right.
constexpr uint64_t negated_inverse_mod_2_64(uint64_t odd) {
  uint64_t inverse = 1;
  for (int i = 0; i < 6; ++i) inverse *= 2 - odd * inverse;
  return 0 - inverse;
}

// With R = 2^(64 * kWords), x is stored as x * R mod p.
template <class Prime>
struct Montgomery {
  static constexpr auto kModulus = Prime::kModulus;
  static constexpr int kWords = sizeof(kModulus) / 8;
  static constexpr auto kR = times_power_of_two_mod<kWords>({{1}}, 64 * kWords, kModulus);
  static constexpr auto kRSquared = times_power_of_two_mod<kWords>({{1}}, 128 * kWords, kModulus);
  static constexpr uint64_t kNegatedInverse = negated_inverse_mod_2_64(kModulus.word[0]);

  // The products that may share one reduction: k of them need (k + 1) * p < R.
  static constexpr int kMaxProducts = int(~uint64_t{0} / (kModulus.word[kWords - 1] + 1)) - 1;
  static_assert(kMaxProducts >= 1, "sums must not overflow the top limb");
};

}  // namespace g16
