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
    Limb wide[4 * M::kWords];
    multiply<2 * M::kWords, K>(wide, a, b);
    divide_by_r<M>(result, wide);
  }

  template <class M, int K>
  static __device__ __forceinline__ void sum_of_squares(Limb* result, const Limb* const (&a)[K]) {
    static_assert(M::kMaxProducts >= 2 * K, "the doubled limbs need room");
    WideProduct<2 * M::kWords> product;
    product.template add_squares<K>(a);
    Limb wide[4 * M::kWords];
    product.join(wide);
    divide_by_r<M>(result, wide);
  }

  template <class M>
  static __device__ __forceinline__ void square(Limb* result, const Limb* a) {
    sum_of_squares<M, 1>(result, {a});
  }

  // (a[0] + a[1] * u) * (b[0] + b[1] * u) with u^2 = -1: Karatsuba's three products, combined
  // before the two reductions. `result` must not alias.
  template <class M>
  static __device__ __forceinline__ void complex_product(Limb* const (&result)[2],
                                                         const Limb* const (&a)[2],
                                                         const Limb* const (&b)[2]) {
    constexpr int N = 2 * M::kWords;
    Limb real[2 * N], both[2 * N], sum_a[N], sum_b[N];
    multiply<N, 1>(real, &a[0], &b[0]);
    multiply<N, 1>(both, &a[1], &b[1]);
    add_unreduced<N>(sum_a, a[0], a[1]);
    add_unreduced<N>(sum_b, b[0], b[1]);

    Limb wide[2 * N];
    subtract_unreduced<2 * N>(wide, real, both);
    raise_once<M>(wide + N);
    add_unreduced<2 * N>(both, both, real);
    divide_by_r<M>(result[0], wide);

    const Limb* const sums[] = {sum_a, sum_b};
    multiply<N, 1>(wide, &sums[0], &sums[1]);
    subtract_unreduced<2 * N>(wide, wide, both);
    divide_by_r<M>(result[1], wide);
  }

 private:
  template <int N, int K>
  static __device__ __forceinline__ void multiply(Limb* wide, const Limb* const* a,
                                                  const Limb* const* b) {
    WideProduct<N> product;
    product.template add_products<K>(a, b);
    product.join(wide);
  }

  // `wide` is below p * R.
  template <class M, int N = 2 * M::kWords>
  static __device__ __forceinline__ void divide_by_r(Limb* result, const Limb* wide) {
    static constexpr ByteMatrix<N> matrix = InverseR<M>::kMatrix;
    reduce_sum<M>(result, MatrixSum<N>(wide, HeldMatrix<N>(matrix)), wide + N);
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
