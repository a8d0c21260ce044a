// How kernels hold a coordinate: an Fp in one thread, an Fp2 in two neighbouring ones.
//
// Spreading Fp2 gives G2 the register count of G1, so it neither spills nor outgrows the
// instruction cache. The price: products and is_zero() exchange values across the warp, so all 32
// threads must reach them together.
#pragma once

#include "field/fp2.hpp"

namespace g16 {

constexpr unsigned kWholeWarp = 0xffffffff;

// Even threads hold c0 and odd ones c1.
template <class Fq>
struct Fp2Half {
  Fq own;

  static __device__ __forceinline__ bool holds_c1() { return threadIdx.x & 1; }

  static __device__ __forceinline__ Fq choose(bool first, const Fq& a, const Fq& b) {
    Fq chosen;
    G16_UNROLL
    for (int i = 0; i < Fq::kLimbs; ++i) chosen.limb[i] = first ? a.limb[i] : b.limb[i];
    return chosen;
  }

  // `value` as thread `source` of this pair has it.
  static __device__ __forceinline__ Fq from_thread(const Fq& value, int source) {
    Fq fetched;
    G16_UNROLL
    for (int i = 0; i < Fq::kLimbs; ++i) {
      fetched.limb[i] = __shfl_sync(kWholeWarp, value.limb[i], source, 2);
    }
    return fetched;
  }

  static __device__ __forceinline__ Fq from_partner(const Fq& value) {
    return from_thread(value, !holds_c1());
  }

  static __device__ __forceinline__ Fp2Half zero() { return {}; }
  static __device__ __forceinline__ Fp2Half one() { return {choose(holds_c1(), {}, Fq::one())}; }

  __device__ __forceinline__ bool is_zero() const {
    const int mine = own.is_zero();
    return mine & __shfl_xor_sync(kWholeWarp, mine, 1);
  }

  friend __device__ __forceinline__ Fp2Half operator+(const Fp2Half& a, const Fp2Half& b) {
    return {a.own + b.own};
  }
  friend __device__ __forceinline__ Fp2Half operator-(const Fp2Half& a, const Fp2Half& b) {
    return {a.own - b.own};
  }
  __device__ __forceinline__ Fp2Half operator-() const { return {-own}; }
  __device__ __forceinline__ Fp2Half doubled() const { return {own.doubled()}; }

  // This thread's part of u * this. A product is a * b.c0 + (u * a) * b.c1.
  __device__ __forceinline__ Fq times_u() const {
    return from_partner(choose(holds_c1(), -own, own));
  }

  friend __device__ __forceinline__ Fp2Half operator*(const Fp2Half& a, const Fp2Half& b) {
    const Fq ua = a.times_u(), b0 = from_thread(b.own, 0), b1 = from_thread(b.own, 1);
    return {Fq::template dot<2>({a.own.limb, ua.limb}, {b0.limb, b1.limb})};
  }

  static __device__ __forceinline__ Fp2Half cross(const Fp2Half& a, const Fp2Half& b,
                                                  const Fp2Half& c, const Fp2Half& d) {
    const Fp2Half minus_c = -c;
    const Fq ua = a.times_u(), b0 = from_thread(b.own, 0), b1 = from_thread(b.own, 1);
    const Fq uc = minus_c.times_u(), d0 = from_thread(d.own, 0), d1 = from_thread(d.own, 1);
    return {Fq::template dot<4>({a.own.limb, ua.limb, minus_c.own.limb, uc.limb},
                                {b0.limb, b1.limb, d0.limb, d1.limb})};
  }

  // c0 is (c0 + c1) * (c0 - c1), and c1 is (c0 + c0) * c1.
  __device__ __forceinline__ Fp2Half squared() const {
    const Fq other = from_partner(own);
    return {(choose(holds_c1(), other, own) + other) * choose(holds_c1(), own, own - other)};
  }

  __device__ __forceinline__ Fp2Half inverse() const {
    const Fq square = own.squared();
    return {choose(holds_c1(), -own, own) * (square + from_partner(square)).inverse()};
  }
};

template <class F>
struct Lanes {
  using Held = F;
  static constexpr unsigned kCount = 1;

  static __device__ __forceinline__ void meet() {}
  static __device__ __forceinline__ Held load(const F& stored) { return stored; }
  static __device__ __forceinline__ void store(F& stored, const Held& value) { stored = value; }
  static __device__ __forceinline__ const F& part(const Held& value) { return value; }
  static __device__ __forceinline__ bool stored_is_zero(const F& stored) {
    return stored.is_zero();
  }
};

template <class Fq>
struct Lanes<Fp2<Fq>> {
  using Held = Fp2Half<Fq>;
  static constexpr unsigned kCount = 2;

  static __device__ __forceinline__ void meet() { __syncwarp(3u << (threadIdx.x & 30)); }
  static __device__ __forceinline__ Held load(const Fp2<Fq>& stored) {
    return {reinterpret_cast<const Fq*>(&stored)[Held::holds_c1()]};
  }
  static __device__ __forceinline__ void store(Fp2<Fq>& stored, const Held& value) {
    reinterpret_cast<Fq*>(&stored)[Held::holds_c1()] = value.own;
  }
  static __device__ __forceinline__ const Fq& part(const Held& value) { return value.own; }
  static __device__ __forceinline__ bool stored_is_zero(const Fp2<Fq>& stored) {
    return stored.c0.is_zero() && stored.c1.is_zero();
  }
};

}  // namespace g16
