#include "msm/plan.hpp"

#include <array>
#include <limits>

#include "support/error.hpp"

namespace g16 {
namespace {

constexpr int kMinWidth = 4;
constexpr int kMaxHalvings = 3;
constexpr double kNever = std::numeric_limits<double>::infinity();

// Places in a table, and in the sorted list, have 31 bits.
constexpr size_t kMaxPlaces = (size_t{1} << 31) - 1;
constexpr MsmCapacity kLargest{kMaxPlaces, size_t{1} << kLogMaxBuckets, kMaxPlaces};

// Costs in mixed additions, fitted on an H100.
constexpr double kPerEntry = 0.08;      // Its sorting.
constexpr double kPerUsedBucket = 3.6;  // Two full additions, and a slower sort.
constexpr double kPerBucket = 0.1;
constexpr double kPerBit = 3000;       // The host's doubling and addition.
constexpr double kPerHalving = 350e3;  // An inversion in every thread.
constexpr double kPerDoubling = 0.9;
constexpr double kVeryManyUses = 2000;

// Uses every `step`-th level, and cuts each into `sets` windows of nearly equal width.
struct Layout {
  TableShape table;
  int step, sets, halvings;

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
  Planner(const BitLengths& lengths, size_t count, MsmCapacity capacity)
      : count_(count), capacity_(capacity) {
    uint64_t total = 0;
    for (int length = 255; length > 0; --length) reaching_[length] = total += lengths.count[length];
    reaching_[0] = total;
    share_ = std::min(1.0, double(count) / std::max<uint64_t>(1, total + lengths.count[0]));
  }

  // Sets the layout's best count of halvings. kNever if it does not fit.
  double cost(Layout& layout) const {
    double entries = 0, used_buckets = 0, rest = 0;
    for (int set = 0; has_digits(layout, set); ++set) {
      double scattered = 0;  // Ones all land in one bucket.
      layout.for_each_window(set, [&](const Window& window) {
        entries += share_ * reaching_[window.start];
        scattered += share_ * reaching_[std::max<int>(window.start, 2)];
      });
      const int width = layout.set_start(set + 1) - layout.set_start(set);
      used_buckets += std::min<double>(scattered, 1 << (width - 1));
      rest += kPerBucket * (1 << (layout.width() - 1)) + kPerBit * width;
    }

    Round first_set{0, 1, layout.width(), 0, most_digits(layout, 0), 0, {}};  // No set has more.
    double least = kNever;
    for (int& halvings = first_set.halvings; halvings <= kMaxHalvings; ++halvings) {
      const double padded = entries + used_buckets * ((1 << halvings) - 1) / 2,
                   left = padded / (1 << halvings);
      const double additions =
          (padded - left) * layout.table.affine_cost + left + kPerHalving * halvings;
      if (additions < least && capacity_.holds(first_set.needs()))
        least = additions, layout.halvings = halvings;
    }
    return least + kPerEntry * entries + kPerUsedBucket * used_buckets + rest;
  }

  MsmPlan plan(const Layout& layout, double cost, size_t longest_round) const {
    MsmPlan plan{layout.width(), {}, {}, cost};
    for (int set = 0; has_digits(layout, set); ++set) {
      plan.set_starts.push_back(layout.set_start(set));
      const size_t entries = most_digits(layout, set);
      const auto has_room = [&](Round round) {
        ++round.sets;
        round.entries += entries;
        return round.entries <= longest_round && capacity_.holds(round.needs());
      };
      if (plan.rounds.empty() || !has_room(plan.rounds.back())) {
        plan.rounds.push_back({set, 0, plan.width, layout.halvings, 0, 0, {}});
      }
      Round& round = plan.rounds.back();
      layout.for_each_window(set, [&](Window window) {
        window.set = uint8_t(round.sets);
        if (reaching_[window.start] != 0) round.windows[round.window_count++] = window;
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
  bool has_digits(const Layout& layout, int set) const {
    return set < layout.sets && reaching_[layout.set_start(set)] != 0;
  }

  size_t most_digits(const Layout& layout, int set) const {
    size_t digits = 0;
    layout.for_each_window(set, [&](const Window& window) {
      digits += std::min<size_t>(count_, reaching_[window.start]);
    });
    return digits;
  }

  size_t count_;
  MsmCapacity capacity_;
  std::array<uint64_t, 256> reaching_;
  double share_;
};

MsmPlan best_plan(const BitLengths& lengths, size_t count, TableShape table, MsmCapacity capacity,
                  size_t longest_round) {
  if (count == 0) return {};
  const Planner planner(lengths, count, capacity);
  Layout best{};
  double least = kNever;
  for (int step = 1; step <= table.levels; ++step) {
    double previous = kNever;
    for (Layout layout{table, step, 1, 0}; layout.width() >= kMinWidth; ++layout.sets) {
      if (layout.width() > kLogMaxBuckets + 1 ||
          size_t{1} << (layout.width() - 1) > capacity.buckets)
        continue;
      const double cost = planner.cost(layout);
      if (cost < least) best = layout, least = cost;
      if (cost > 1.2 * previous) break;  // Past the best width, narrower is only worse.
      previous = std::min(previous, cost);
    }
  }
  if (least == kNever) {
    throw Error(G16_OUT_OF_MEMORY, "the GPU",
                text("no sum of ", count, " points fits its workspace"),
                "raise the device memory budget, or use `--backend cpu`");
  }
  return planner.plan(best, least, longest_round);
}

}  // namespace

MsmPlan plan_msm(const BitLengths& lengths, size_t count, TableShape table, MsmCapacity capacity) {
  return best_plan(lengths, count, table, capacity, kLongRound);
}

MsmCapacity capacity_for(size_t count, TableShape table, double dense_share, size_t longest_round) {
  MsmCapacity needed{count * table.levels, size_t{1} << (kMinWidth - 1), 0};
  const auto lengths = BitLengths::expected(count, table.bits, dense_share);
  for (const Round& round : best_plan(lengths, count, table, kLargest, longest_round).rounds)
    needed = needed.joined(round.needs());
  return needed;
}

std::vector<TableOption> table_options(size_t count, TableShape table, double dense_share,
                                       uint32_t uses) {
  const auto lengths = BitLengths::expected(count, table.bits, dense_share);
  std::vector<TableOption> options;
  const auto consider = [&](TableShape shape) {
    // Below about a wave of threads, a step takes the same time however few points it has.
    const double doublings =
        std::max<double>(count, 1 << 16) * (shape.levels - 1) * (shape.stride() + 3);
    const double cost = kPerDoubling * doublings + plan_msm(lengths, count, shape, kLargest).cost *
                                                       (uses ? uses : kVeryManyUses);
    if (options.empty() || cost < 0.99 * options.back().cost) {
      options.push_back({shape, capacity_for(count, shape, dense_share), cost});
    }
  };
  consider({table.bits});  // No halving, for the least memory.
  for (; table.levels <= kMaxLevels && count * table.levels <= kMaxPlaces; ++table.levels)
    consider(table);
  return options;
}

}  // namespace g16
