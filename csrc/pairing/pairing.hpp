// The optimal ate pairing, as final_exponentiation(miller_loop(P, Q)).
//
// The result is a fixed power of the reduced pairing, coprime to r, and the one that snarkjs
// stores: 2x(6x^2 + 3x + 1) on BN254 and 3 on BLS12-381.
#pragma once

#include <type_traits>
#include <vector>

#include "pairing/tower.hpp"

namespace g16 {

// The lines that a Miller loop meets as it walks T through multiples of Q, in homogeneous
// coordinates. They depend on Q alone, so a key's own points need the walk only once. Lines are
// scaled freely within Fp4, which the final exponentiation erases.
template <class C>
class MillerLines {
  using Fq2 = typename C::Fq2;
  static constexpr bool kBn = std::is_same_v<C, Bn254>;

 public:
  MillerLines() = default;

  // Q must be in its subgroup.
  explicit MillerLines(const AffineOf<G2<C>>& q) : x_(q.x), y_(q.y) {
    if (is_infinity(q)) return;
    constexpr Uint<2> x{{C::kSeed}};
    constexpr Uint<2> length = kBn ? x + x + x + x + x + x + Uint<2>{{2}} : x;

    // Bit i of 3n less bit i of n is digit i - 1 of n's non-adjacent form.
    constexpr Uint<2> tripled = length + length + length;
    for (int i = tripled.bit_length() - 2; i > 0; --i) {
      double_point();
      if (tripled.bit(i) != length.bit(i)) add_point(tripled.bit(i) ? q : -q);
    }
    if constexpr (kBn) {
      add_point(psi<C>(q));
      add_point(-psi<C>(psi<C>(q)));
    }
  }

  // The Miller loop. P must be in its subgroup.
  Fp12<C> at(const AffineOf<G1<C>>& p) const {
    Fp12<C> value = Fp12<C>::one();
    if (is_infinity(p)) return value;
    for (const Line& line : lines_) {
      if (line.is_tangent) value = value.squared();
      value = times_line(value, line.on_y * p.y, line.on_x * p.x, line.constant);
    }
    return kBn ? value : value.conjugate();  // BLS12-381's x is negative.
  }

 private:
  // On the twist: on_y * y + on_x * x + constant.
  struct Line {
    Fq2 on_y, on_x, constant;
    bool is_tangent;
  };

  // The slope is 3X^2 / 2YZ.
  void double_point() {
    const auto tripled = [](const Fq2& a) { return a.doubled() + a; };
    const Fq2 yy = y_.squared(), two_yz = (y_ * z_).doubled();
    const Fq2 e = tripled(G2<C>::b() * z_.squared()), f = tripled(e);
    lines_.push_back({two_yz, -tripled(x_.squared()), yy - e, true});
    x_ = (x_ * y_).doubled() * (yy - f);
    y_ = (yy + f).squared() - tripled(e.doubled().squared());
    z_ = (yy * two_yz).doubled().doubled();
  }

  // The slope is rise / run.
  void add_point(const AffineOf<G2<C>>& q) {
    const Fq2 rise = y_ - q.y * z_, run = x_ - q.x * z_;
    lines_.push_back({run, -rise, rise * q.x - run * q.y, false});
    const Fq2 run2 = run.squared(), run3 = run * run2, g = x_ * run2;
    const Fq2 h = run3 + z_ * rise.squared() - g.doubled();
    x_ = run * h;
    y_ = rise * (g - h) - y_ * run3;
    z_ = z_ * run3;
  }

  static Fp12<C> times_line(const Fp12<C>& value, const Fq2& y, const Fq2& x, const Fq2& constant) {
    const Fp6<C> both = value.c0 + value.c1;
    if constexpr (C::kTwistDivides) {  // y + x w + constant w^3
      return Fp12<C>::from_products(value.c0 * y, value.c1.times_linear(x, constant),
                                    both.times_linear(x + y, constant));
    } else {  // constant + x w^2 + y w^3
      return Fp12<C>::from_products(value.c0.times_linear(constant, x), (value.c1 * y).times_v(),
                                    both.times_linear(constant, x + y));
    }
  }

  std::vector<Line> lines_;
  Fq2 x_, y_, z_ = Fq2::one();
};

template <class C>
Fp12<C> miller_loop(const AffineOf<G1<C>>& p, const AffineOf<G2<C>>& q) {
  return MillerLines<C>(q).at(p);
}

// f^x, in the cyclotomic subgroup, where an inverse is free. BN254's x has many bits set, so it is
// cut into signed odd digits up to 7.
template <class C>
Fp12<C> power_of_seed(const Fp12<C>& f) {
  constexpr bool kBn = std::is_same_v<C, Bn254>;
  constexpr int kRadix = kBn ? 16 : 4;
  std::vector<int> digits;
  for (uint64_t rest = C::kSeed; rest != 0; rest = (rest - digits.back()) / 2) {
    const int low = rest % kRadix;
    digits.push_back(low % 2 == 0 ? 0 : low < kRadix / 2 ? low : low - kRadix);
  }

  Fp12<C> odd_powers[kRadix / 4] = {f};
  const Fp12<C> square = f.cyclotomic_squared();
  for (int i = 1; i < kRadix / 4; ++i) odd_powers[i] = odd_powers[i - 1] * square;

  Fp12<C> result = odd_powers[digits.back() / 2];
  for (size_t i = digits.size() - 1; i-- > 0;) {
    result = result.cyclotomic_squared();
    if (digits[i] > 0) result = result * odd_powers[digits[i] / 2];
    if (digits[i] < 0) result = result * odd_powers[-digits[i] / 2].conjugate();
  }
  return kBn ? result : result.conjugate();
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
