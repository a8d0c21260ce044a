// Decides, before anything is allocated, how a key will use the device's memory. Sizes only, so
// that it needs no CUDA.
#pragma once

#include <string>

#include "msm/lane_memory.hpp"

namespace g16 {

// A count of points for each of a key's lists.
struct ListSizes {
  size_t a, b, l, h;
};

struct KeySizes {
  std::string name;
  size_t wires, domain;
  ListSizes stored;
  size_t finite_a, finite_b;  // Those that a whole table needs.
  TableShape g1, g2;          // Their plain tables.
  size_t g1_bytes;            // Of an affine point.
  size_t shared_bytes;        // Twiddles and matrices.
};

struct DeviceLayout {
  // Streamed: only the first `resident` points of each list stay on the device, with no tables.
  // They are summed `span` at a time, and the quotient takes the wires' place.
  bool streamed;
  ListSizes resident;
  size_t span;
  size_t chunk;  // The PointStreamer's.

  TableShape wire_tables, quotient_table;
  MsmCapacity for_wires, for_quotient;  // One lane serves both, the second in G1 alone.
  MsmCapacity side_lane;                // For a short sum over B, whose time is all latency.

  // Further workspaces, of one stream and lane each, so that small proofs run side by side.
  size_t narrow_workspaces;

  size_t bytes;

  MsmCapacity lane() const { return for_wires.joined(for_quotient); }
  // A sum over B in G1 may take the entries of one use with the buckets of the other.
  size_t scratch_bytes(size_t g1_bytes) const {
    return std::max(lane_scratch_bytes(for_wires, 2 * g1_bytes),
                    lane_scratch_bytes(lane(), g1_bytes));
  }
};

// The full values of a packed witness that the device takes at once.
inline size_t staged_values(size_t wires) { return wires / 32 + 64; }

// The least budget that keeps every point on the device.
size_t least_resident_bytes(const KeySizes& key, uint32_t uses, double dense_share);

// The least budget that plan_device_layout accepts.
size_t least_device_bytes(const KeySizes& key, uint32_t uses, double dense_share);

// The quickest layout within `budget`. 0 uses are very many, and a dense share of 0 is unknown.
DeviceLayout plan_device_layout(const KeySizes& key, size_t budget, uint32_t uses,
                                double dense_share);

// Of the bytes of the key's points.
double resident_share(const KeySizes& key, const DeviceLayout& layout);

}  // namespace g16
