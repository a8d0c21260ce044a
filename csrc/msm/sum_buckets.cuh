// Takes one round of an MSM through its stages.
#pragma once

#include "msm/stages.cuh"

namespace g16 {

template <class G>
void GroupKernels<G>::sum_buckets(const SortedDigits& digits, const Round& round,
                                  const Point* table, void* scratch, Sum* partial_sums,
                                  gpu::PhaseTimer& timer, const char* phase, cudaStream_t stream) {
  using F = typename G::Field;
  const BucketLayout layout(round.needs(), sizeof(Point));
  // A group that gains nothing from halving may still share a padded sort with one that does.
  constexpr bool kHalves = plain_table<G>().affine_cost < 1;
  const int halvings = kHalves ? round.halvings : 0;
  const size_t length = halvings ? round.padded_entries() >> halvings : round.entries;
  Point* const halved = static_cast<Point*>(scratch);
  Sum* const buckets = reinterpret_cast<Sum*>(halved + layout.halved);
  Sum* const spills = buckets + layout.buckets;
  Sum* const lines = spills + layout.slices;
  const size_t most_slices = std::min(layout.slices, length / BucketLayout::kShortestSlice + 1);
  const Slices<F> slices{digits,  halvings, slice_count<F>(length, most_slices),
                         buckets, spills,   reinterpret_cast<uint32_t*>(lines + layout.lines)};
  timer.measure(phase, stream, [&] {
    if constexpr (kHalves) {
      if (halvings != 0)
        Halver<F>::launch(digits, table, length, halved, halved + layout.halved, layout.stages,
                          stream);
    }
    gpu::launch(accumulate<F>, grid_for_points<F>(slices.count), stream, slices,
                halvings ? halved : table);
  });
  timer.measure("reduce", stream,
                [&] { Reducer<F>::launch(slices, round.width, lines, partial_sums, stream); });
}

}  // namespace g16
