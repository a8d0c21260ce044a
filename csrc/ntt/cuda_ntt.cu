#include <algorithm>

#include "curve/curves.hpp"
#include "gpu/launch.cuh"
#include "ntt/cuda_ntt.hpp"

namespace g16 {
namespace {

constexpr int kLogTile = 9;
constexpr unsigned kThreads = (1 << kLogTile) / 4;

// Stages that one trip through shared memory serves. An element's index is, from the top: the
// bits of earlier stages, `stages` bits, and `low_bits` bits for later ones. A tile takes all of
// the middle bits, then fills up with low ones ("columns", which keep its reads contiguous) and
// last with top ones.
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

// In first to last order of interpolation. Stages go two at a time where that adds no pass.
std::vector<Pass> plan_passes(int log_size) {
  const int log_tile = std::min(kLogTile, log_size);
  std::vector<Pass> passes;
  for (int left = log_size, count = std::max<int>(1, gpu::divide_up(left, kLogTile)); count > 0;
       --count) {
    int stages = gpu::divide_up(left, count);
    if (count > 1 && stages < 8) stages += stages % 2;
    left -= stages;
    passes.push_back({log_tile, stages, left, std::min(log_tile - stages, left)});
  }
  return passes;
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
template <bool kSplit, bool kMayBeFirst, class Fr>
__device__ __forceinline__ void two_stages(Fr (&x)[4], const Fr* twiddles, uint32_t k) {
  if constexpr (kSplit) {
    split_butterfly<Fr, kMayBeFirst>(x[0], x[2], twiddles, k);
    split_butterfly<Fr, kMayBeFirst>(x[1], x[3], twiddles, k);
    split_butterfly<Fr, kMayBeFirst>(x[0], x[1], twiddles, 2 * k);
    split_butterfly<Fr, false>(x[2], x[3], twiddles, 2 * k + 1);
  } else {
    join_butterfly<Fr, kMayBeFirst>(x[0], x[1], twiddles, 2 * k);
    join_butterfly<Fr, false>(x[2], x[3], twiddles, 2 * k + 1);
    join_butterfly<Fr, kMayBeFirst>(x[0], x[2], twiddles, k);
    join_butterfly<Fr, kMayBeFirst>(x[1], x[3], twiddles, k);
  }
}

// One pass of interpolation (kSplit) or evaluation.
//
// Launch:    a block of kThreads per tile.
// Invariant: tiles are disjoint, so `input` may be `output`. Elements stay below r.
template <class Fr, bool kSplit>
__global__ void __launch_bounds__(kThreads, 6)
    ntt_pass(const Fr* input, Fr* output, const Fr* __restrict__ twiddles, Pass pass,
             PowersView<Fr> factors) {
  __shared__ Tile<Fr> tile;
  const uint32_t size = 1u << pass.log_tile;

  Fr x[4];
  G16_UNROLL
  for (int i = 0; i < 4; ++i) {
    const uint32_t local = threadIdx.x + i * kThreads;
    if (local < size) x[i] = input[pass.global_index(local)];
  }
  G16_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (threadIdx.x + i * kThreads < size) tile.set(threadIdx.x + i * kThreads, x[i]);
  }
  if (!kSplit && factors.low != nullptr) {
    G16_NO_UNROLL
    for (uint32_t local = threadIdx.x; local < size; local += kThreads) {
      tile.set(local, tile.get(local) * factors[pass.global_index(local)]);
    }
  }
  __syncthreads();

  G16_NO_UNROLL
  for (int done = 0; done < pass.stages; done += 2) {
    const int count = min(2, pass.stages - done);
    const int low = pass.column_bits + (kSplit ? pass.stages - done - count : done);
    const auto spread = [&](uint32_t i) {
      return (i >> low << (low + count)) | (i & ((1u << low) - 1));
    };
    if (count == 1) {
      G16_NO_UNROLL
      for (uint32_t i = threadIdx.x; i < size / 2; i += kThreads) {
        const uint32_t first = spread(i), k = pass.block_of(first, low);
        Fr u = tile.get(first), v = tile.get(first + (1u << low));
        kSplit ? split_butterfly(u, v, twiddles, k) : join_butterfly(u, v, twiddles, k);
        tile.set(first, u);
        tile.set(first + (1u << low), v);
      }
    } else if (threadIdx.x < size / 4) {
      const uint32_t first = spread(threadIdx.x), k = pass.block_of(first, low + 1);
      G16_UNROLL
      for (int i = 0; i < 4; ++i) x[i] = tile.get(first + (i << low));
      k == 0 ? two_stages<kSplit, true>(x, twiddles, 0) : two_stages<kSplit, false>(x, twiddles, k);
      G16_UNROLL
      for (int i = 0; i < 4; ++i) tile.set(first + (i << low), x[i]);
    }
    __syncthreads();
  }

  for (uint32_t local = threadIdx.x; local < size; local += kThreads) {
    output[pass.global_index(local)] = tile.get(local);
  }
}

template <class Fr>
__global__ void expand_powers(PowersView<Fr> powers, size_t count, Fr* output) {
  const size_t i = gpu::thread_index();
  if (i < count) output[i] = powers[i];
}

template <class Fr>
__global__ void swap_reversed(Fr* values, int log_size, Fr factor) {
  const size_t i = gpu::thread_index(), partner = reverse_bits(i, log_size);
  if (i >> log_size || partner < i) return;
  const Fr a = values[i] * factor, b = values[partner] * factor;
  values[i] = b;
  values[partner] = a;
}

}  // namespace

template <class Fr>
CudaNtt<Fr>::CudaNtt(const Domain<Fr>& domain, const gpu::Stream& stream)
    : log_size_(domain.log_size), twiddles_(domain.twiddle_count()) {
  const DevicePowers<Fr> powers(domain.twiddles(), stream);
  gpu::launch(expand_powers<Fr>, gpu::Grid::covering(domain.twiddle_count()), stream, powers.view(),
              domain.twiddle_count(), twiddles_.data());
  stream.wait();
}

template <class Fr>
void CudaNtt<Fr>::interpolate(const Fr* input, Fr* values, cudaStream_t stream) const {
  for (const Pass& pass : plan_passes(log_size_)) {
    gpu::launch(ntt_pass<Fr, true>, {size_t{1} << (log_size_ - pass.log_tile), kThreads}, stream,
                input, values, twiddles_.data(), pass, PowersView<Fr>{});
    input = values;
  }
}

template <class Fr>
void CudaNtt<Fr>::evaluate(Fr* values, const PowersView<Fr>* factors, cudaStream_t stream) const {
  const std::vector<Pass> passes = plan_passes(log_size_);
  for (auto pass = passes.rbegin(); pass != passes.rend(); ++pass, factors = nullptr) {
    gpu::launch(ntt_pass<Fr, false>, {size_t{1} << (log_size_ - pass->log_tile), kThreads}, stream,
                values, values, twiddles_.data(), *pass, factors ? *factors : PowersView<Fr>{});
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
