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

// Places count the points that halving left, or else the entries without their padding.
template <class F>
struct Slices {
  SortedDigits digits;
  int halvings;  // Those done: the digits' own, or 0 to skip their padding here.
  uint32_t count;
  Xyzz<F>* buckets;
  Xyzz<F>* spills;
  uint32_t* spill_buckets;  // kNone for a slice with no spill.

  __device__ uint32_t start_of(uint32_t bucket) const {
    return __ldg(&(halvings ? digits.offsets : digits.bare_offsets)[bucket]) >> halvings;
  }

  // Where a bucket's entries lie, and where the next one's do if it ends at `index`.
  __device__ uint32_t first_index(uint32_t bucket) const {
    return __ldg(&digits.offsets[bucket]) >> halvings;
  }
  __device__ uint32_t past_padding(uint32_t index) const {
    const uint32_t mask = (1u << (digits.halvings - halvings)) - 1;
    return (index + mask) & ~mask;
  }

  // After halving, the points themselves are in order.
  __device__ uint32_t entry(uint32_t index) const {
    return halvings ? index : __ldg(&digits.entries[index]);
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
    const uint32_t place = slice * slices.length();
    end_ = min(place + slices.length(), slices.entries());
    uint32_t skipped = 0;
    if (place < end_) {
      bucket_ = slices.bucket_of(place, 0);
      skipped = place - slices.start_of(bucket_);
      begin_run(place, slices.first_index(bucket_) + skipped);
      if (skipped != 0) target = &slices.spills[slice];
      upcoming_ = slices.entry(index_);
    }
    slices.spill_buckets[slice] = skipped != 0 ? bucket_ : kNone;
  }

  __device__ bool advance() {
    if (index_ == run_end_) return false;
    entry_ = upcoming_;
    const bool ends_run = ++index_ == run_end_;
    if (!ends_run || end_ != kLastRun)
      upcoming_ = slices_.entry(ends_run ? slices_.past_padding(index_) : index_);
    return true;
  }

  __device__ void next_run() {
    target = nullptr;
    if (end_ == kLastRun) return;
    const uint32_t place = slices_.start_of(bucket_ + 1);
    bucket_ = slices_.bucket_of(place, bucket_ + 1);
    begin_run(place, slices_.past_padding(index_));
    advance();
  }

  __device__ bool load_finite(Term& term) const {
    const Affine<F>& stored = table_[entry_ & ~kSubtract];
    term = load(stored);
    if (is_stored_zero(stored.y, term.y)) return false;  // Neither curve has a point of order 2.
    if (entry_ & kSubtract) term.y = -term.y;
    return true;
  }

  Xyzz<F>* target = nullptr;

 private:
  static constexpr uint32_t kLastRun = 0;

  __device__ void begin_run(uint32_t place, uint32_t index) {
    const uint32_t bucket_end = slices_.start_of(bucket_ + 1);
    index_ = index;
    run_end_ = index + min(end_, bucket_end) - place;
    if (bucket_end >= end_) end_ = kLastRun;
    target = &slices_.buckets[bucket_];
  }

  const Slices<F>& slices_;
  const Affine<F>* table_;
  uint32_t index_ = 0, run_end_ = 0;  // Indices.
  uint32_t end_ = 0;                  // A place, or kLastRun.
  uint32_t bucket_ = 0, entry_ = 0, upcoming_ = 0;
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
