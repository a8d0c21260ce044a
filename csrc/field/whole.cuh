// A field element that one thread holds whole, even an Fp2.
//
// That takes twice the registers of lanes.cuh, so it suits short formulas alone. In return an Fp2
// product is Karatsuba's three, and nothing crosses between threads but the reductions: all 32
// threads of a warp must still reach a product together.
#pragma once

#include "field/lanes.cuh"

namespace g16 {

template <class Fq>
struct WholeFp2 {
  using Base = Fq;

  Fq c0, c1;

  __device__ __forceinline__ bool is_zero() const { return c0.is_zero() & c1.is_zero(); }

  friend __device__ __forceinline__ WholeFp2 operator+(const WholeFp2& a, const WholeFp2& b) {
    return {a.c0 + b.c0, a.c1 + b.c1};
  }
  friend __device__ __forceinline__ WholeFp2 operator-(const WholeFp2& a, const WholeFp2& b) {
    return {a.c0 - b.c0, a.c1 - b.c1};
  }
  __device__ __forceinline__ WholeFp2 operator-() const { return {-c0, -c1}; }
  __device__ __forceinline__ WholeFp2 doubled() const { return *this + *this; }
  __device__ __forceinline__ WholeFp2 conjugate() const { return {c0, -c1}; }

  friend __device__ __forceinline__ WholeFp2 operator*(const WholeFp2& a, const WholeFp2& b) {
#if G16_TENSOR_PRODUCTS
    WholeFp2 product;
    WarpProducts::complex_product<typename Fq::Constants>(
        {product.c0.limb, product.c1.limb}, {a.c0.limb, a.c1.limb}, {b.c0.limb, b.c1.limb});
    return product;
#else
    return {Fq::cross(a.c0, b.c0, a.c1, b.c1),
            Fq::template dot<2>({a.c0.limb, a.c1.limb}, {b.c1.limb, b.c0.limb})};
#endif
  }

  friend __device__ __forceinline__ WholeFp2 operator*(const WholeFp2& a, const Fq& k) {
    return {a.c0 * k, a.c1 * k};
  }

  __device__ __forceinline__ WholeFp2 squared() const {
    return {factor_sum(c0, c1) * (c0 - c1), factor_sum(c0, c0) * c1};
  }

  // Zero only for zero, since -1 is no square.
  __device__ __forceinline__ Fq norm() const {
#if G16_TENSOR_PRODUCTS
    Fq sum;
    WarpProducts::sum_of_squares<typename Fq::Constants, 2>(sum.limb, {c0.limb, c1.limb});
    return sum;
#else
    return Fq::template dot<2>({c0.limb, c1.limb}, {c0.limb, c1.limb});
#endif
  }

 private:
  // Below 2p, which only a product may take, as its first factor.
  static __device__ __forceinline__ Fq factor_sum([[maybe_unused]] const Fq& a,
                                                  [[maybe_unused]] const Fq& b) {
    static_assert(Fq::Constants::kMaxProducts >= 2);
    Fq sum{};
#ifdef __CUDA_ARCH__
    device_limbs::add_unreduced<Fq::kLimbs>(sum.limb, a.limb, b.limb);
#endif
    return sum;
  }
};

// F is the coordinate as stored, and has the same bytes.
template <class F>
using Whole = std::conditional_t<Lanes<F>::kCount == 1, Held<F>, WholeFp2<Held<typename F::Base>>>;

}  // namespace g16
