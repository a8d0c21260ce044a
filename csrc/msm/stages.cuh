// The stages before and after accumulate.cuh, each compiled in a unit of its own.
#pragma once

#include "msm/accumulate.cuh"
#include "msm/group_kernels.hpp"

namespace g16 {

template <class F>
struct Halver {
  // `most` bounds the result's points. `scratch_points` must allow one block a tile of one row.
  static void launch(const SortedDigits& digits, const Affine<F>* table, size_t most,
                     Affine<F>* result, Affine<F>* scratch, size_t scratch_points,
                     cudaStream_t stream);
};

template <class F>
struct Reducer {
  // Merges the spills, and sums each set of 2^(width - 1) buckets into `width` points.
  static void launch(const Slices<F>& slices, int width, Xyzz<F>* lines, Xyzz<F>* partial_sums,
                     cudaStream_t stream);
};

}  // namespace g16
