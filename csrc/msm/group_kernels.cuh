// Defines GroupKernels, for the units that instantiate it.
#pragma once

#include "msm/reduce.cuh"
#include "msm/table_kernels.cuh"

namespace g16 {

template <class G>
void GroupKernels<G>::sum_buckets(const SortedDigits& digits, const Round& round,
                                  const Point* table, void* scratch, Sum* partial_sums,
                                  gpu::PhaseTimer& timer, const char* phase, cudaStream_t stream) {
  using F = typename G::Field;
  const BucketLayout layout({round.entries, digits.buckets});
  Sum* const buckets = static_cast<Sum*>(scratch);
  Sum* const spills = buckets + layout.buckets;
  Sum* const lines = spills + layout.slices;
  const Slices<F> slices{digits, slice_count<F>(round.entries, layout.slices), buckets, spills,
                         reinterpret_cast<uint32_t*>(lines + layout.lines)};
  timer.measure(phase, stream, [&] {
    gpu::launch(accumulate<F>, grid_for_points<F>(slices.count), stream, slices, table);
  });
  timer.measure("reduce", stream, [&] {
    launch_reduction<F>(
        {{}, 0, slices, round.width / 2, (round.width - 1) / 2, lines, partial_sums}, stream);
  });
}

}  // namespace g16
