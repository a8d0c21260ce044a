// Fp2 = Fp[u] / (u^2 + 1), on the host. Kernels spread the same bytes over two threads.
#pragma once

#include "field/fp.hpp"

namespace g16 {

template <class Fq>
struct Fp2 {
  using Base = Fq;

  Fq c0, c1;

  static Fp2 zero() { return {}; }
  static Fp2 one() { return {Fq::one(), Fq::zero()}; }

  G16_HD bool is_zero() const { return c0.is_zero() && c1.is_zero(); }
  friend bool operator==(const Fp2& a, const Fp2& b) { return a.c0 == b.c0 && a.c1 == b.c1; }
  friend bool operator!=(const Fp2& a, const Fp2& b) { return !(a == b); }

  friend Fp2 operator+(const Fp2& a, const Fp2& b) { return {a.c0 + b.c0, a.c1 + b.c1}; }
  friend Fp2 operator-(const Fp2& a, const Fp2& b) { return {a.c0 - b.c0, a.c1 - b.c1}; }
  Fp2 operator-() const { return {-c0, -c1}; }
  Fp2 doubled() const { return *this + *this; }
  Fp2 conjugate() const { return {c0, -c1}; }

  // Four products and two reductions: Karatsuba's three of each cost as much, and add more.
  friend Fp2 operator*(const Fp2& a, const Fp2& b) {
    return {Fq::cross(a.c0, b.c0, a.c1, b.c1),
            Fq::template dot<2>({a.c0.limb, a.c1.limb}, {b.c1.limb, b.c0.limb})};
  }

  friend Fp2 operator*(const Fp2& a, const Fq& k) { return {a.c0 * k, a.c1 * k}; }

  static Fp2 cross(const Fp2& a, const Fp2& b, const Fp2& c, const Fp2& d) { return a * b - c * d; }

  Fp2 squared() const { return {(c0 + c1) * (c0 - c1), c0.doubled() * c1}; }
  Fq norm() const { return c0.squared() + c1.squared(); }
  Fp2 inverse() const { return conjugate() * norm().inverse(); }
};

}  // namespace g16
