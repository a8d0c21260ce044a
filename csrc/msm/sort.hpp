// Sorts an MSM's non-zero digits by bucket, on the device. Calls queue work and return.
#pragma once

#include "field/uint.hpp"
#include "gpu/runtime.hpp"
#include "msm/lane_memory.hpp"

namespace g16 {

constexpr uint32_t kNone = 0xffffffff;
constexpr uint32_t kSubtract = 1u << 31;

struct Survey {
  BitLengths lengths;
  uint32_t first_out_of_range;  // Or kNone.
};

// Plain scalars, and where their points are in a table.
struct DeviceScalars {
  const Scalar* values;
  uint32_t count;
  uint32_t level_size;  // Points in each level of the table.

  // A WireSet's words and ranks: only members count, and `first_rank` has point 0. If null,
  // scalar i has point i.
  const uint64_t* members = nullptr;
  const uint32_t* ranks = nullptr;
  uint32_t first_rank = 0;
};

// Bucket b has the entries from offsets[b] up to offsets[b + 1]. An entry is a place in the
// table, with kSubtract set if that point is to be subtracted.
struct SortedDigits {
  const uint32_t* entries;
  const uint32_t* offsets;
  const uint32_t* bare_offsets;  // What they would be with no padding.
  uint32_t buckets;
  int halvings;  // Each bucket is padded with kNone to a multiple of 2^halvings entries.
};

// Device memory for a sort. Only `entries` and the offsets are still needed after it.
struct SortBuffers {
  uint32_t* entries;
  uint32_t* offsets;       // One more than the buckets,
  uint32_t* bare_offsets;  // and as many of these.
  uint32_t* cursors;       // One per bucket.
  uint32_t* bins;          // kSortBinWords of them.
  void* scratch;           // Eight bytes per entry.
};

template <class Fr>
struct DigitKernels {
  // With `montgomery`, also makes the scalars plain, in place.
  static void survey(Scalar* scalars, size_t count, bool montgomery, Survey* result,
                     cudaStream_t stream);

  static SortedDigits sort(const DeviceScalars& scalars, const Round& round,
                           const SortBuffers& buffers, cudaStream_t stream);
};

}  // namespace g16
