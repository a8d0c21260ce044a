// Montgomery products whose reduction runs on the tensor cores, for warps that stay together.
#pragma once

#include "field/byte_matrix.cuh"
#include "field/fp.hpp"
#include "field/wide_product.cuh"

// Only Hopper has been measured. The instructions exist from compute capability 8.0.
#if __CUDA_ARCH__ == 900
#define G16_TENSOR_PRODUCTS 1
#else
#define G16_TENSOR_PRODUCTS 0
#endif

namespace g16::device_limbs {

template <class M, int N = 2 * M::kWords>
constexpr ByteMatrix<N> matrix_of_inverse_r() {
  Uint<N / 2> row{{1}};
  for (int i = 0; i < 32 * N; ++i) row = (row.bit(0) ? row + M::kModulus : row) / 2;
  ByteMatrix<N> matrix{};
  for (int limb = 0; limb < N; ++limb) {
    Uint<N / 2> rows[4] = {};
    for (auto& each : rows) each = row, row = times_power_of_two_mod(row, 8, M::kModulus);
    matrix.set_rows(limb, rows);
  }
  return matrix;
}

template <class M>
struct InverseR {
  static constexpr auto kMatrix = matrix_of_inverse_r<M>();
};

struct TensorProducts {
  template <class M, int K>
  static __device__ __forceinline__ void sum_of_products(Limb* result, const Limb* const* a,
                                                         const Limb* const* b) {
    WideProduct<2 * M::kWords> product;
    product.template add_products<K>(a, b);
    divide_by_r<M>(result, product);
  }

  template <class M>
  static __device__ __forceinline__ void square(Limb* result, const Limb* a) {
    static_assert(M::kMaxProducts >= 2, "the doubled limbs need room");
    WideProduct<2 * M::kWords> product;
    product.add_square(a);
    divide_by_r<M>(result, product);
  }

 private:
  template <class M, int N>
  static __device__ __forceinline__ void divide_by_r(Limb* result, WideProduct<N>& product) {
    Limb low[N] = {product.even[0], ptx::add_cc(product.even[1], product.odd[1])};
    G16_UNROLL
    for (int i = 2; i < N; ++i) low[i] = ptx::addc_cc(product.even[i], product.odd[i]);
    Limb high[N];
    G16_UNROLL
    for (int i = 0; i < N; ++i) high[i] = ptx::addc_cc(product.even[N + i], product.odd[N + i]);
    static constexpr ByteMatrix<N> matrix = InverseR<M>::kMatrix;
    reduce_sum<M>(result, MatrixSum<N>(low, HeldMatrix<N>(matrix)), high);
  }
};

}  // namespace g16::device_limbs

namespace g16 {

#if G16_TENSOR_PRODUCTS
using WarpProducts = device_limbs::TensorProducts;
#else
using WarpProducts = OwnProducts;
#endif

}  // namespace g16
