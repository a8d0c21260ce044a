#include "groth16/device_layout.hpp"

#include <limits>

#include "support/error.hpp"

namespace g16 {
namespace {

constexpr size_t kScalarBytes = 32;
constexpr size_t kSmallestChunk = 128, kResidentChunk = 1 << 16, kLargestChunk = 1 << 24;
constexpr size_t kLongestSpan = 1 << 27;
constexpr double kG2Weight = 3;     // An addition in G2, in those of G1.
constexpr double kUploadCost = 15;  // A point of G1 from ordinary memory, likewise.

struct Candidate {
  DeviceLayout layout{};
  double cost = std::numeric_limits<double>::infinity();
  size_t least_bytes = SIZE_MAX;  // Of all that were considered.
};

double known_share(double share) { return share > 0 && share < 1 ? share : 1; }

// All but its lanes. `arrays` is the count of scalars in it.
size_t workspace_bytes(const KeySizes& key, size_t arrays) {
  constexpr size_t kSmallBuffers = 4096;
  const size_t words = (key.wires + 63) / 64;
  return arrays * kScalarBytes + words * (2 * 12 + 8) +
         staged_values(key.wires) * (kScalarBytes + 4) + kSmallBuffers;
}

size_t main_lane_bytes(const KeySizes& key, const DeviceLayout& layout) {
  return lane_words(layout.lane()) * sizeof(uint32_t) + layout.scratch_bytes(key.g1_bytes);
}

size_t g1_points_in(const ListSizes& lists) { return lists.a + 2 * lists.b + lists.l + lists.h; }

size_t whole_chunk(const KeySizes& key) {
  size_t chunk = kSmallestChunk;
  while (chunk < 2 * std::max(key.wires, key.domain)) chunk *= 2;
  return chunk;
}

// A small proof is a chain of kernels that each leave most of the device idle.
size_t useful_narrow_workspaces(const KeySizes& key, uint32_t uses) {
  constexpr uint32_t kWorthSettingUp = 100;
  if (uses != 0 && uses < kWorthSettingUp) return 0;
  const size_t side_by_side = (size_t{1} << 19) / std::max(key.wires, key.domain);
  return std::clamp<size_t>(side_by_side, 1, 12) - 1;
}

Candidate best_resident(const KeySizes& key, size_t budget, uint32_t uses, double dense_share) {
  const size_t g1 = key.g1_bytes, g2 = 2 * g1;
  DeviceLayout layout{};
  layout.resident = key.stored;
  layout.chunk = std::min(kResidentChunk, whole_chunk(key));  // For B in G1, with test blinding.
  layout.side_lane = {std::min<size_t>(1 << 22, 32 * key.finite_b),
                      std::min<size_t>(1 << 17, 4 * key.finite_b), 0};
  const size_t workspace = workspace_bytes(key, key.wires + 3 * key.domain);
  const size_t fixed =
      key.shared_bytes + workspace + lane_bytes(layout.side_lane, g2) + 2 * layout.chunk * g1;
  const double wire_weight = (key.finite_a + key.wires + kG2Weight * key.finite_b) / key.wires;
  const size_t wire_level_bytes = (key.finite_a + key.wires) * g1 + key.finite_b * g2;

  Candidate best;
  const auto for_quotient = table_options(key.stored.h, key.g1, 1, uses);
  for (const TableOption& w : table_options(key.wires, key.g2, dense_share, uses)) {
    for (const TableOption& q : for_quotient) {
      layout.wire_tables = w.shape;
      layout.quotient_table = q.shape;
      layout.for_wires = w.lane;
      layout.for_quotient = q.lane;
      layout.bytes = fixed + w.shape.levels * wire_level_bytes +
                     q.shape.levels * key.stored.h * g1 + main_lane_bytes(key, layout);
      const double cost = wire_weight * w.cost + q.cost;
      if (layout.bytes <= budget && cost < best.cost) best.layout = layout, best.cost = cost;
      best.least_bytes = std::min(best.least_bytes, layout.bytes);
    }
  }
  if (best.layout.bytes == 0) return best;

  const size_t each = workspace + main_lane_bytes(key, best.layout);
  best.layout.narrow_workspaces =
      std::min(useful_narrow_workspaces(key, uses), (budget - best.layout.bytes) / each);
  best.layout.bytes += best.layout.narrow_workspaces * each;
  return best;
}

// With no point resident yet.
DeviceLayout streamed_layout(const KeySizes& key, size_t span, size_t chunk, bool halving) {
  DeviceLayout layout{};
  layout.streamed = true;
  layout.span = span;
  layout.chunk = chunk;
  layout.wire_tables = layout.quotient_table = {key.g1.bits};
  layout.for_wires = layout.for_quotient =
      capacity_for(span, halving ? key.g2 : layout.wire_tables, 1,
                   std::max(span, std::min(16 * span, kLongestSpan)));
  layout.bytes = key.shared_bytes +
                 workspace_bytes(key, std::max(key.wires, key.domain) + 2 * key.domain) +
                 2 * chunk * key.g1_bytes + main_lane_bytes(key, layout);
  return layout;
}

// Keeps as many points as `budget` has room for, and estimates a proof's cost.
Candidate with_resident_points(const KeySizes& key, DeviceLayout layout, size_t budget,
                               double dense_share) {
  double cost = 0;
  const auto keep = [&](size_t count, bool in_g2, double share) {
    const size_t width = in_g2 ? 2 : 1;
    const size_t kept = std::min(count, (budget - layout.bytes) / (width * key.g1_bytes));
    layout.bytes += kept * width * key.g1_bytes;
    const auto cost_each = [&](size_t piece) {
      const auto lengths = BitLengths::expected(piece, key.g1.bits, share);
      return plan_msm(lengths, piece, in_g2 ? key.g2 : key.g1, layout.lane()).cost / piece *
             (in_g2 ? kG2Weight : 1);
    };
    if (kept != 0) cost += kept * cost_each(std::min(kept, layout.span));
    if (kept != count) {
      const double summing = cost_each(std::min(count - kept, layout.chunk / width));
      const double uploading = kUploadCost * width;  // The two overlap, but never wholly.
      cost += (count - kept) * (std::max(summing, uploading) + std::min(summing, uploading) / 8);
    }
    return kept;
  };
  // H leaves first: it is always dense, so its sums hide its upload.
  layout.resident.b = keep(key.stored.b, true, dense_share);
  layout.resident.a = keep(key.stored.a, false, dense_share);
  layout.resident.l = keep(key.stored.l, false, dense_share);
  layout.resident.h = keep(key.stored.h, false, 1);
  return {layout, cost};
}

Candidate best_streamed(const KeySizes& key, size_t budget, double dense_share) {
  Candidate best;
  for (size_t span = std::min(kLongestSpan, whole_chunk(key)); span >= kSmallestChunk; span /= 2) {
    const size_t longest = std::min(span, kLargestChunk);
    for (size_t chunk = longest; chunk >= std::max(kSmallestChunk, longest / 4); chunk /= 2) {
      for (const bool halving : {true, false}) {
        const DeviceLayout layout = streamed_layout(key, span, chunk, halving);
        if (layout.bytes > budget) continue;
        const Candidate candidate = with_resident_points(key, layout, budget, dense_share);
        if (candidate.cost < best.cost) best = candidate;
      }
    }
  }
  return best;
}

}  // namespace

size_t least_resident_bytes(const KeySizes& key, uint32_t uses, double dense_share) {
  return best_resident(key, 0, uses, known_share(dense_share)).least_bytes;
}

size_t least_device_bytes(const KeySizes& key, uint32_t uses, double dense_share) {
  return std::min(streamed_layout(key, kSmallestChunk, kSmallestChunk, false).bytes,
                  least_resident_bytes(key, uses, dense_share));
}

DeviceLayout plan_device_layout(const KeySizes& key, size_t budget, uint32_t uses,
                                double dense_share) {
  const size_t least = least_device_bytes(key, uses, dense_share);
  if (budget < least) {
    throw Error(G16_OUT_OF_MEMORY, key.name,
                text("a proof needs at least ", least, " bytes of GPU memory, and ", budget,
                     " may be used"),
                "raise the device memory budget, free the GPU, or use `--backend cpu`");
  }
  const DeviceLayout whole = best_resident(key, budget, uses, known_share(dense_share)).layout;
  return whole.bytes != 0 ? whole : best_streamed(key, budget, known_share(dense_share)).layout;
}

double resident_share(const KeySizes& key, const DeviceLayout& layout) {
  return layout.streamed
             ? double(g1_points_in(layout.resident)) / std::max<size_t>(1, g1_points_in(key.stored))
             : 1;
}

}  // namespace g16
