// From sorted digits to buckets.
//
// The entries are cut into equal slices, a thread to each, with no regard for where buckets end:
// no distribution of scalars can unbalance that. A bucket belongs to the slice in which it starts.
// A slice that starts inside one leaves its share as a spill, for spills.cuh to merge.
#pragma once

#include <algorithm>

#include "curve/sum_runs.cuh"
#include "msm/sort.hpp"

namespace g16 {

template <class F>
struct Slices {
  SortedDigits digits;
  int halvings;  // Those done: the digits' own, or 0 to skip their padding here.
  uint32_t count;
  Xyzz<F>* buckets;
  Xyzz<F>* spills;
  uint32_t* spill_buckets;  // kNone for a slice with no spill.

  __device__ uint32_t start_of(uint32_t bucket) const {
    return __ldg(&digits.offsets[bucket]) >> halvings;
  }
  // After halving, the points themselves are in order.
  __device__ uint32_t entry(uint32_t place) const {
    return halvings ? place : __ldg(&digits.entries[place]);
  }
  __device__ uint32_t entries() const { return start_of(digits.buckets); }
  __device__ uint32_t length() const { return (entries() + count - 1) / count; }

  // The bucket that holds entry `place`, which is `first` or a later one.
  __device__ uint32_t bucket_of(uint32_t place, uint32_t first) const {
    uint32_t step = 1;
    const auto starts_by_then = [&] {
      return first + step < digits.buckets && start_of(first + step) <= place;
    };
    for (; starts_by_then(); step *= 2) first += step;
    while ((step /= 2) > 0) first += starts_by_then() ? step : 0;
    return first;
  }
};

// A run is the part of a bucket that lies in this slice.
template <class F>
class SliceWalk {
 public:
  using Term = Affine<Held<F>>;

  __device__ SliceWalk(const Slices<F>& slices, const Affine<F>* table, uint32_t slice)
      : slices_(slices), table_(table) {
    if (slice >= slices.count) return;
    place_ = slice * slices.length();
    end_ = min(place_ + slices.length(), slices.entries());
    bool spills = false;
    if (place_ < end_) {
      enter_bucket(0);
      spills = slices.start_of(bucket_) != place_;
      if (spills) target = &slices.spills[slice];
      upcoming_ = slices.entry(place_);
    }
    slices.spill_buckets[slice] = spills ? bucket_ : kNone;
  }

  __device__ bool advance() {
    if (place_ == run_end_) return false;
    entry_ = upcoming_;
    if (++place_ < end_) upcoming_ = slices_.entry(place_);
    return true;
  }

  __device__ void next_run() {
    target = nullptr;
    if (place_ == end_) return;
    enter_bucket(bucket_ + 1);
    advance();
  }

  __device__ bool load_finite(Term& term) const {
    if (entry_ == kNone) return false;
    const Affine<F>& stored = table_[entry_ & ~kSubtract];
    term = load(stored);
    if (is_stored_zero(stored.y, term.y)) return false;  // Neither curve has a point of order 2.
    if (entry_ & kSubtract) term.y = -term.y;
    return true;
  }

  Xyzz<F>* target = nullptr;

 private:
  __device__ void enter_bucket(uint32_t first) {
    bucket_ = slices_.bucket_of(place_, first);
    run_end_ = min(end_, slices_.start_of(bucket_ + 1));
    target = &slices_.buckets[bucket_];
  }

  const Slices<F>& slices_;
  const Affine<F>* table_;
  uint32_t place_ = 0, run_end_ = 0, end_ = 0, bucket_ = 0, entry_ = 0, upcoming_ = 0;
};

// Writes every bucket that has entries, and no other. Launch: a thread (or pair) per slice.
template <class F>
__global__ void __launch_bounds__(kPointThreads, kAdditionBlocks<F>)
    accumulate(const __grid_constant__ Slices<F> slices, const Affine<F>* __restrict__ table) {
  SliceWalk<F> walk(slices, table, point_index<F>());
  sum_runs<F>(walk);
}

// Whole waves, so that none runs part empty. Several, so that blocks drift apart and cover for
// each other's loads, as long as slices stay long enough for their spills not to matter.
template <class F>
uint32_t slice_count(size_t entries, size_t most) {
  constexpr size_t kLongSlice = 160;
  const size_t wave =
      gpu::resident_blocks(accumulate<F>, kPointThreads) * kPointThreads / Lanes<F>::kCount;
  if (most < wave) return most;
  return wave * std::clamp<size_t>(entries / (wave * kLongSlice), 1, most / wave);
}

}  // namespace g16
