// Modular inversion by Bernstein and Yang's division steps (2019), for host and device. It costs
// about 30 products, against some 500 by Fermat. Variable time.
//
// With f = p and g = x, each step keeps d * x = f * scale and e * x = g * scale (mod p) while it
// shrinks g. When g is 0, f is 1 or -1, and d is scale / x up to that sign. Thirty steps depend on
// the low limbs alone, so they are gathered in a matrix and applied at once.
#pragma once

#include "field/moduli.hpp"

namespace g16::division_steps {

constexpr int kStep = 30;
constexpr int32_t kMask = (1 << kStep) - 1;

// Limbs of 30 bits; the top one is signed and holds the rest.
template <int Words>
struct Signed {
  static constexpr int kLimbs = 64 * Words / kStep + 1;

  int32_t limb[kLimbs];

  static G16_HD constexpr Signed from(const Uint<Words>& value) {
    Signed result{};
    G16_UNROLL
    for (int i = 0; i < kLimbs; ++i) result.limb[i] = value.bits(kStep * i, kStep);
    return result;
  }

  // For a value that fits.
  G16_HD Uint<Words> to_uint() const {
    Uint<Words> value{};
    G16_UNROLL
    for (int i = 0; i < kLimbs; ++i) {
      const int word = kStep * i / 64, shift = kStep * i % 64;
      value.word[word] |= uint64_t(limb[i]) << shift;
      if (shift > 64 - kStep && word + 1 < Words)
        value.word[word + 1] |= uint64_t(limb[i]) >> (64 - shift);
    }
    return value;
  }

  G16_HD bool is_negative() const { return limb[kLimbs - 1] < 0; }

  G16_HD bool is_zero() const {
    int32_t any = 0;
    G16_UNROLL
    for (int i = 0; i < kLimbs; ++i) any |= limb[i];
    return any == 0;
  }

  // this = own_sign * this + other_sign * other, for signs -1, 0 or 1.
  G16_HD void combine(int own_sign, int other_sign, const Signed& other) {
    int32_t carry = 0;
    G16_UNROLL
    for (int i = 0; i < kLimbs; ++i) {
      carry = own_sign * limb[i] + other_sign * other.limb[i] + (carry >> kStep);
      limb[i] = i + 1 < kLimbs ? carry & kMask : carry;
    }
  }
};

// (f, g) becomes (u f + v g, q f + r g) / 2^30.
struct Matrix {
  int32_t u, v, q, r;
};

// `delta` is twice the paper's, which starts at 1/2.
G16_HD Matrix take_steps(int32_t& delta, uint32_t f, uint32_t g) {
  uint32_t u = 1, v = 0, q = 0, r = 1;
  G16_NO_UNROLL
  for (int i = 0; i < kStep; ++i) {
    const bool odd = g & 1, swap = odd && delta > 0;
    const uint32_t sign = swap ? ~0u : odd;
    const uint32_t next_g = g + sign * f, next_q = q + sign * u, next_r = r + sign * v;
    f = swap ? g : f;
    u = 2 * (swap ? q : u);
    v = 2 * (swap ? r : v);
    delta = 2 + (swap ? -delta : delta);
    g = next_g >> 1, q = next_q, r = next_r;
  }
  return {int32_t(u), int32_t(v), int32_t(q), int32_t(r)};
}

// With kModular, adds the least multiples of p that make the division exact. That is under p / 2
// a round, so the values stay far within their limbs.
template <class M, bool kModular>
G16_HD void apply(const Matrix& t, Signed<M::kWords>& a, Signed<M::kWords>& b) {
  constexpr auto modulus = Signed<M::kWords>::from(M::kModulus);
  const auto multiple = [&](uint32_t on_a, uint32_t on_b) {
    return kModular ? int32_t((on_a * a.limb[0] + on_b * b.limb[0]) *
                              uint32_t(4 * M::kNegatedInverse)) >>
                          2
                    : 0;
  };
  const int32_t for_a = multiple(t.u, t.v), for_b = multiple(t.q, t.r);
  int64_t sum_a = 0, sum_b = 0;
  G16_UNROLL
  for (int i = 0; i < modulus.kLimbs; ++i) {
    sum_a += int64_t{t.u} * a.limb[i] + int64_t{t.v} * b.limb[i] + int64_t{for_a} * modulus.limb[i];
    sum_b += int64_t{t.q} * a.limb[i] + int64_t{t.r} * b.limb[i] + int64_t{for_b} * modulus.limb[i];
    if (i > 0) a.limb[i - 1] = int32_t(sum_a) & kMask, b.limb[i - 1] = int32_t(sum_b) & kMask;
    sum_a >>= kStep, sum_b >>= kStep;
  }
  a.limb[modulus.kLimbs - 1] = int32_t(sum_a);
  b.limb[modulus.kLimbs - 1] = int32_t(sum_b);
}

// R^2 / x, which is the inverse in Montgomery form. Zero gives zero.
template <class M>
G16_HD Uint<M::kWords> inverse(const Uint<M::kWords>& x) {
  using Number = Signed<M::kWords>;
  constexpr Number modulus = Number::from(M::kModulus), scale = Number::from(M::kRSquared);
  Number f = modulus, g = Number::from(x), d{}, e = scale;
  for (int32_t delta = 1; !g.is_zero();) {
    const Matrix t = take_steps(delta, f.limb[0], g.limb[0]);
    apply<M, false>(t, f, g);
    apply<M, true>(t, d, e);
  }
  d.combine(f.is_negative() ? -1 : 1, 0, modulus);
  while (!d.is_negative()) d.combine(1, -1, modulus);
  while (d.is_negative()) d.combine(1, 1, modulus);
  return d.to_uint();
}

}  // namespace g16::division_steps
