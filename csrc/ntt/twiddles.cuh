// The twiddles of domain.hpp on the device: their tables, and two ways to multiply by one.
#pragma once

#include "field/lanes.cuh"
#include "gpu/launch.cuh"
#include "ntt/cuda_ntt.hpp"

namespace g16 {

// Both tables start with -1, which interpolation takes for block 0. Twiddle k follows at k + 1.
template <class Fr>
struct Twiddles {
  const Fr* values;
  const TwiddleMatrix* matrices;
  uint32_t matrix_count;

  template <bool kSplit>
  static __device__ uint32_t place(uint32_t k) {
    return !kSplit ? k + 1 : k == 0 ? 0 : mirror(k) + 1;
  }
};

// Multiplies by block k's twiddle.
template <class Fr, bool kSplit>
struct OwnTwiddle {
  Held<Fr> value;

  __device__ OwnTwiddle(const Twiddles<Fr>& table, uint32_t k)
      : value(Lanes<Fr>::load(table.values[table.template place<kSplit>(k)])) {}

  __device__ Held<Fr> operator()(const Held<Fr>& x) const { return x * value; }
};

#if G16_TENSOR_PRODUCTS
// The same where the whole warp has one block, with no work for the multiplier.
template <class Fr, bool kSplit>
struct WarpTwiddle {
  device_limbs::HeldMatrix<8> matrix;
  bool is_trivial;

  __device__ WarpTwiddle(const Twiddles<Fr>& table, uint32_t k)
      : matrix(table.matrices[table.template place<kSplit>(k)]), is_trivial(k == 0) {}

  __device__ Held<Fr> operator()(Held<Fr> x) const {
    if (is_trivial) return kSplit ? -x : x;
    device_limbs::reduce_sum<typename Fr::Constants>(
        x.limb, device_limbs::MatrixSum<8>(x.limb, matrix), nullptr);
    return x;
  }
};
#else
template <class Fr, bool kSplit>
using WarpTwiddle = OwnTwiddle<Fr, kSplit>;
#endif

// Launch: a thread for each twiddle.
template <class Fr>
__global__ void expand_twiddles(PowersView<Fr> powers, size_t count, Fr* output) {
  const size_t i = gpu::thread_index();
  if (i == 0) output[0] = -Fr::one();
  if (i < count) output[i + 1] = powers[i];
}

// Launch: a thread for each limb of each matrix.
template <class Fr>
__global__ void make_matrices(const Fr* twiddles, size_t count, TwiddleMatrix* matrices) {
  const size_t i = gpu::thread_index() / 8;
  const int limb = threadIdx.x % 8;
  if (i >= count) return;
  Scalar rows[4];
  G16_NO_UNROLL
  for (int byte = 0; byte < 4; ++byte) {
    Scalar weight{};
    weight.word[limb / 2] = uint64_t{1} << (limb % 2 * 32 + byte * 8);
    rows[byte] = (twiddles[i] * Fr::from_raw(weight)).raw();
  }
  matrices[i].set_rows(limb, rows);
}

}  // namespace g16
