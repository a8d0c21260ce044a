// The tower under the pairing: Fp6 = Fp2[v] / (v^3 - xi) and Fp12 = Fp6[w] / (w^2 - v).
#pragma once

#include <array>

#include "curve/curves.hpp"

namespace g16 {

template <class C>
typename C::Fq2 times_xi(const typename C::Fq2& a) {
  static_assert(C::kXi == 1 || C::kXi == 9);
  const auto scaled = C::kXi == 1 ? a : a.doubled().doubled().doubled() + a;
  return {scaled.c0 - a.c1, scaled.c1 + a.c0};
}

template <class C>
struct Fp6 {
  using Fq2 = typename C::Fq2;

  Fq2 c0, c1, c2;

  friend bool operator==(const Fp6& a, const Fp6& b) {
    return a.c0 == b.c0 && a.c1 == b.c1 && a.c2 == b.c2;
  }
  friend Fp6 operator+(const Fp6& a, const Fp6& b) {
    return {a.c0 + b.c0, a.c1 + b.c1, a.c2 + b.c2};
  }
  friend Fp6 operator-(const Fp6& a, const Fp6& b) {
    return {a.c0 - b.c0, a.c1 - b.c1, a.c2 - b.c2};
  }
  friend Fp6 operator*(const Fp6& a, const Fq2& k) { return {a.c0 * k, a.c1 * k, a.c2 * k}; }

  // Karatsuba: six products.
  friend Fp6 operator*(const Fp6& a, const Fp6& b) {
    const Fq2 t0 = a.c0 * b.c0, t1 = a.c1 * b.c1, t2 = a.c2 * b.c2;
    return {t0 + times_xi<C>((a.c1 + a.c2) * (b.c1 + b.c2) - t1 - t2),
            (a.c0 + a.c1) * (b.c0 + b.c1) - t0 - t1 + times_xi<C>(t2),
            (a.c0 + a.c2) * (b.c0 + b.c2) - t0 - t2 + t1};
  }

  // Times b0 + b1 * v: five products.
  Fp6 times_linear(const Fq2& b0, const Fq2& b1) const {
    const Fq2 t0 = c0 * b0, t1 = c1 * b1;
    return {t0 + times_xi<C>(c2 * b1), (c0 + c1) * (b0 + b1) - t0 - t1, c2 * b0 + t1};
  }

  Fp6 times_v() const { return {times_xi<C>(c2), c0, c1}; }

  // The adjugate over the norm.
  Fp6 inverse() const {
    const Fp6 adjugate{c0.squared() - times_xi<C>(c1 * c2), times_xi<C>(c2.squared()) - c0 * c1,
                       c1.squared() - c0 * c2};
    const Fq2 norm = c0 * adjugate.c0 + times_xi<C>(c2 * adjugate.c1 + c1 * adjugate.c2);
    return adjugate * norm.inverse();
  }
};

template <class C>
struct Fp12 {
  using Fq2 = typename C::Fq2;

  Fp6<C> c0, c1;

  static Fp12 one() { return {{Fq2::one(), {}, {}}, {}}; }

  friend bool operator==(const Fp12& a, const Fp12& b) { return a.c0 == b.c0 && a.c1 == b.c1; }

  // A product from Karatsuba's three: c0 * b0, c1 * b1 and (c0 + c1) * (b0 + b1).
  static Fp12 from_products(const Fp6<C>& low, const Fp6<C>& high, const Fp6<C>& both) {
    return {low + high.times_v(), both - low - high};
  }

  friend Fp12 operator*(const Fp12& a, const Fp12& b) {
    return from_products(a.c0 * b.c0, a.c1 * b.c1, (a.c0 + a.c1) * (b.c0 + b.c1));
  }

  Fp12 squared() const {
    const Fp6<C> product = c0 * c1;
    return {(c0 + c1) * (c0 + c1.times_v()) - product - product.times_v(), product + product};
  }

  // The p^6-th power; in the cyclotomic subgroup, the inverse.
  Fp12 conjugate() const { return {c0, Fp6<C>{} - c1}; }

  Fp12 inverse() const {
    const Fp6<C> inverse_norm = (c0 * c0 - (c1 * c1).times_v()).inverse();
    return {c0 * inverse_norm, Fp6<C>{} - c1 * inverse_norm};
  }

  // The p-th power.
  Fp12 frobenius() const {
    const auto map = [](const Fq2& a, int k) { return a.conjugate() * frobenius_factors<C>()[k]; };
    return {{map(c0.c0, 0), map(c0.c1, 2), map(c0.c2, 4)},
            {map(c1.c0, 1), map(c1.c1, 3), map(c1.c2, 5)}};
  }

  // Granger and Scott's squaring, right only in the cyclotomic subgroup. With s = w^3, an element
  // A + B w + C w^2 over Fp2[s] squares to (3A^2 - 2A') + (3sC^2 + 2B') w + (3B^2 - 2C') w^2,
  // where ' takes s to -s.
  Fp12 cyclotomic_squared() const {
    const auto square = [](const Fq2& a, const Fq2& b) {
      const Fq2 aa = a.squared(), bb = b.squared();
      return std::array<Fq2, 2>{aa + times_xi<C>(bb), (a + b).squared() - aa - bb};
    };
    const auto minus = [](const Fq2& t, const Fq2& z) { return (t - z).doubled() + t; };
    const auto plus = [](const Fq2& t, const Fq2& z) { return (t + z).doubled() + t; };
    const auto a = square(c0.c0, c1.c1), b = square(c1.c0, c0.c2), c = square(c0.c1, c1.c2);
    return {{minus(a[0], c0.c0), minus(b[0], c0.c1), minus(c[0], c0.c2)},
            {plus(times_xi<C>(c[1]), c1.c0), plus(a[1], c1.c1), plus(b[1], c1.c2)}};
  }
};

}  // namespace g16
