// Modular arithmetic on 32-bit limbs and PTX carry chains. Operands and results are below the
// modulus, and may alias.
//
// The wide multiply-add is the scarce instruction, and it needs an aligned register pair. A row
// a * b is therefore two chains: a's even limbs into one accumulator, and its odd limbs into a
// second that stands one limb higher. Dropping the low limb after each Montgomery step swaps
// their roles, so no register moves.
#pragma once

#include <cstdint>

#include "field/carry.cuh"
#include "field/moduli.hpp"

namespace g16::device_limbs {

using Limb = uint32_t;

template <class M>
__device__ __forceinline__ Limb modulus_limb(int i) {
  constexpr auto modulus = M::kModulus;
  return modulus.half_word(i);
}

// From below 2p to below p.
template <class M>
__device__ __forceinline__ void reduce_once(Limb* result, const Limb* value) {
  constexpr int N = 2 * M::kWords;
  Limb less[N];
  less[0] = ptx::sub_cc(value[0], modulus_limb<M>(0));
  G16_UNROLL
  for (int i = 1; i < N; ++i) less[i] = ptx::subc_cc(value[i], modulus_limb<M>(i));
  const bool borrowed = int32_t(less[N - 1]) < 0;  // p < R / 2, so the top bit is a sign.
  G16_UNROLL
  for (int i = 0; i < N; ++i) result[i] = borrowed ? value[i] : less[i];
}

// Both wrap around at N limbs.
template <int N>
__device__ __forceinline__ void add_unreduced(Limb* result, const Limb* a, const Limb* b) {
  result[0] = ptx::add_cc(a[0], b[0]);
  G16_UNROLL
  for (int i = 1; i < N; ++i) result[i] = ptx::addc_cc(a[i], b[i]);
}

template <int N>
__device__ __forceinline__ void subtract_unreduced(Limb* result, const Limb* a, const Limb* b) {
  result[0] = ptx::sub_cc(a[0], b[0]);
  G16_UNROLL
  for (int i = 1; i < N; ++i) result[i] = ptx::subc_cc(a[i], b[i]);
}

// From above -p, in two's complement, to zero or above.
template <class M>
__device__ __forceinline__ void raise_once(Limb* value) {
  constexpr int N = 2 * M::kWords;
  if (int32_t(value[N - 1]) < 0) {  // Compiles to a predicate.
    value[0] = ptx::add_cc(value[0], modulus_limb<M>(0));
    G16_UNROLL
    for (int i = 1; i < N; ++i) value[i] = ptx::addc_cc(value[i], modulus_limb<M>(i));
  }
}

template <class M>
__device__ __forceinline__ void add(Limb* result, const Limb* a, const Limb* b) {
  Limb sum[2 * M::kWords];
  add_unreduced<2 * M::kWords>(sum, a, b);
  reduce_once<M>(result, sum);
}

template <class M>
__device__ __forceinline__ void subtract(Limb* result, const Limb* a, const Limb* b) {
  subtract_unreduced<2 * M::kWords>(result, a, b);
  raise_once<M>(result);
}

// p - a, in place. Zero gives p, which only a product may take.
template <class M>
__device__ __forceinline__ void negate_factor(Limb* a) {
  a[0] = ptx::sub_cc(modulus_limb<M>(0), a[0]);
  G16_UNROLL
  for (int i = 1; i < 2 * M::kWords; ++i) a[i] = ptx::subc_cc(modulus_limb<M>(i), a[i]);
}

// Holds even + stray + odd * 2^32, which must stay below 2^(32 * (N + 1)).
template <class M>
class Accumulator {
  static constexpr int N = 2 * M::kWords;

 public:
  // Adds a * b, taking a's limbs below `first` as zero.
  __device__ __forceinline__ void add_product(const Limb* a, Limb b, int first = 0) {
    const int first_odd = first | 1, first_even = (first + 1) & ~1;
    G16_UNROLL
    for (int i = 1; i < N; i += 2) {
      if (i == first_odd) ptx::mad_wide_cc(odd_[i - 1], odd_[i], a[i], b);
      if (i > first_odd) ptx::madc_wide_cc(odd_[i - 1], odd_[i], a[i], b);
    }
    G16_UNROLL
    for (int i = 0; i < N; i += 2) {
      if (i == first_even) ptx::mad_wide_cc(even_[i], even_[i + 1], a[i], b);
      if (i > first_even) ptx::madc_wide_cc(even_[i], even_[i + 1], a[i], b);
    }
    if (first_even < N) odd_[N - 1] = ptx::addc(odd_[N - 1], 0);
  }

  // Adds the multiple of p that clears the low limb, and drops that limb.
  __device__ __forceinline__ void reduce_limb() {
    // BLS12-381's r ends in ffffffff00000001: two limbs that need no multiplier.
    constexpr bool kSparse = M::kNegatedInverse == 0xfffffffeffffffff;
    even_[0] = ptx::add_cc(even_[0], stray_);
    const Limb factor = kSparse ? ptx::negate(even_[0]) : even_[0] * Limb(M::kNegatedInverse);
    if constexpr (kSparse) {
      odd_[0] = ptx::addc_cc(odd_[0], even_[0]);
      odd_[1] = ptx::addc_cc(odd_[1], factor - min(factor, 1u));
    } else {
      ptx::madc_wide_cc(odd_[0], odd_[1], factor, modulus_limb<M>(1));
    }
    G16_UNROLL
    for (int i = 3; i < N; i += 2) {
      ptx::madc_wide_cc(odd_[i - 1], odd_[i], factor, modulus_limb<M>(i));
    }
    if constexpr (kSparse) {
      even_[0] = ptx::add_cc(even_[0], factor);
      even_[1] = ptx::addc_cc(even_[1], 0);
    } else {
      ptx::mad_wide_cc(even_[0], even_[1], factor, modulus_limb<M>(0));
    }
    G16_UNROLL
    for (int i = 2; i < N; i += 2) {
      ptx::madc_wide_cc(even_[i], even_[i + 1], factor, modulus_limb<M>(i));
    }
    odd_[N - 1] = ptx::addc(odd_[N - 1], 0);

    stray_ = even_[1];
    G16_UNROLL
    for (int i = 0; i < N; ++i) {
      even_[i] = odd_[i];
      odd_[i] = i + 2 < N ? even_[i + 2] : 0;
    }
  }

  // Needs a value below 2p.
  __device__ __forceinline__ void finish(Limb* result) {
    even_[0] = ptx::add_cc(even_[0], stray_);
    G16_UNROLL
    for (int i = 1; i < N; ++i) even_[i] = ptx::addc_cc(even_[i], odd_[i - 1]);
    reduce_once<M>(result, even_);
  }

 private:
  Limb even_[N] = {}, odd_[N] = {}, stray_ = 0;
};

// (a[0] * b[0] + ... + a[K-1] * b[K-1]) / R.
template <class M, int K>
__device__ __forceinline__ void sum_of_products(Limb* result, const Limb* const* a,
                                                const Limb* const* b) {
  Accumulator<M> sum;
  G16_UNROLL
  for (int i = 0; i < 2 * M::kWords; ++i) {
    G16_UNROLL
    for (int k = 0; k < K; ++k) sum.add_product(a[k], b[k][i]);
    sum.reduce_limb();
  }
  sum.finish(result);
}

// Row i takes limb i times itself and times twice the limbs above it.
template <class M>
__device__ __forceinline__ void square(Limb* result, const Limb* a) {
  constexpr int N = 2 * M::kWords;
  if constexpr (M::kMaxProducts < 2) {  // No room for the doubling.
    sum_of_products<M, 1>(result, &a, &a);
  } else {
    Limb row[N];
    G16_UNROLL
    for (int i = 2; i < N; ++i) row[i] = __funnelshift_l(a[i - 1], a[i], 1);
    Accumulator<M> sum;
    G16_UNROLL
    for (int i = 0; i < N; ++i) {
      row[i] = a[i];
      if (i + 1 < N) row[i + 1] = a[i + 1] << 1;
      sum.add_product(row, a[i], i);
      sum.reduce_limb();
    }
    sum.finish(result);
  }
}

}  // namespace g16::device_limbs
