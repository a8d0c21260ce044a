// Shortens the sorted entries before accumulate.cuh sees them, by adding neighbours in affine
// coordinates: 6 products an addition instead of 10, with one inversion shared by a whole batch.
// In G2 it is the denominators' norms that are inverted, so half of those products are in Fp.
//
// The sort pads each bucket to a multiple of 2^halvings entries, so neighbours always share one.
// A block takes a tile of the list through every halving, with the stages between in its own
// scratch. Each halving is two passes: running products of the denominators forward, and the
// additions backward. A thread has one addition in each row.
#pragma once

#include <algorithm>

#include "msm/pair_stage.cuh"
#include "msm/stages.cuh"

namespace g16 {

constexpr uint32_t kRowPoints = kPointThreads;

// Per multiprocessor.
template <class F>
constexpr int kHalvingBlocks = sizeof(F) < 96 ? 3 : 2;

// The inputs of one halving.
template <class F>
struct PairSource {
  PointList<F> points;
  const uint2* entries;  // If null, the points are in order.
  uint32_t pairs;        // Those past this many are infinity.

  __device__ uint2 entries_in(uint32_t row) const {
    const uint32_t pair = row * kRowPoints + threadIdx.x;
    if (pair >= pairs) return {kNone, kNone};
    return entries == nullptr ? uint2{2 * pair, 2 * pair + 1} : __ldg(&entries[pair]);
  }
};

// What the forward pass leaves for the backward one: the product of the earlier rows' divisors,
// and this row's divisor unless that is just its run.
template <class F, bool kInG2 = Lanes<F>::kCount == 2>
struct Parked {
  Whole<F> before;

  static __device__ Whole<F> divisor_of(const Whole<F>& run) { return run; }
  static __device__ Parked of(const Whole<F>& before, const Whole<F>&) { return {before}; }

  // `inverse` is that of all divisors up to this one, and becomes that of those before.
  __device__ Whole<F> slope(const Whole<F>& rise, const Whole<F>& run, bool has_slope,
                            Whole<F>& inverse) const {
    const Whole<F> inverse_run = inverse * before;
    inverse = inverse * choose(has_slope, run, Whole<F>::one());
    return rise * inverse_run;
  }
};

template <class F>
struct Parked<F, true> {
  using Base = typename Whole<F>::Base;

  Base before, divisor;

  static __device__ Base divisor_of(const Whole<F>& run) { return run.norm(); }
  static __device__ Parked of(const Base& before, const Base& divisor) { return {before, divisor}; }

  __device__ Whole<F> slope(const Whole<F>& rise, const Whole<F>& run, bool, Base& inverse) const {
    const Base inverse_norm = inverse * before;
    inverse = inverse * divisor;
    return rise * (run.conjugate() * inverse_norm);
  }
};

// How two points are joined. Only infinity has x = 0: any other such point would have order 3.
template <class W>
struct Chord {
  W run;  // The slope's denominator, if there is a slope.
  bool no_first, no_second, is_tangent = false, is_vertical = false;

  // Calls y_sum() only where the x's are equal.
  template <class YSum>
  __device__ __forceinline__ Chord(const W& x1, const W& x2, const YSum& y_sum)
      : run(x2 - x1), no_first(x1.is_zero()), no_second(x2.is_zero()) {
    if (__builtin_expect(run.is_zero() && !no_first, 0)) {
      run = y_sum();
      is_vertical = run.is_zero();
      is_tangent = !is_vertical;
    }
    __syncwarp();
  }

  __device__ bool has_slope() const { return !no_first && !no_second && !is_vertical; }
};

template <class W>
__device__ __forceinline__ W signed_y(const W& y, uint32_t entry) {
  return entry & kSubtract ? -y : y;
}

// Where a warp parks its values until it writes this row's sums there.
template <class F>
__device__ __forceinline__ Whole<F>* room_in(const PointList<F>& sums, uint32_t row) {
  return sums.x(row * kRowPoints + threadIdx.x / 32 * 32);
}

// Returns the product of all this thread's divisors.
template <class F>
__device__ __forceinline__ auto multiply_divisors(const PairSource<F>& source, uint32_t rows,
                                                  const PointList<F>& sums) {
  using Base = typename Whole<F>::Base;
  const PairStage<F> stage;
  Base product = Base::one();
  uint2 staged = source.entries_in(0), upcoming = source.entries_in(min(1u, rows - 1));
  stage.template fetch<false>(source.points, staged);
  G16_NO_UNROLL
  for (uint32_t row = 0; row < rows; ++row) {
    stage.wait();
    const Chord<Whole<F>> chord(stage.read(stage.kX1), stage.read(stage.kX2), [&] {
      return signed_y(*source.points.y(staged.x & ~kSubtract), staged.x) +
             signed_y(*source.points.y(staged.y & ~kSubtract), staged.y);
    });
    stage.release();
    if (row + 1 < rows) stage.template fetch<false>(source.points, staged = upcoming);
    if (row + 2 < rows) upcoming = source.entries_in(row + 2);

    const Base divisor = choose(chord.has_slope(), Parked<F>::divisor_of(chord.run), Base::one());
    stage.park(Parked<F>::of(product, divisor), room_in(sums, row));
    product = product * divisor;
  }
  return product;
}

// sums[i] = the sum of pair i, for `rows` rows. All threads of a block call.
template <class F>
__device__ __forceinline__ void add_pairs(const PairSource<F>& source, uint32_t rows,
                                          const PointList<F>& sums) {
  using W = Whole<F>;
  auto inverse = multiply_divisors(source, rows, sums).inverse();

  const PairStage<F> stage;
  const auto fetch = [&](uint2 pair, uint32_t row) {
    stage.template fetch<true>(source.points, pair);
    stage.fetch_parked(room_in(sums, row));
  };
  uint2 staged = source.entries_in(rows - 1), upcoming = source.entries_in(max(2u, rows) - 2);
  fetch(staged, rows - 1);
  G16_NO_UNROLL
  for (uint32_t row = rows; row-- > 0;) {
    __syncthreads();  // In step, for the instruction cache.
    stage.wait();
    const W x1 = stage.read(stage.kX1), x2 = stage.read(stage.kX2);
    const W y1 = signed_y(stage.read(stage.kY1), staged.x),
            y2 = signed_y(stage.read(stage.kY2), staged.y);
    const Chord<W> chord(x1, x2, [&] { return y1 + y2; });
    const uint32_t place = row * kRowPoints + threadIdx.x;
    if (!chord.has_slope()) {
      *sums.x(place) = chord.is_vertical ? W{} : choose(chord.no_first, x2, x1);
      *sums.y(place) = chord.is_vertical ? W{} : choose(chord.no_first, y2, y1);
    }
    W rise = y2 - y1;
    const W x_sum = x1 + x2;
    const auto parked = stage.template read<Parked<F>>(stage.kParked);
    stage.release();
    if (row > 0) fetch(staged = upcoming, row - 1);
    if (row > 1) upcoming = source.entries_in(row - 2);

    if (__builtin_expect(__any_sync(kWholeWarp, chord.is_tangent), 0)) {
      const W square = x1.squared();
      if (chord.is_tangent) rise = square.doubled() + square;
    }
    const W slope = parked.slope(rise, chord.run, chord.has_slope(), inverse);
    const W x = slope.squared() - x_sum;
    if (chord.has_slope()) *sums.x(place) = x;
    const W y = slope * (x1 - x) - y1;
    if (chord.has_slope()) *sums.y(place) = y;
  }
  __syncthreads();
}

template <class F>
struct Halving {
  SortedDigits digits;
  uint32_t tile_rows;  // Of the result.
  Affine<F>* scratch;  // Per block: a tile after one halving, and after two.
  Affine<F>* result;   // In whole rows.

  G16_HD uint32_t first_stage_points() const {
    return tile_rows * kRowPoints << (digits.halvings - 1);
  }
};

// Launch: at most the blocks that are resident at once. They share the list equally.
template <class F>
__global__ void __launch_bounds__(kPointThreads, kHalvingBlocks<F>)
    halve(const __grid_constant__ Halving<F> work, const Affine<F>* table) {
  const int halvings = work.digits.halvings;
  const uint32_t entries = work.digits.offsets[work.digits.buckets];
  const uint64_t all_rows = ((entries >> halvings) + kRowPoints - 1) / kRowPoints;
  const uint32_t begin = all_rows * blockIdx.x / gridDim.x,
                 end = all_rows * (blockIdx.x + 1) / gridDim.x;

  for (uint32_t row = begin, rows; row < end; row += rows) {
    const uint32_t tiles = (end - row + work.tile_rows - 1) / work.tile_rows;
    rows = (end - row + tiles - 1) / tiles;
    // Forward passes wait on memory and backward ones on the multiplier, so unequal first tiles
    // put neighbouring blocks out of phase.
    constexpr uint32_t kPhases = kHalvingBlocks<F>;
    if (row == begin && tiles > 1)
      rows = max(1u, rows * (blockIdx.x * kPhases / gridDim.x + 1) / kPhases);

    const uint32_t first_pair = row * kRowPoints << (halvings - 1);
    PairSource<F> source{PointList<F>::of(table),
                         reinterpret_cast<const uint2*>(work.digits.entries) + first_pair,
                         entries / 2 - first_pair};
    G16_NO_UNROLL
    for (int done = 0; done < halvings; ++done) {
      // The stages keep their x's apart, which is all that a forward pass reads.
      const uint32_t first = work.first_stage_points(), left = halvings - 1 - done;
      Affine<F>* const own = work.scratch + size_t{blockIdx.x} * (first / 2 * 3);
      const PointList<F> sums = left == 0
                                    ? PointList<F>::of(work.result + size_t{row} * kRowPoints)
                                    : PointList<F>{&own[done % 2 * first].x, 1, first >> done};
      add_pairs(source, rows << left, sums);
      source = {sums, nullptr, kNone};
    }
  }
}

template <class F>
void Halver<F>::launch(const SortedDigits& digits, const Affine<F>* table, size_t most,
                       Affine<F>* result, Affine<F>* scratch, size_t scratch_points,
                       cudaStream_t stream) {
  constexpr size_t kShared = kPointThreads * PairStage<F>::kBytesPerThread;
  const size_t rows_of_scratch = scratch_points / (kRowPoints * 3 << digits.halvings >> 2);
  const size_t blocks = std::min({gpu::resident_blocks(halve<F>, kPointThreads, kShared),
                                  rows_of_scratch, gpu::divide_up(most, kRowPoints)});
  const Halving<F> work{digits, uint32_t(rows_of_scratch / blocks), scratch, result};
  gpu::launch(halve<F>, {blocks, kPointThreads, kShared}, stream, work, table);
}

}  // namespace g16
