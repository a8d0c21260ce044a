// The kernels of one group. Calls queue work on their stream and return; pointers are the device's.
#pragma once

#include "curve/encoding.hpp"
#include "msm/sort.hpp"

namespace g16 {

// A FixedBase's table.
template <class G>
struct GeneratorTable {
  const AffineOf<G>* points;
  int width, windows;
};

// A table of one level, for the planner.
template <class G>
constexpr TableShape plain_table() {
  // An affine addition's time over a mixed one's, on an H100. The smaller the field, the sooner
  // its extra loads reach the memory's limit.
  constexpr size_t kBytes = sizeof(typename G::Field);
  return {G::Curve::Fr::kBits, 1, kBytes == 32 ? 1 : kBytes == 48 ? 0.88 : 0.73};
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

template <class G>
struct GroupKernels {
  using Point = AffineOf<G>;
  using Sum = XyzzOf<G>;

  // In place. Lowers *first_bad to the index, counted from `first_index`, of any point that is out
  // of range or off the curve.
  static void decode(Point* points, size_t count, Encoding encoding, uint32_t first_index,
                     uint32_t* first_bad, cudaStream_t stream);

  // Both need `count` points of scratch.
  static void multiply_generator(const GeneratorTable<G>& table, const Scalar* logarithms,
                                 size_t count, Sum* scratch, Point* result, cudaStream_t stream);
  static void times_power_of_two(const Point* points, size_t count, int exponent, Sum* scratch,
                                 Point* result, cudaStream_t stream);

  // Writes round.width points per set. The set's sum is the last of them, plus 2^j times each
  // earlier one j.
  static void sum_buckets(const SortedDigits& digits, const Round& round, const Point* table,
                          void* scratch, Sum* partial_sums, gpu::PhaseTimer& timer,
                          const char* phase, cudaStream_t stream);
};

}  // namespace g16
