// The complete group law on the host: any two points, infinity included. Variable time.
#pragma once

#include <vector>

#include "curve/formulas.hpp"
#include "field/batch_inverse.hpp"
#include "field/uint.hpp"

namespace g16 {

template <class F>
bool is_infinity(const Affine<F>& p) {
  return p.y.is_zero() && p.x.is_zero();
}

template <class F>
bool is_infinity(const Xyzz<F>& p) {
  return p.zz.is_zero();
}

template <class F>
bool operator==(const Affine<F>& a, const Affine<F>& b) {
  return a.x == b.x && a.y == b.y;
}

template <class F>
Affine<F> operator-(const Affine<F>& p) {
  return {p.x, -p.y};
}

template <class F>
Xyzz<F> to_xyzz(const Affine<F>& p) {
  return is_infinity(p) ? Xyzz<F>{} : Xyzz<F>{p.x, p.y, F::one(), F::one()};
}

template <class F>
const Xyzz<F>& to_xyzz(const Xyzz<F>& p) {
  return p;
}

template <class F>
__attribute__((noinline)) Xyzz<F> doubled(const Xyzz<F>& p) {
  return formulas::doubled(p);
}

// `b` is an Affine or an Xyzz, and must not alias `sum`.
template <class F, template <class> class Point>
__attribute__((noinline)) Xyzz<F>& operator+=(Xyzz<F>& sum, const Point<F>& b) {
  if (is_infinity(b)) return sum;
  if (is_infinity(sum)) return sum = to_xyzz(b);
  formulas::add(sum, b);
  if (sum.zz.is_zero() && sum.x.is_zero()) sum = doubled(to_xyzz(b));
  return sum;
}

template <class F, template <class> class Point>
Xyzz<F> operator+(Xyzz<F> a, const Point<F>& b) {
  return a += b;
}

template <class F>
Xyzz<F> operator*(const Xyzz<F>& p, const Scalar& k) {
  const int length = k.bit_length(), window = length > 64 ? 4 : 1;  // A table must pay.
  Xyzz<F> multiples[16] = {};
  for (int i = 1; i < 1 << window; ++i) multiples[i] = multiples[i - 1] + p;
  Xyzz<F> result{};
  for (int start = length / window * window; start >= 0; start -= window) {
    for (int i = 0; i < window; ++i) result = doubled(result);
    result += multiples[k.bits(start, window)];
  }
  return result;
}

// Given 1 / zzz, or zero for infinity. 1 / zz = (zz / zzz)^2.
template <class F>
Affine<F> to_affine(const Xyzz<F>& p, const F& inverse_zzz) {
  return {p.x * (p.zz * inverse_zzz).squared(), p.y * inverse_zzz};
}

template <class F>
Affine<F> to_affine(const Xyzz<F>& p) {
  return is_infinity(p) ? Affine<F>{} : to_affine(p, p.zzz.inverse());
}

template <class F>
void to_affine(const std::vector<Xyzz<F>>& points, Affine<F>* result) {
  std::vector<F> inverses(points.size()), scratch(points.size());
  for (size_t i = 0; i < points.size(); ++i) inverses[i] = points[i].zzz;
  batch_inverse(inverses.data(), scratch.data(), points.size());
  for (size_t i = 0; i < points.size(); ++i) result[i] = to_affine(points[i], inverses[i]);
}

}  // namespace g16
