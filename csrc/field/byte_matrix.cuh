// Multiplies each thread's number by one constant c, on the tensor cores.
//
// x * c is the sum over x's bytes of x[j] * (c * 256^j mod p). With those residues as the rows of a
// matrix of bytes, a warp's 32 products are one matrix product, which leaves the integer multiplier
// free. The sum is under 2^14 p, so one short quotient finishes it.
//
// Montgomery's reduction is such a product too: high + low * (1 / R).
//
// Launch:    blocks of at most kMatrixThreads, and compute capability 8.0 or more.
// Invariant: all 32 threads of a warp call together, with the same matrix.
#pragma once

#include "field/limbs_device.cuh"
#include "field/matrix_ptx.cuh"

namespace g16::device_limbs {

constexpr unsigned kMatrixThreads = 128;

// In the order that mma.m16n8k32 takes its second operand: lane 4g + t holds, for each tile of 8
// columns, column g of the rows for every fourth limb from t. Columns are dealt so that tiles 2i
// and 2i + 1 give lane t the two halves of limb 4i + t.
template <int N>
struct ByteMatrix {
  static constexpr int kTiles = N / 2, kPlanes = (kTiles * N / 4 + 3) / 4;

  alignas(16) uint32_t word[kPlanes][32][4];

  // Where a lane keeps the word for limbs 4 * `group` and up. The first two go in pairs.
  static G16_HD constexpr int place(int tile, int group) {
    return group < 2 ? 2 * tile + group : 2 * kTiles + tile;
  }

  // Sets the four rows for one limb of x.
  G16_HD constexpr void set_rows(int limb, const Uint<N / 2> (&rows)[4]) {
    for (int column = 0; column < 4 * N; ++column) {
      const int tile = column / 16 * 2 + column / 2 % 2, g = column / 4 % 4 * 2 + column % 2;
      const int at = place(tile, limb / 4);
      uint32_t bytes = 0;
      for (int i = 0; i < 4; ++i) bytes |= rows[i].bits(8 * column, 8) << 8 * i;
      word[at / 4][4 * g + limb % 4][at % 4] = bytes;
    }
  }
};

template <int N>
struct HeldMatrix {
  uint32_t word[4 * ByteMatrix<N>::kPlanes];

  explicit __device__ __forceinline__ HeldMatrix(const ByteMatrix<N>& matrix) {
    G16_UNROLL
    for (int i = 0; i < matrix.kPlanes; ++i) {
      const uint4 plane = __ldg(reinterpret_cast<const uint4*>(matrix.word[i][threadIdx.x % 32]));
      memcpy(word + 4 * i, &plane, sizeof plane);
    }
  }
};

// Shared memory through which each four lanes transpose words. A plane has 16 bytes from each
// lane, padded so that neither side meets a bank twice.
template <int N>
class Exchange {
 public:
  static constexpr int kPlanes = 3 * N / 4;

  __device__ __forceinline__ Exchange() : lane_(threadIdx.x % 32) {
    __shared__ uint4 memory[kMatrixThreads / 32][kPlanes * kPlaneRows];
    base_ = __cvta_generic_to_shared(memory[threadIdx.x / 32]);
  }

  __device__ __forceinline__ void put(int plane, const uint32_t* words) const {
    ptx::store_shared(row(0, lane_ % 4, lane_ / 4) + offset(plane, 0), words);
  }

  // words[j] is this lane's word from lane j of its four.
  __device__ __forceinline__ void take(int plane, uint32_t* words) const {
    ptx::load_matrices(words, row(0, lane_ / 8, lane_ % 8) + offset(plane, 0));
  }

  // The same from lanes `first` and `first` + 1 alone, for plane 0 and then plane 1.
  __device__ __forceinline__ void take_two(int first, uint32_t* words) const {
    ptx::load_matrices(words, row(lane_ / 16, lane_ / 8 % 2, lane_ % 8) + offset(0, first));
  }

 private:
  static constexpr int kLaneRows = 10, kPlaneRows = 4 * kLaneRows;

  static __device__ __forceinline__ uint32_t offset(int plane, int j) {
    return (plane * kPlaneRows + j * kLaneRows) * sizeof(uint4);
  }
  __device__ __forceinline__ uint32_t row(int plane, int j, int four) const {
    return base_ + offset(plane, j) + four * sizeof(uint4);
  }

  uint32_t lane_, base_;
};

// x times the matrix, as low + high * 2^16.
template <int N>
struct MatrixSum {
  Limb low[N], high[N];

  __device__ __forceinline__ MatrixSum(const Limb* x, const HeldMatrix<N>& matrix) {
    static_assert(N == 8 || N == 12);
    constexpr int kGroups = N / 4;
    const Exchange<N> exchange;
    G16_UNROLL
    for (int group = 0; group < kGroups; ++group) exchange.put(group, x + 4 * group);
    __syncwarp();

    uint32_t limbs[N];  // A quarter of each of four numbers.
    exchange.take_two(0, limbs);
    exchange.take_two(2, limbs + 4);
    if constexpr (kGroups > 2) exchange.take(2, limbs + 8);
    G16_UNROLL
    for (int tile = 0; tile < 2 * kGroups; ++tile) {
      uint32_t halves[4];
      G16_UNROLL
      for (int j = 0; j < 4; j += 2) {
        uint32_t columns[4] = {};
        ptx::mma_32_bytes(columns, limbs + 2 * j, &matrix.word[ByteMatrix<N>::place(tile, 0)]);
        if constexpr (kGroups > 2)
          ptx::mma_16_bytes(columns, limbs + 8 + j, matrix.word[ByteMatrix<N>::place(tile, 2)]);
        halves[j] = joined(columns[0], columns[1]);
        halves[j + 1] = joined(columns[2], columns[3]);
      }
      exchange.put(kGroups + tile, halves);
    }
    __syncwarp();
    G16_UNROLL
    for (int tile = 0; tile < 2 * kGroups; ++tile)
      exchange.take(kGroups + tile, (tile % 2 ? high : low) + tile / 2 * 4);
  }

  // Limb i of high * 2^16.
  __device__ __forceinline__ Limb shifted_high(int i) const {
    return i == 0 ? high[0] << 16 : __funnelshift_l(high[i - 1], high[i], 16);
  }

 private:
  // Columns are under 2^22. A plain shift would become work for the multiplier.
  static __device__ __forceinline__ uint32_t joined(uint32_t column, uint32_t next) {
    return column + __funnelshift_l(column, next, 8);
  }
};

// result = (sum + rest) mod p, for `rest` below p. It may be null.
template <class M, int N>
__device__ __forceinline__ void reduce_sum(Limb* result, const MatrixSum<N>& sum,
                                           const Limb* rest) {
  // The top limbs give the quotient by p, or one less about once in 2^15 times.
  constexpr auto modulus = M::kModulus, negated = decltype(modulus){} - modulus;
  constexpr uint32_t kTop = modulus.half_word(N - 1);
  constexpr uint32_t kReciprocal = (uint64_t{1} << 60) / (kTop + 1);
  static_assert(kTop >> 28 != 0 && (4 * N * 255 + 1) * (kTop + uint64_t{1}) >> 44 == 0);
  const uint32_t top = (sum.high[N - 1] << 4) + ((sum.low[N - 1] + (rest ? rest[N - 1] : 0)) >> 12);
  const uint32_t quotient = __umulhi(top, kReciprocal) >> 16;

  Limb even[N], odd[N];
  G16_UNROLL
  for (int i = 0; i < N; ++i) {
    even[i] = sum.low[i], odd[i] = sum.shifted_high(i);
    if (rest) odd[i] = i == 0 ? ptx::add_cc(odd[i], rest[i]) : ptx::addc_cc(odd[i], rest[i]);
  }
  ptx::mad_wide_cc(even[0], even[1], quotient, negated.half_word(0));
  G16_UNROLL
  for (int i = 2; i < N; i += 2)
    ptx::madc_wide_cc(even[i], even[i + 1], quotient, negated.half_word(i));
  ptx::mad_wide_cc(odd[1], odd[2], quotient, negated.half_word(1));
  G16_UNROLL
  for (int i = 3; i < N - 1; i += 2)
    ptx::madc_wide_cc(odd[i], odd[i + 1], quotient, negated.half_word(i));
  odd[N - 1] = ptx::madc_low(odd[N - 1], quotient, negated.half_word(N - 1));

  G16_UNROLL
  for (int i = 0; i < N; ++i)
    result[i] = i == 0 ? ptx::add_cc(even[i], odd[i]) : ptx::addc_cc(even[i], odd[i]);
  if (__builtin_expect(__any_sync(kWholeWarp, result[N - 1] >= kTop), 0))
    reduce_once<M>(result, result);
}

}  // namespace g16::device_limbs
