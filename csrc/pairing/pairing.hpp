// The optimal ate pairing, as final_exponentiation(miller_loop(P, Q)).
//
// The result is a fixed power of the reduced pairing, coprime to r, and the one that snarkjs
// stores: 2x(6x^2 + 3x + 1) on BN254 and 3 on BLS12-381.
#pragma once

#include <type_traits>

#include "pairing/tower.hpp"

namespace g16 {

// Walks T through multiples of Q in homogeneous coordinates, multiplying each line, evaluated at
// P, into `value`. Lines are scaled freely within Fp4, which the final exponentiation erases.
template <class C>
class MillerWalk {
  using Fq2 = typename C::Fq2;

 public:
  MillerWalk(const AffineOf<G1<C>>& p, const AffineOf<G2<C>>& q) : p_(p), x_(q.x), y_(q.y) {}

  // The slope is 3X^2 / 2YZ.
  void double_point() {
    const auto tripled = [](const Fq2& a) { return a.doubled() + a; };
    const Fq2 yy = y_.squared(), two_yz = (y_ * z_).doubled();
    const Fq2 e = tripled(G2<C>::b() * z_.squared()), f = tripled(e);
    value = value.squared();
    multiply_line(two_yz, -tripled(x_.squared()), yy - e);
    x_ = (x_ * y_).doubled() * (yy - f);
    y_ = (yy + f).squared() - tripled(e.doubled().squared());
    z_ = (yy * two_yz).doubled().doubled();
  }

  // The slope is rise / run.
  void add_point(const AffineOf<G2<C>>& q) {
    const Fq2 rise = y_ - q.y * z_, run = x_ - q.x * z_;
    multiply_line(run, -rise, rise * q.x - run * q.y);
    const Fq2 run2 = run.squared(), run3 = run * run2, g = x_ * run2;
    const Fq2 h = run3 + z_ * rise.squared() - g.doubled();
    x_ = run * h;
    y_ = rise * (g - h) - y_ * run3;
    z_ = z_ * run3;
  }

  Fp12<C> value = Fp12<C>::one();

 private:
  // The line on the twist is on_y * y + on_x * x + constant.
  void multiply_line(const Fq2& on_y, const Fq2& on_x, const Fq2& constant) {
    const Fq2 y = on_y * p_.y, x = on_x * p_.x;
    const Fp6<C> both = value.c0 + value.c1;
    if constexpr (C::kTwistDivides) {  // y + x w + constant w^3
      value = Fp12<C>::from_products(value.c0 * y, value.c1.times_linear(x, constant),
                                     both.times_linear(x + y, constant));
    } else {  // constant + x w^2 + y w^3
      value = Fp12<C>::from_products(value.c0.times_linear(constant, x), (value.c1 * y).times_v(),
                                     both.times_linear(constant, x + y));
    }
  }

  AffineOf<G1<C>> p_;
  Fq2 x_, y_, z_ = Fq2::one();
};

// Both points must be in their subgroups.
template <class C>
Fp12<C> miller_loop(const AffineOf<G1<C>>& p, const AffineOf<G2<C>>& q) {
  if (is_infinity(p) || is_infinity(q)) return Fp12<C>::one();
  constexpr bool kBn = std::is_same_v<C, Bn254>;
  constexpr Uint<2> x{{C::kSeed}};
  constexpr Uint<2> length = kBn ? x + x + x + x + x + x + Uint<2>{{2}} : x;

  // Bit i of 3n less bit i of n is digit i - 1 of n's non-adjacent form.
  constexpr Uint<2> tripled = length + length + length;
  MillerWalk<C> walk(p, q);
  for (int i = tripled.bit_length() - 2; i > 0; --i) {
    walk.double_point();
    if (tripled.bit(i) != length.bit(i)) walk.add_point(tripled.bit(i) ? q : -q);
  }
  if constexpr (kBn) {
    walk.add_point(psi<C>(q));
    walk.add_point(-psi<C>(psi<C>(q)));
    return walk.value;
  } else {
    return walk.value.conjugate();  // x is negative.
  }
}

// f^x, in the cyclotomic subgroup.
template <class C>
Fp12<C> power_of_seed(const Fp12<C>& f) {
  constexpr Uint<1> exponent{{C::kSeed}};
  Fp12<C> result = f;
  for (int i = exponent.bit_length() - 2; i >= 0; --i) {
    result = result.cyclotomic_squared();
    if (exponent.bit(i)) result = result * f;
  }
  return std::is_same_v<C, Bn254> ? result : result.conjugate();
}

template <class C>
Fp12<C> final_exponentiation(const Fp12<C>& value) {
  const Fp12<C> unitary = value.conjugate() * value.inverse();  // ^(p^6 - 1)
  const Fp12<C> f = unitary.frobenius().frobenius() * unitary;  // ^(p^2 + 1)
  if constexpr (std::is_same_v<C, Bn254>) {
    // Fuentes-Castaneda, Knapp and Rodriguez-Henriquez: with a = 12x^3 + 6x^2 + 6x and
    // b = a - 2x, the exponent is (a + 6x^2 + 1) + b p + a p^2 + (b - 1) p^3.
    const Fp12<C> f_2x = power_of_seed(f).cyclotomic_squared();
    const Fp12<C> f_6x = f_2x.cyclotomic_squared() * f_2x;
    const Fp12<C> f_6xx = power_of_seed(f_6x);
    const Fp12<C> a = power_of_seed(f_6xx.cyclotomic_squared()) * f_6xx * f_6x;
    const Fp12<C> b = a * f_2x.conjugate();
    return a * f_6xx * f * (b * (a * (b * f.conjugate()).frobenius()).frobenius()).frobenius();
  } else {
    // Hayashida, Hayasaka and Teruya: (x - 1)^2 (x + p) (x^2 + p^2 - 1) + 3.
    const Fp12<C> a = power_of_seed(f) * f.conjugate();
    const Fp12<C> b = power_of_seed(a) * a.conjugate();
    const Fp12<C> c = power_of_seed(b) * b.frobenius();
    return power_of_seed(power_of_seed(c)) * c.frobenius().frobenius() * c.conjugate() *
           f.cyclotomic_squared() * f;
  }
}

}  // namespace g16
