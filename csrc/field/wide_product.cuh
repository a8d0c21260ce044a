// Unreduced products of N-limb numbers, laid out for the wide multiply-add as in limbs_device.cuh.
#pragma once

#include "field/carry.cuh"
#include "support/annotations.hpp"

namespace g16::device_limbs {

// Stands for the sum of its two numbers. `even` takes the products of limbs at even places, and
// `odd` those at odd ones.
template <int N>
struct WideProduct {
  uint32_t even[2 * N] = {}, odd[2 * N] = {};

  // Adds a * b at limb `row`, taking a's limbs below `first` as zero. Rows go in order, and the top
  // limbs of a row's a's sum to under 2^32. The odd limbs' chain thus ends with room to spare, and
  // takes the other's carry. A product's first row has none.
  __device__ __forceinline__ void add_row(const uint32_t* a, uint32_t b, int row, int first,
                                          bool may_carry) {
    uint32_t* const sums[2] = {(row % 2 ? odd : even) + row, (row % 2 ? even : odd) + row};
    G16_UNROLL
    for (int parity = 1; parity >= 0; --parity) {
      uint32_t* const sum = sums[parity];
      const int start = first + (first + parity) % 2;
      G16_UNROLL
      for (int i = parity; i < N; i += 2) {
        if (i == start) ptx::mad_wide_cc(sum[i], sum[i + 1], a[i], b);
        if (i > start) ptx::madc_wide_cc(sum[i], sum[i + 1], a[i], b);
      }
    }
    if (may_carry && first < N - 1) sums[1][N] = ptx::addc(sums[1][N], 0);
  }

  // a[0] * b[0] + ... + a[K-1] * b[K-1].
  template <int K>
  __device__ __forceinline__ void add_products(const uint32_t* const* a, const uint32_t* const* b) {
    G16_UNROLL
    for (int row = 0; row < N; ++row) {
      G16_UNROLL
      for (int k = 0; k < K; ++k) add_row(a[k], b[k][row], row, 0, row + k > 0);
    }
  }

  // a[0]^2 + ... + a[K-1]^2. Row i takes limb i times itself and times twice the limbs above it.
  template <int K>
  __device__ __forceinline__ void add_squares(const uint32_t* const* a) {
    uint32_t factors[K][N];
    G16_UNROLL
    for (int k = 0; k < K; ++k) {
      G16_UNROLL
      for (int i = 2; i < N; ++i) factors[k][i] = __funnelshift_l(a[k][i - 1], a[k][i], 1);
    }
    G16_UNROLL
    for (int row = 0; row < N; ++row) {
      G16_UNROLL
      for (int k = 0; k < K; ++k) {
        factors[k][row] = a[k][row];
        if (row + 1 < N) factors[k][row + 1] = a[k][row + 1] << 1;
        add_row(factors[k], a[k][row], row, row, row + k > 0);
      }
    }
  }

  // As one number of 2N limbs.
  __device__ __forceinline__ void join(uint32_t* sum) const {
    sum[0] = even[0];
    sum[1] = ptx::add_cc(even[1], odd[1]);
    G16_UNROLL
    for (int i = 2; i < 2 * N; ++i) sum[i] = ptx::addc_cc(even[i], odd[i]);
  }
};

}  // namespace g16::device_limbs
