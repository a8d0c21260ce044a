// Decides, before anything is allocated, how a key will use the device's memory.
#pragma once

#include <limits>

#include "groth16/cuda_quotient.hpp"
#include "msm/cuda_bases.hpp"

namespace g16 {

struct DeviceLayout {
  // Streamed: no point stays on the device, and the quotient takes the wires' place.
  bool streamed;
  TableShape wire_tables, quotient_table;
  MsmCapacity lane;
  MsmCapacity side_lane;  // For a short sum over B, whose time is all latency.
  size_t chunk;           // The PointStreamer's.
  size_t bytes;
};

// `a_points` and `b_points` are the sizes of those tables' levels.
template <class C>
DeviceLayout plan_device_layout(const KeyData& key, size_t a_points, size_t b_points,
                                const g16_options& options) {
  constexpr int kBits = C::Fr::kBits;
  constexpr size_t kG1 = sizeof(AffineOf<G1<C>>), kG2 = sizeof(AffineOf<G2<C>>);
  constexpr size_t kSmallestChunk = 128, kResidentChunk = 1 << 16, kLargestChunk = 1 << 24;
  const size_t budget = gpu::usable_memory(options.device_memory), wires = key.wires();
  const size_t fixed = CudaQuotient<C>::device_bytes(key) + 2 * DeviceWireSet::device_bytes(wires) +
                       2 * sizeof(Survey);
  const size_t whole_chunk =
      std::max(kSmallestChunk, size_t{1} << ceil_log2(2 * std::max(wires, key.domain())));

  // The streamer is for B in G1 alone, which only test blinding reads.
  const size_t chunk = std::min(kResidentChunk, whole_chunk);
  const MsmCapacity side_lane{std::min<size_t>(1 << 22, 32 * b_points),
                              std::min<size_t>(1 << 17, 4 * b_points), 0};
  const size_t beside_tables = fixed + MsmLane::device_bytes(side_lane, 2 * kG2) +
                               (wires + key.domain()) * sizeof(Scalar) +
                               PointStreamer<C>::device_bytes(chunk);
  const double dense_share =
      options.dense_share > 0 && options.dense_share < 1 ? options.dense_share : 1;
  const double wire_weight =
      (a_points + wires + 3.0 * b_points) / wires;  // G2 costs about three G1.
  const size_t wire_level_bytes = (a_points + wires) * kG1 + b_points * kG2;
  const auto for_quotient =
      table_options(key.h.count, plain_table<G1<C>>(), 1, options.expected_proofs);
  DeviceLayout best{};
  double least = std::numeric_limits<double>::infinity();
  for (const TableOption& w :
       table_options(wires, plain_table<G2<C>>(), dense_share, options.expected_proofs)) {
    for (const TableOption& q : for_quotient) {
      const MsmCapacity lane = w.lane.joined(q.lane);
      const size_t bytes = beside_tables + w.shape.levels * wire_level_bytes +
                           q.shape.levels * key.h.count * kG1 +
                           MsmLane::device_bytes(lane, 2 * kG2);
      const double cost = wire_weight * w.cost + q.cost;
      if (bytes > budget || !(cost < least)) continue;
      best = {false, w.shape, q.shape, lane, side_lane, chunk, bytes};
      least = cost;
    }
  }
  if (best.bytes != 0) return best;

  for (size_t size = std::min(kLargestChunk, whole_chunk); size >= kSmallestChunk; size /= 2) {
    const MsmCapacity lane = capacity_for(size, {kBits});
    best = {true,
            {kBits},
            {kBits},
            lane,
            {},
            size,
            fixed + std::max(wires, key.domain()) * sizeof(Scalar) +
                PointStreamer<C>::device_bytes(size) + MsmLane::device_bytes({}, 2 * kG2) +
                MsmLane::device_bytes(lane, 2 * kG2)};
    if (best.bytes <= budget) return best;
  }
  throw Error(G16_OUT_OF_MEMORY, key.name,
              text("a proof needs at least ", best.bytes, " bytes of GPU memory, and ", budget,
                   " may be used"),
              "raise the device memory budget, free the GPU, or use `--backend cpu`");
}

}  // namespace g16
