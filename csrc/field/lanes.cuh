// How kernels hold a field element: an Fp in one thread, an Fp2 in two neighbouring ones.
//
// Spreading Fp2 gives G2 the register count of G1, so it neither spills nor outgrows the
// instruction cache. Products of either kind, and an Fp2's is_zero(), exchange values across the
// warp, so all 32 threads must reach them together.
#pragma once

#include "field/fp2.hpp"
#include "field/warp_products.cuh"

namespace g16 {

// Copies the words of `value`, each through change(word, its number).
template <class T, class Change>
__device__ __forceinline__ T word_by_word(const T& value, const Change& change) {
  uint32_t words[sizeof value / 4];
  memcpy(words, &value, sizeof value);
  G16_UNROLL
  for (unsigned i = 0; i < sizeof value / 4; ++i) words[i] = change(words[i], i);
  T result;
  memcpy(&result, words, sizeof result);
  return result;
}

// With no branch.
template <class T>
__device__ __forceinline__ T choose(bool first, const T& a, const T& b) {
  uint32_t others[sizeof b / 4];
  memcpy(others, &b, sizeof b);
  return word_by_word(a, [&](uint32_t word, unsigned i) { return first ? word : others[i]; });
}

// `value` as thread `source` has it, of the `width` that this one is among.
template <class T>
__device__ __forceinline__ T shuffled(const T& value, unsigned source, unsigned width) {
  return word_by_word(
      value, [&](uint32_t word, unsigned) { return __shfl_sync(kWholeWarp, word, source, width); });
}

// Even threads hold c0 and odd ones c1.
template <class Fq>
struct Fp2Half {
  Fq own;

  static __device__ __forceinline__ bool holds_c1() { return threadIdx.x & 1; }

  static __device__ __forceinline__ Fq from_thread(const Fq& value, unsigned source) {
    return shuffled(value, source, 2);
  }

  static __device__ __forceinline__ Fq from_partner(const Fq& value) {
    return from_thread(value, !holds_c1());
  }

  static __device__ __forceinline__ void negate_factor([[maybe_unused]] Fq& value) {
#ifdef __CUDA_ARCH__
    device_limbs::negate_factor<typename Fq::Constants>(value.limb);
#endif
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

  // This thread's part of u * this, as a factor. A product is a * b.c0 + (u * a) * b.c1.
  __device__ __forceinline__ Fq times_u(bool negated = false) const {
    Fq other = from_partner(own);
    if (holds_c1() == negated) negate_factor(other);
    return other;
  }

  friend __device__ __forceinline__ Fp2Half operator*(const Fp2Half& a, const Fp2Half& b) {
    const Fq ua = a.times_u(), b0 = from_thread(b.own, 0), b1 = from_thread(b.own, 1);
    return {Fq::template dot<2>({a.own.limb, ua.limb}, {b0.limb, b1.limb})};
  }

  static __device__ __forceinline__ Fp2Half cross(const Fp2Half& a, const Fp2Half& b,
                                                  const Fp2Half& c, const Fp2Half& d) {
    Fp2Half minus_c = c;
    negate_factor(minus_c.own);
    const Fq ua = a.times_u(), b0 = from_thread(b.own, 0), b1 = from_thread(b.own, 1);
    const Fq uc = c.times_u(true), d0 = from_thread(d.own, 0), d1 = from_thread(d.own, 1);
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
struct Lanes;

template <class Prime>
struct Lanes<Fp<Prime>> {
  using Held = Fp<Prime, WarpProducts>;
  static constexpr unsigned kCount = 1;

  static __device__ __forceinline__ Held load(Fp<Prime> stored) { return Held::from(stored); }
  static __device__ __forceinline__ void store(Fp<Prime>& stored, const Held& value) {
    stored = Fp<Prime>::from(value);
  }
  static __device__ __forceinline__ const Held& part(const Held& value) { return value; }
  static __device__ __forceinline__ Held conjugate(const Held& value) { return value; }
};

template <class Fq>
struct Lanes<Fp2<Fq>> {
  using Part = typename Lanes<Fq>::Held;
  using Held = Fp2Half<Part>;
  static constexpr unsigned kCount = 2;

  static __device__ __forceinline__ Held load(const Fp2<Fq>& stored) {
    return {Lanes<Fq>::load(reinterpret_cast<const Fq*>(&stored)[Held::holds_c1()])};
  }
  static __device__ __forceinline__ void store(Fp2<Fq>& stored, const Held& value) {
    Lanes<Fq>::store(reinterpret_cast<Fq*>(&stored)[Held::holds_c1()], value.own);
  }
  static __device__ __forceinline__ const Part& part(const Held& value) { return value.own; }
  static __device__ __forceinline__ Held conjugate(const Held& value) {
    return choose(Held::holds_c1(), -value, value);
  }
};

template <class F>
using Held = typename Lanes<F>::Held;

}  // namespace g16
