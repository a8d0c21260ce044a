// How the device cuts an MSM into windows, and how much it precomputes.
//
// A table has levels: level j holds each point times 2^(j * stride). Windows at the same offset
// within their levels carry the same weight, so they share one set of buckets. With a level per
// window there is a single set; with one level, a set per window. Fewer sets make wider windows,
// and so fewer additions, affordable.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "msm/digits.hpp"

namespace g16 {

constexpr int kMaxWindows = 128;
constexpr int kMaxLevels = 22;
constexpr int kLogMaxBuckets = 23;    // In one round.
constexpr int kMaxPartialSums = 384;  // Sets times their width.

struct TableShape {
  int bits;  // Of the scalar field.
  int levels = 1;
  double affine_cost = 1;  // Of an addition in halve.cuh. At 1 there is no halving.

  int stride() const { return (bits + levels - 1) / levels; }
};

// What a workspace holds at once.
struct MsmCapacity {
  size_t entries, buckets;
  size_t halved;  // Points left after halving; 0 if there is no room to halve.

  bool holds(const MsmCapacity& other) const {
    return other.entries <= entries && other.buckets <= buckets && other.halved <= halved;
  }

  MsmCapacity joined(const MsmCapacity& other) const {
    return {std::max(entries, other.entries), std::max(buckets, other.buckets),
            std::max(halved, other.halved)};
  }
};

struct Window {
  uint8_t start, width;
  uint8_t level;
  uint8_t set;  // Counted from its round's first.
};

// Sets that are sorted and summed together.
struct Round {
  int first_set, sets;
  int width;  // Each set has 2^(width - 1) buckets.
  int halvings;
  size_t entries;  // At most this many digits are not zero.
  int window_count;
  Window windows[kMaxWindows];  // By start.

  G16_HD uint32_t buckets() const { return uint32_t(sets) << (width - 1); }

  size_t padded_entries() const {
    return entries + std::min<size_t>(entries, buckets()) * ((1 << halvings) - 1);
  }
  MsmCapacity needs() const {
    return {padded_entries(), buckets(), halvings ? padded_entries() >> halvings : 0};
  }
};

struct MsmPlan {
  int width = 0;
  std::vector<int> set_starts;  // Set i weighs 2^set_starts[i].
  std::vector<Round> rounds;
  double cost = 0;  // In mixed additions.
};

// The cheapest plan for `count` of the scalars that `lengths` describes.
MsmPlan plan_msm(const BitLengths& lengths, size_t count, TableShape table, MsmCapacity capacity);

constexpr size_t kLongRound = size_t{1} << 28;  // Entries. A longer one only takes more memory.

// Enough for any scalars, and for the best plan on those expected. Sets share a round up to
// `longest_round` entries.
MsmCapacity capacity_for(size_t count, TableShape table, double dense_share = 1,
                         size_t longest_round = kLongRound);

struct TableOption {
  TableShape shape;
  MsmCapacity lane;
  double cost;  // Of building the table and then of all its uses, in mixed additions.
};

// From the smallest up, each larger and clearly cheaper than the one before. 0 uses are very many.
std::vector<TableOption> table_options(size_t count, TableShape table, double dense_share,
                                       uint32_t uses);

}  // namespace g16
