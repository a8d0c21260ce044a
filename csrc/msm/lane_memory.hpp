// What an MSM needs of the device's memory. Sizes only, so that planning needs no CUDA.
#pragma once

#include "msm/plan.hpp"

namespace g16 {

// A table of one level, for the planner.
template <class G>
constexpr TableShape plain_table() {
  // An affine addition's time over a mixed one's, on an H100. The smaller the field, the sooner
  // its extra loads reach the memory's limit.
  constexpr size_t kBytes = sizeof(typename G::Field);
  return {G::Curve::Fr::kBits, 1, kBytes == 32 ? 1 : kBytes == 48 ? 0.8 : 0.62};
}

// Where sum_buckets keeps its points, in one scratch buffer: the halved list, and after it first
// the halving's stages and then the buckets, spills and lines.
struct BucketLayout {
  static constexpr size_t kShortestSlice = 16, kMaxSlices = 1 << 20, kMaxLines = 1 << 16;
  static constexpr size_t kMaxStageBytes = size_t{5} << 29;  // Batches of about 256.
  static constexpr size_t kSlack = 1024;                     // For whole rows and tiles.

  size_t halved, stages, buckets, slices, lines, bytes;

  BucketLayout(MsmCapacity capacity, size_t affine_bytes)
      : halved(capacity.halved == 0 ? 0 : capacity.halved + kSlack),
        stages(capacity.halved == 0
                   ? 0
                   : std::min(kMaxStageBytes / affine_bytes, capacity.entries + kSlack)),
        buckets(capacity.buckets),
        slices(std::min(kMaxSlices, capacity.entries / kShortestSlice + 1)),
        lines(std::min(kMaxLines, buckets)),
        bytes(halved * affine_bytes +
              std::max(stages * affine_bytes, (buckets + slices + lines) * 2 * affine_bytes +
                                                  slices * sizeof(uint32_t))) {}
};

constexpr size_t kSortBinWords = 3 * 2049;

// The sorted entries, and the buckets' offsets and cursors.
inline size_t lane_words(MsmCapacity capacity) {
  return capacity.entries + 3 * capacity.buckets + 2 + kSortBinWords;
}

// The sort's, and then the buckets'. `affine_bytes` is that of the largest group to be served.
inline size_t lane_scratch_bytes(MsmCapacity capacity, size_t affine_bytes) {
  return std::max(capacity.entries * 8, BucketLayout(capacity, affine_bytes).bytes);
}

inline size_t lane_bytes(MsmCapacity capacity, size_t affine_bytes) {
  return lane_words(capacity) * sizeof(uint32_t) + lane_scratch_bytes(capacity, affine_bytes);
}

}  // namespace g16
