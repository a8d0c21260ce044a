// A prime field in Montgomery form, for host and device. The two sides cut the same bytes into
// limbs of their own width, so elements cross between them as they are.
#pragma once

#include <cstring>

#include "field/inverse.hpp"
#include "field/moduli.hpp"

#ifdef __CUDA_ARCH__
#include "field/limbs_device.cuh"
#else
#include "field/limbs_host.hpp"
#endif

namespace g16 {

#ifdef __CUDA_ARCH__
namespace limbs = device_limbs;
#else
namespace limbs = host_limbs;
#endif

// Variable time. 0^0 is 1.
template <class F, int Words>
F power(const F& base, const Uint<Words>& exponent) {
  F result = F::one();
  for (int i = exponent.bit_length() - 1; i >= 0; --i) {
    result = result.squared();
    if (exponent.bit(i)) result = result * base;
  }
  return result;
}

template <class F>
F power(const F& base, uint64_t exponent) {
  return power(base, Uint<1>{{exponent}});
}

// How a thread multiplies on its own.
struct OwnProducts {
  template <class M, int K>
  static G16_HD void sum_of_products(limbs::Limb* result, const limbs::Limb* const* a,
                                     const limbs::Limb* const* b) {
    limbs::sum_of_products<M, K>(result, a, b);
  }

  template <class M>
  static G16_HD void square(limbs::Limb* result, const limbs::Limb* a) {
    limbs::square<M>(result, a);
  }
};

template <class Prime, class Products = OwnProducts>
struct alignas(16) Fp {
  using Constants = Montgomery<Prime>;
  using Integer = Uint<Constants::kWords>;
  using Base = Fp;
  static constexpr Integer kModulus = Prime::kModulus;
  static constexpr int kBits = kModulus.bit_length();
  static constexpr int kLimbs = sizeof(Integer) / sizeof(limbs::Limb);

  limbs::Limb limb[kLimbs];

  // The element stored as `value`, which stands for value / R.
  static G16_HD Fp from_raw(const Integer& value) {
    Fp result;
    G16_UNROLL
    for (int i = 0; i < kLimbs; ++i) {
      result.limb[i] = sizeof limb[0] == 8 ? value.word[i % Constants::kWords] : value.half_word(i);
    }
    return result;
  }

  template <class OtherProducts>
  static G16_HD Fp from(const Fp<Prime, OtherProducts>& other) {
    Fp result;
    G16_UNROLL
    for (int i = 0; i < kLimbs; ++i) result.limb[i] = other.limb[i];
    return result;
  }

  static G16_HD Fp zero() { return Fp{}; }

  static G16_HD Fp one() {
    constexpr Integer r = Constants::kR;
    return from_raw(r);
  }

  static Fp from_plain(const Integer& value) { return from_raw(value).times_r(); }
  static Fp from_small(uint64_t value) { return from_plain({{value}}); }
  static Fp from_hex(const char* digits) { return from_plain(Integer::from_hex(digits)); }
  static Fp load(const void* bytes) { return from_raw(Integer::load(bytes)); }

  G16_HD Integer raw() const {
    Integer value;
    memcpy(&value, limb, sizeof value);
    return value;
  }

  Integer plain() const { return over_r().raw(); }

  // Into and out of Montgomery form.
  G16_HD Fp times_r() const {
    constexpr Integer r_squared = Constants::kRSquared;
    return from_raw(r_squared) * *this;
  }
  G16_HD Fp over_r() const { return from_raw({{1}}) * *this; }

  // Whether the limbs are below the modulus, as all arithmetic assumes.
  G16_HD bool is_reduced() const {
    constexpr Integer modulus = kModulus;
    const Fp bound = from_raw(modulus);
    bool below = false;
    G16_UNROLL
    for (int i = 0; i < kLimbs; ++i) {
      below = limb[i] < bound.limb[i] || (limb[i] == bound.limb[i] && below);
    }
    return below;
  }

  G16_HD bool is_zero() const { return *this == zero(); }

  friend G16_HD bool operator==(const Fp& a, const Fp& b) {
    limbs::Limb difference = 0;
    G16_UNROLL
    for (int i = 0; i < kLimbs; ++i) difference |= a.limb[i] ^ b.limb[i];
    return difference == 0;
  }
  friend G16_HD bool operator!=(const Fp& a, const Fp& b) { return !(a == b); }

  friend G16_HD Fp operator+(const Fp& a, const Fp& b) {
    Fp sum;
    limbs::add<Constants>(sum.limb, a.limb, b.limb);
    return sum;
  }

  friend G16_HD Fp operator-(const Fp& a, const Fp& b) {
    Fp difference;
    limbs::subtract<Constants>(difference.limb, a.limb, b.limb);
    return difference;
  }

  G16_HD Fp operator-() const { return zero() - *this; }
  G16_HD Fp doubled() const { return *this + *this; }

  // The dot product of K pairs, for one reduction.
  template <int K>
  static G16_HD Fp dot(const limbs::Limb* const (&a)[K], const limbs::Limb* const (&b)[K]) {
    static_assert(K <= Constants::kMaxProducts);
    Fp sum;
    Products::template sum_of_products<Constants, K>(sum.limb, a, b);
    return sum;
  }

  friend G16_HD Fp operator*(const Fp& a, const Fp& b) { return dot<1>({a.limb}, {b.limb}); }

  // a * b - c * d.
  static G16_HD Fp cross(const Fp& a, const Fp& b, const Fp& c, const Fp& d) {
    const Fp minus_c = -c;
    return dot<2>({a.limb, minus_c.limb}, {b.limb, d.limb});
  }

  G16_HD Fp squared() const {
    Fp square;
    Products::template square<Constants>(square.limb, limb);
    return square;
  }

  // Zero gives zero.
  G16_HD Fp inverse() const { return from_raw(division_steps::inverse<Constants>(raw())); }
};

}  // namespace g16
