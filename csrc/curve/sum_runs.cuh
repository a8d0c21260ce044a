// The loop at the heart of the MSM: each thread (or pair) sums runs of points, of any lengths.
#pragma once

#include "curve/warp_point.cuh"

namespace g16 {

// Blocks per multiprocessor for a kernel of additions. These limits spill a few registers, and are
// faster all the same.
template <class F>
constexpr int kAdditionBlocks = sizeof(Held<F>) == 32 ? 4 : 3;

template <class F>
gpu::Grid grid_for_points(size_t count) {
  return gpu::Grid::covering(count * Lanes<F>::kCount, kPointThreads);
}

// For points known to be finite.
template <class H>
__device__ __forceinline__ Xyzz<H> as_xyzz(const Affine<H>& p) {
  return {p.x, p.y, H::one(), H::one()};
}

template <class H>
__device__ __forceinline__ const Xyzz<H>& as_xyzz(const Xyzz<H>& p) {
  return p;
}

// All threads of a block call. A Walk has:
//
//   Term              an Affine or an Xyzz, as held
//   target            where the current run's sum goes; null when there are no more runs
//   advance()         moves to the run's next term, or returns false
//   next_run()        moves to the next run's first term, or clears `target`
//   load_finite(term) loads the current term, and says whether it is finite
template <class F, class Walk>
__device__ __forceinline__ void sum_runs(Walk& walk) {
  // All but the smallest addition outgrow the instruction cache. Warps kept in step share their
  // misses, which is worth a tenth of the time.
  constexpr bool kInStep = sizeof(typename Walk::Term) * Lanes<F>::kCount > 64;

  Xyzz<Held<F>> sum{};
  bool empty = true;  // Then sum.zz is zero.
  for (;;) {
    // Each thread goes its own way until it has an addition to make, or is done.
    typename Walk::Term term{};
    bool adding = false;
    while (!adding && walk.target != nullptr) {
      if (!walk.advance()) {
        store(*walk.target, sum);
        sum.zz = Held<F>::zero();
        empty = true;
        walk.next_run();
        if (walk.target == nullptr) break;
      }
      if (!walk.load_finite(term)) continue;
      adding = !empty;
      if (empty) sum = as_xyzz(term);
      empty = false;
    }
    if (kInStep && !__syncthreads_or(adding)) break;
    if (!__any_sync(kWholeWarp, adding)) {
      if (kInStep) continue;
      break;
    }

    formulas::add(sum, term);  // Garbage in a thread that is done.
    const bool same_x = sum.zz.is_zero() && adding;
    if (__any_sync(kWholeWarp, same_x)) {
      const bool equal = sum.x.is_zero() && same_x;
      term = {};  // Loaded again, so that it need not outlive the addition's first products.
      if (equal) walk.load_finite(term);
      const Xyzz<Held<F>> twice = warp_doubled(as_xyzz(term));
      if (equal) sum = twice;
      empty = same_x && !equal;
    }
  }
}

}  // namespace g16
