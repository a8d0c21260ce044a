// Shortens the sorted entries before accumulate.cuh sees them, by adding neighbours in affine
// coordinates: 6 products an addition instead of 10, with one inversion shared by a whole batch.
//
// The sort pads each bucket to a multiple of 2^halvings entries, so neighbours always share one.
// A block takes a tile of the list through every halving, with the stages between in its own
// scratch. Each halving is two passes: running products of the denominators forward, and the
// additions backward.
#pragma once

#include <algorithm>

#include "msm/stages.cuh"

namespace g16 {

// The points that a block works on at once: a row.
template <class F>
constexpr uint32_t kRowPoints = kPointThreads / Lanes<F>::kCount;

// The inputs of one halving.
template <class F>
struct PairSource {
  const Affine<F>* points;
  const uint2* entries;  // If null, the points are in order.
  uint32_t pairs;        // Those past this many are infinity.

  __device__ uint2 entries_of(uint32_t pair) const {
    if (pair >= pairs) return {kNone, kNone};
    return entries == nullptr ? uint2{2 * pair, 2 * pair + 1} : __ldg(&entries[pair]);
  }

  __device__ Held<F> x(uint32_t entry) const {
    return entry == kNone ? Held<F>::zero() : Lanes<F>::load(points[entry & ~kSubtract].x);
  }

  __device__ Held<F> y(uint32_t entry) const {
    const Held<F> stored =
        entry == kNone ? Held<F>::zero() : Lanes<F>::load(points[entry & ~kSubtract].y);
    return entry & kSubtract ? -stored : stored;
  }
};

// How two points are joined. Only infinity has x = 0: any other such point would have order 3.
template <class F>
struct Chord {
  Held<F> run;  // The slope's denominator; never zero.
  bool no_first, no_second, is_tangent = false, is_vertical = false;

  __device__ Chord(const PairSource<F>& source, uint2 pair, const Held<F>& x1, const Held<F>& x2)
      : run(x2 - x1), no_first(x1.is_zero()), no_second(x2.is_zero()) {
    const bool same_x = run.is_zero() && !no_first;
    if (__any_sync(kWholeWarp, same_x)) {
      const Held<F> y_sum = source.y(pair.x) + source.y(pair.y);
      is_vertical = y_sum.is_zero() && same_x;
      is_tangent = same_x && !is_vertical;
      if (is_tangent) run = y_sum;
    }
    if (!has_slope()) run = Held<F>::one();
  }

  __device__ bool has_slope() const { return !no_first && !no_second && !is_vertical; }
};

// A thread's running product, kept in the warp's own part of an output row until that is written.
// It lies in planes there, so that the warp's accesses are contiguous.
template <class F>
struct ParkedProduct {
  static constexpr int kPlanes = sizeof(Held<F>) / sizeof(uint4);

  uint4* first;

  explicit __device__ ParkedProduct(Affine<F>* row)
      : first(reinterpret_cast<uint4*>(row + threadIdx.x / 32 * (32 / Lanes<F>::kCount)) +
              threadIdx.x % 32) {}

  __device__ void put(const Held<F>& product) const {
    uint4 planes[kPlanes];
    memcpy(planes, &product, sizeof product);
    G16_UNROLL
    for (int i = 0; i < kPlanes; ++i) first[32 * i] = planes[i];
  }

  __device__ Held<F> get() const {
    uint4 planes[kPlanes];
    G16_UNROLL
    for (int i = 0; i < kPlanes; ++i) planes[i] = first[32 * i];
    Held<F> product;
    memcpy(&product, planes, sizeof product);
    return product;
  }
};

// sums[i] = the sum of pair i, for `rows` rows. All threads of a block call.
template <class F>
__device__ __forceinline__ void add_pairs(const PairSource<F>& source, uint32_t rows,
                                          Affine<F>* sums) {
  using H = Held<F>;
  constexpr uint32_t kRow = kRowPoints<F>;
  const uint32_t slot = threadIdx.x / Lanes<F>::kCount;

  H product = H::one();
  uint2 upcoming = source.entries_of(slot);
  G16_NO_UNROLL
  for (uint32_t row = 0; row < rows; ++row) {
    const uint2 pair = upcoming;
    if (row + 1 < rows) upcoming = source.entries_of((row + 1) * kRow + slot);
    const Chord<F> chord(source, pair, source.x(pair.x), source.x(pair.y));
    ParkedProduct<F>(sums + row * kRow).put(product);
    product = product * chord.run;
  }

  H inverse = product.inverse();
  G16_NO_UNROLL
  for (uint32_t row = rows; row-- > 0;) {
    if (sizeof(H) > 32) __syncthreads();  // In step, for the instruction cache.
    const uint2 pair = upcoming;
    if (row > 0) upcoming = source.entries_of((row - 1) * kRow + slot);
    const H before = ParkedProduct<F>(sums + row * kRow).get();
    const H x1 = source.x(pair.x), x2 = source.x(pair.y), y1 = source.y(pair.x),
            y2 = source.y(pair.y);
    const Chord<F> chord(source, pair, x1, x2);
    __syncwarp();  // The row's products have been read.

    Affine<F>& sum = sums[row * kRow + slot];
    if (!chord.has_slope()) {
      store(sum, chord.is_vertical ? Affine<H>{}
                 : chord.no_first  ? Affine<H>{x2, y2}
                                   : Affine<H>{x1, y1});
    }
    H rise = y2 - y1;
    if (__any_sync(kWholeWarp, chord.is_tangent)) {
      const H square = x1.squared();
      if (chord.is_tangent) rise = square.doubled() + square;
    }
    const H x_sum = x1 + x2;
    const H inverse_run = inverse * before;
    inverse = inverse * chord.run;
    const H slope = rise * inverse_run;
    const H x = slope.squared() - x_sum;
    const H y = slope * (x1 - x) - y1;
    if (chord.has_slope()) store(sum, {x, y});
  }
  __syncthreads();
}

template <class F>
struct Halving {
  SortedDigits digits;
  uint32_t tile_rows;  // Of the result.
  uint32_t phases;     // Blocks per multiprocessor.
  Affine<F>* scratch;  // Per block: a tile after one halving, and after two.
  Affine<F>* result;   // In whole rows.

  G16_HD uint32_t first_stage_points() const {
    return tile_rows * kRowPoints<F> << (digits.halvings - 1);
  }
};

// Launch: at most the blocks that are resident at once. They share the list equally.
template <class F>
__global__ void __launch_bounds__(kPointThreads, kAdditionBlocks<F>)
    halve(const __grid_constant__ Halving<F> work, const Affine<F>* table) {
  constexpr uint32_t kRow = kRowPoints<F>;
  const int halvings = work.digits.halvings;
  const uint32_t entries = work.digits.offsets[work.digits.buckets];
  const uint64_t all_rows = ((entries >> halvings) + kRow - 1) / kRow;
  const uint32_t begin = all_rows * blockIdx.x / gridDim.x,
                 end = all_rows * (blockIdx.x + 1) / gridDim.x;
  Affine<F>* const scratch =
      work.scratch + size_t{blockIdx.x} * (work.first_stage_points() / 2 * 3);

  for (uint32_t row = begin, rows; row < end; row += rows) {
    const uint32_t tiles = (end - row + work.tile_rows - 1) / work.tile_rows;
    rows = (end - row + tiles - 1) / tiles;
    // Forward passes wait on memory and backward ones on the multiplier, so unequal first tiles
    // put neighbouring blocks out of phase.
    if (row == begin && tiles > 1)
      rows = max(1u, rows * (blockIdx.x * work.phases / gridDim.x + 1) / work.phases);

    const uint32_t first_pair = row * kRow << (halvings - 1);
    PairSource<F> source{table, reinterpret_cast<const uint2*>(work.digits.entries) + first_pair,
                         entries / 2 - first_pair};
    G16_NO_UNROLL
    for (int left = halvings - 1; left >= 0; --left) {
      Affine<F>* const sums =
          left == 0 ? work.result + size_t{row} * kRow
                    : scratch + (source.points == scratch ? work.first_stage_points() : 0);
      add_pairs(source, rows << left, sums);
      source = {sums, nullptr, kNone};
    }
  }
}

template <class F>
void Halver<F>::launch(const SortedDigits& digits, const Affine<F>* table, size_t most,
                       Affine<F>* result, Affine<F>* scratch, size_t scratch_points,
                       cudaStream_t stream) {
  const size_t rows_of_scratch = scratch_points / (kRowPoints<F> * 3 << digits.halvings >> 2);
  const size_t blocks = std::min({gpu::resident_blocks(halve<F>, kPointThreads), rows_of_scratch,
                                  gpu::divide_up(most, kRowPoints<F>)});
  const Halving<F> work{digits, uint32_t(rows_of_scratch / blocks), kAdditionBlocks<F>, scratch,
                        result};
  gpu::launch(halve<F>, {blocks, kPointThreads}, stream, work, table);
}

}  // namespace g16
