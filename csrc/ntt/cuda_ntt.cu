#include <algorithm>

#include "curve/curves.hpp"
#include "ntt/twiddles.cuh"

namespace g16 {
namespace {

constexpr int kLogTile = 9, kLogWarp = 5;
constexpr unsigned kThreads = (1 << kLogTile) / 4;
static_assert(kThreads <= device_limbs::kMatrixThreads);

// Stages that one trip through shared memory serves. An element's index is, from the top: the
// bits of earlier stages, `stages` bits, and `low_bits` bits for later ones. A tile takes all of
// the middle bits, and fills up with low ones: "columns", which keep its reads contiguous.
struct Pass {
  int log_tile, stages, low_bits, column_bits;

  __device__ uint32_t top_of_tile() const { return blockIdx.x >> (low_bits - column_bits); }

  __device__ uint32_t global_index(uint32_t local) const {
    const uint32_t row = top_of_tile() << (log_tile - column_bits) | local >> column_bits;
    const uint32_t column = blockIdx.x << column_bits | (local & ((1u << column_bits) - 1));
    return row << low_bits | (column & ((1u << low_bits) - 1));
  }

  // The butterfly's block, for a stage that pairs elements across local bit `bit`.
  __device__ uint32_t block_of(uint32_t local, int bit) const {
    return (top_of_tile() << log_tile | local) >> (bit + 1);
  }
};

// In first to last order of interpolation. The last is contiguous and takes all that it can. The
// others leave room for four columns: with fewer, an extra pass is quicker than their short reads.
// In every pass, the top four stages then give a warp one twiddle.
std::vector<Pass> plan_passes(int log_size) {
  const int log_tile = std::min(kLogTile, log_size);
  std::vector<Pass> passes;
  int left = log_size - log_tile;
  for (int count = gpu::divide_up(left, kLogTile - 2); count > 0; --count) {
    const int stages = left / count;
    left -= stages;
    passes.push_back({log_tile, stages, left + log_tile, log_tile - stages});
  }
  passes.push_back({log_tile, log_tile, 0, 0});
  return passes;
}

// Makes room for `count` bits above the `low` lowest.
__device__ uint32_t spread(uint32_t i, int low, int count) {
  return (i >> low << (low + count)) | (i & ((1u << low) - 1));
}

// Each element's halves lie in two planes, swizzled so that strides of 4 miss no banks.
template <class Fr>
struct Tile {
  uint4 plane[2][1 << kLogTile];

  static __device__ uint32_t slot(uint32_t i) { return i ^ (i >> 3 & 7); }

  __device__ Fr get(uint32_t i) const {
    const uint4 halves[2] = {plane[0][slot(i)], plane[1][slot(i)]};
    Fr value;
    memcpy(&value, halves, sizeof value);
    return value;
  }

  __device__ void set(uint32_t i, const Fr& value) {
    uint4 halves[2];
    memcpy(halves, &value, sizeof value);
    plane[0][slot(i)] = halves[0];
    plane[1][slot(i)] = halves[1];
  }
};

// Two stages: block k, and its halves 2k and 2k + 1.
template <bool kSplit, class Twiddle, class Fr>
__device__ __forceinline__ void two_stages(Held<Fr> (&x)[4], const Twiddles<Fr>& table,
                                           uint32_t k) {
  const auto whole = [&] {
    const Twiddle twiddle(table, k);
    butterfly<kSplit>(x[0], x[2], twiddle);
    butterfly<kSplit>(x[1], x[3], twiddle);
  };
  if (kSplit) whole();
  butterfly<kSplit>(x[0], x[1], Twiddle(table, 2 * k));
  butterfly<kSplit>(x[2], x[3], Twiddle(table, 2 * k + 1));
  if (!kSplit) whole();
}

// One pass of interpolation (kSplit) or evaluation. The first multiplies its input by `factors`,
// and the second by `powers`, unless those are null.
//
// Launch:    a block of kThreads per tile.
// Invariant: tiles are disjoint, so `input` may be `output`. Elements stay below r. Where a tile is
//            short, idle threads repeat others' work unseen, so that warps stay whole.
template <class Fr, bool kSplit>
__global__ void __launch_bounds__(kThreads, 5)
    ntt_pass(const Fr* input, Fr* output, Twiddles<Fr> twiddles, Pass pass, const Fr* factors,
             PowersView<Fr> powers) {
  using H = Held<Fr>;
  __shared__ Tile<H> tile;
  const uint32_t size = 1u << pass.log_tile;

  H x[4];
  G16_UNROLL
  for (int i = 0; i < 4; ++i)
    x[i] = Lanes<Fr>::load(input[pass.global_index((threadIdx.x + i * kThreads) & (size - 1))]);
  G16_UNROLL
  for (int i = 0; i < 4; ++i) tile.set(threadIdx.x + i * kThreads, x[i]);
  if (kSplit && factors != nullptr) {
    const auto factor = [&](uint32_t local) {
      return Lanes<Fr>::load(factors[pass.global_index(local & (size - 1))]);
    };
    G16_UNROLL
    for (int i = 0; i < 4; ++i) x[i] = factor(threadIdx.x + i * kThreads);
    G16_NO_UNROLL
    for (uint32_t local = threadIdx.x; local < 4 * kThreads; local += kThreads) {
      tile.set(local, tile.get(local) * x[0]);
      x[0] = x[1], x[1] = x[2], x[2] = x[3];
    }
  }
  if (!kSplit && powers.low != nullptr) {
    G16_NO_UNROLL
    for (uint32_t local = threadIdx.x; local < 4 * kThreads; local += kThreads) {
      const uint32_t i = pass.global_index(local & (size - 1));
      tile.set(local, tile.get(local) * Lanes<Fr>::load(powers.low_part(i)) *
                          Lanes<Fr>::load(powers.high_part(i)));
    }
  }
  __syncthreads();

  // An odd stage out is the lowest.
  const int rounds = (pass.stages + 1) / 2;
  G16_NO_UNROLL
  for (int round = 0; round < rounds; ++round) {
    const int low = pass.log_tile - 2 - 2 * (kSplit ? round : rounds - 1 - round);
    if (low < pass.column_bits) {
      const int bit = low + 1;
      G16_NO_UNROLL
      for (uint32_t i = threadIdx.x; i < 2 * kThreads; i += kThreads) {
        const uint32_t first = spread(i, bit, 1), k = pass.block_of(first & (size - 1), bit);
        H u = tile.get(first), v = tile.get(first + (1u << bit));
        butterfly<kSplit>(u, v, OwnTwiddle<Fr, kSplit>(twiddles, k));
        tile.set(first, u);
        tile.set(first + (1u << bit), v);
      }
    } else {
      const uint32_t first = spread(threadIdx.x, low, 2);
      const uint32_t k = pass.block_of(first & (size - 1), low + 1);
      G16_UNROLL
      for (int i = 0; i < 4; ++i) x[i] = tile.get(first + (i << low));
      if (G16_TENSOR_PRODUCTS && low >= kLogWarp && 2 * k < twiddles.matrix_count) {
        two_stages<kSplit, WarpTwiddle<Fr, kSplit>>(x, twiddles, k);
      } else {
        two_stages<kSplit, OwnTwiddle<Fr, kSplit>>(x, twiddles, k);
      }
      G16_UNROLL
      for (int i = 0; i < 4; ++i) tile.set(first + (i << low), x[i]);
    }
    __syncthreads();
  }

  for (uint32_t local = threadIdx.x; local < size; local += kThreads)
    Lanes<Fr>::store(output[pass.global_index(local)], tile.get(local));
}

template <class Fr>
__global__ void swap_reversed(Fr* values, int log_size, Fr factor) {
  const size_t i = gpu::thread_index(), partner = reverse_bits(i, log_size);
  if (i >> log_size || partner < i) return;
  const Fr a = values[i] * factor, b = values[partner] * factor;
  values[i] = b;
  values[partner] = a;
}

// The twiddles that whole warps share, up to half a GiB of matrices. A power of two, or 0.
uint32_t matrix_count(int log_size) {
  if (log_size < kLogTile || gpu::attribute(cudaDevAttrComputeCapabilityMajor) != 9) return 0;
  return 1u << std::min(log_size - kLogWarp - 1, 19);
}

}  // namespace

template <class Fr>
size_t CudaNtt<Fr>::device_bytes(int log_size) {
  return (twiddle_count(log_size) + 1) * sizeof(Fr) +
         (matrix_count(log_size) + 1) * sizeof(TwiddleMatrix);
}

template <class Fr>
CudaNtt<Fr>::CudaNtt(const Domain<Fr>& domain, const gpu::Stream& stream)
    : log_size_(domain.log_size),
      matrix_count_(matrix_count(log_size_)),
      twiddles_(twiddle_count(log_size_) + 1),
      matrices_(matrix_count_ + 1) {
  const DevicePowers<Fr> powers(domain.twiddles(), stream);
  const size_t count = twiddle_count(log_size_);
  gpu::launch(expand_twiddles<Fr>, gpu::Grid::covering(count), stream, powers.view(), count,
              twiddles_.data());
  gpu::launch(make_matrices<Fr>, gpu::Grid::covering(8 * (matrix_count_ + 1)), stream,
              twiddles_.data(), matrix_count_ + 1, matrices_.data());
  stream.wait();
}

template <class Fr>
void CudaNtt<Fr>::interpolate(const Fr* input, Fr* values, cudaStream_t stream,
                              const Fr* factors) const {
  for (const Pass& pass : plan_passes(log_size_)) {
    gpu::launch(ntt_pass<Fr, true>, {size_t{1} << (log_size_ - pass.log_tile), kThreads}, stream,
                input, values, Twiddles<Fr>{twiddles_.data(), matrices_.data(), matrix_count_},
                pass, factors, PowersView<Fr>{});
    input = values, factors = nullptr;
  }
}

template <class Fr>
void CudaNtt<Fr>::evaluate(Fr* values, const PowersView<Fr>* factors, cudaStream_t stream) const {
  const std::vector<Pass> passes = plan_passes(log_size_);
  for (auto pass = passes.rbegin(); pass != passes.rend(); ++pass, factors = nullptr) {
    gpu::launch(ntt_pass<Fr, false>, {size_t{1} << (log_size_ - pass->log_tile), kThreads}, stream,
                values, values, Twiddles<Fr>{twiddles_.data(), matrices_.data(), matrix_count_},
                *pass, nullptr, factors ? *factors : PowersView<Fr>{});
  }
}

template <class Fr>
void CudaNtt<Fr>::reverse_order(Fr* values, const Fr& factor, cudaStream_t stream) const {
  gpu::launch(swap_reversed<Fr>, gpu::Grid::covering(size_t{1} << log_size_), stream, values,
              log_size_, factor);
}

template class CudaNtt<Bn254::Fr>;
template class CudaNtt<Bls12381::Fr>;

}  // namespace g16
