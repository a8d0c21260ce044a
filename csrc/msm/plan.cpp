#include "msm/plan.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace g16 {
namespace {

constexpr int kMinWidth = 4;
constexpr MsmCapacity kLargest{size_t{1} << 28, size_t{1} << kLogMaxBuckets};

// Costs in mixed additions, fitted on an H100.
constexpr double kPerEntry = 1.06;      // Its addition and its sorting.
constexpr double kPerUsedBucket = 2.3;  // Two full additions, less the first entry's.
constexpr double kPerBucket = 0.1;
constexpr double kPerPartialSum = 3000;  // The host's doubling and addition.
constexpr double kPerDoubling = 0.9;
constexpr double kVeryManyUses = 2000;

// Uses every `step`-th level, and cuts each into `sets` windows of nearly equal width.
struct Layout {
  TableShape table;
  int step, sets;

  int span() const { return std::min(table.bits, table.stride() * step); }
  int width() const { return (span() + sets - 1) / sets; }
  int set_start(int set) const { return set * span() / sets; }

  template <class Visit>
  void for_each_window(int set, const Visit& visit) const {
    const int width = set_start(set + 1) - set_start(set);
    for (int start = set_start(set), level = 0; start < table.bits;
         start += span(), level += step) {
      visit(Window{uint8_t(start), uint8_t(width), uint8_t(level), 0});
    }
  }
};

class Planner {
 public:
  Planner(const BitLengths& lengths, size_t count) : count_(count) {
    uint64_t total = 0;
    for (int length = 255; length > 0; --length) reaching_[length] = total += lengths.count[length];
    reaching_[0] = total;
    share_ = std::min(1.0, double(count) / std::max<uint64_t>(1, total + lengths.count[0]));
  }

  double cost(const Layout& layout) const {
    double total = 0;
    for (int set = 0; set < layout.sets && reaching_[layout.set_start(set)] != 0; ++set) {
      double entries = 0, scattered = 0;  // Ones all land in one bucket.
      layout.for_each_window(set, [&](const Window& window) {
        entries += share_ * reaching_[window.start];
        scattered += share_ * reaching_[std::max<int>(window.start, 2)];
      });
      const double usable = 1 << (layout.set_start(set + 1) - layout.set_start(set) - 1);
      total += kPerEntry * entries + kPerUsedBucket * std::min(usable, scattered) +
               kPerBucket * (1 << (layout.width() - 1)) + kPerPartialSum * layout.width();
    }
    return total;
  }

  MsmPlan plan(const Layout& layout, MsmCapacity capacity) const {
    MsmPlan plan{layout.width(), {}, {}, cost(layout)};
    for (int set = 0; set < layout.sets && reaching_[layout.set_start(set)] != 0; ++set) {
      plan.set_starts.push_back(layout.set_start(set));
      size_t entries = 0;
      layout.for_each_window(set, [&](const Window& window) { entries += most_digits(window); });

      const auto fits = [&](const Round& round) {
        return round.entries + entries <= capacity.entries &&
               size_t(round.sets + 1) << (plan.width - 1) <= capacity.buckets;
      };
      if (plan.rounds.empty() || !fits(plan.rounds.back())) {
        plan.rounds.push_back({set, 0, plan.width, 0, 0, {}});
      }
      Round& round = plan.rounds.back();
      layout.for_each_window(set, [&](Window window) {
        window.set = uint8_t(round.sets);
        if (most_digits(window) != 0) round.windows[round.window_count++] = window;
      });
      round.entries += entries;
      ++round.sets;
    }
    for (Round& round : plan.rounds) {
      std::sort(round.windows, round.windows + round.window_count,
                [](const Window& a, const Window& b) { return a.start < b.start; });
    }
    return plan;
  }

 private:
  size_t most_digits(const Window& window) const {
    return std::min<size_t>(count_, reaching_[window.start]);
  }

  size_t count_;
  std::array<uint64_t, 256> reaching_;
  double share_;
};

}  // namespace

MsmPlan plan_msm(const BitLengths& lengths, size_t count, TableShape table, MsmCapacity capacity) {
  if (count == 0) return {};
  const Planner planner(lengths, count);
  Layout best{};
  double least = std::numeric_limits<double>::infinity();
  for (int step = 1; step <= table.levels; ++step) {
    Layout layout{table, step, 1};
    double previous = std::numeric_limits<double>::infinity();
    for (; layout.span() / layout.sets >= kMinWidth - 1; ++layout.sets) {
      if (layout.width() > kLogMaxBuckets + 1 || layout.width() < kMinWidth ||
          size_t{1} << (layout.width() - 1) > capacity.buckets) {
        continue;
      }
      const double cost = planner.cost(layout);
      if (cost < least) best = layout, least = cost;
      if (cost > previous) break;  // Past the best width, narrower is only worse.
      previous = 1.1 * cost;
    }
  }
  return planner.plan(best, capacity);
}

MsmCapacity capacity_for(size_t count, TableShape table) {
  MsmCapacity needed{count * table.levels, size_t{1} << (kMinWidth - 1)};
  for (const Round& round :
       plan_msm(BitLengths::expected(count, table.bits), count, table, kLargest).rounds) {
    needed.entries = std::max(needed.entries, round.entries);
    needed.buckets = std::max<size_t>(needed.buckets, round.buckets());
  }
  return needed;
}

std::vector<TableOption> table_options(size_t count, int bits, double dense_share, uint32_t uses) {
  const auto lengths = BitLengths::expected(count, bits, dense_share);
  std::vector<TableOption> options;
  for (TableShape table{bits}; table.levels <= kMaxLevels && count * table.levels < size_t{1} << 31;
       ++table.levels) {
    // Below about a wave of threads, a step takes the same time however few points it has.
    const double doublings =
        std::max<double>(count, 1 << 16) * (table.levels - 1) * (table.stride() + 3);
    const double cost = kPerDoubling * doublings + plan_msm(lengths, count, table, kLargest).cost *
                                                       (uses ? uses : kVeryManyUses);
    if (options.empty() || cost < 0.99 * options.back().cost)
      options.push_back({table, capacity_for(count, table), cost});
  }
  return options;
}

}  // namespace g16
