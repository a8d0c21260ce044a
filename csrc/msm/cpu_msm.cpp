#include "msm/cpu_msm.hpp"

#include <mutex>
#include <vector>

#include "curve/fixed_base.hpp"
#include "msm/digits.hpp"

namespace g16 {
namespace {

// One window's buckets. Additions to distinct buckets are batched in affine coordinates, at about
// 6 products each against 10. A point whose bucket is already in the batch waits for the next. If
// too many wait, or it shares the bucket's x, it goes to a second, XYZZ bucket, which makes skewed
// scalars and doublings ordinary.
template <class F>
class Buckets {
 public:
  static constexpr size_t kFewestToBatch = 256;  // With fewer, the inversion costs more.

  explicit Buckets(size_t count)
      : batch_size_(count < kFewestToBatch ? 0 : std::min<size_t>(count / 4, 1024)),
        affine_(count),
        overflow_(count),
        in_batch_(count),
        inverses_(batch_size_),
        scratch_(batch_size_) {}

  void add(uint32_t bucket, const Affine<F>& point) {
    if (in_batch_[bucket] && waiting_.size() < batch_size_ / 2)
      return waiting_.push_back({point, bucket});
    add_now(bucket, point);
    if (batch_size_ != 0 && batch_.size() == batch_size_) next_batch();
  }

  // The sum of (i + 1) times bucket i.
  Xyzz<F> weighted_sum() {
    next_batch();
    flush();
    Xyzz<F> running{}, total{};
    for (size_t i = affine_.size(); i-- > 0;) {
      running += affine_[i];
      running += overflow_[i];
      total += running;
    }
    return total;
  }

 private:
  struct Addition {
    Affine<F> point;
    uint32_t bucket;
  };

  void add_now(uint32_t bucket, const Affine<F>& point) {
    Affine<F>& held = affine_[bucket];
    if (is_infinity(held)) {
      held = point;
    } else if (batch_size_ == 0 || in_batch_[bucket] || held.x == point.x) {
      overflow_[bucket] += point;
    } else {
      in_batch_[bucket] = true;
      inverses_[batch_.size()] = point.x - held.x;
      batch_.push_back({point, bucket});
    }
  }

  void next_batch() {
    flush();
    for (const auto& [point, bucket] : waiting_) add_now(bucket, point);
    waiting_.clear();
  }

  void flush() {
    if (batch_.empty()) return;
    batch_inverse(inverses_.data(), scratch_.data(), batch_.size());
    for (size_t i = 0; i < batch_.size(); ++i) {
      const auto& [point, bucket] = batch_[i];
      Affine<F>& held = affine_[bucket];
      const F slope = (point.y - held.y) * inverses_[i];
      held.x = slope.squared() - held.x - point.x;
      held.y = slope * (point.x - held.x) - point.y;
      in_batch_[bucket] = false;
    }
    batch_.clear();
  }

  size_t batch_size_;
  std::vector<Affine<F>> affine_;
  std::vector<Xyzz<F>> overflow_;
  std::vector<uint8_t> in_batch_;
  std::vector<Addition> batch_, waiting_;
  std::vector<F> inverses_, scratch_;
};

// Each window's points are cut into `parts`, and each part is a thread's task.
struct Split {
  int width;
  size_t windows, parts;
};

// The one whose busiest thread has the fewest products to make.
Split choose_split(const BitLengths& lengths, size_t threads) {
  const double scalars = lengths.reaching(0);
  Split best{};
  double least = 0;
  for (int width = 2; width <= 17; ++width) {
    const double buckets = 1 << (width - 1);
    const double per_addition = buckets < 256 ? 10 : 7 + 400 / buckets;
    double entries = 0;
    size_t windows = 0;
    for (uint64_t more; (more = lengths.reaching(windows * width)) != 0; ++windows) entries += more;
    for (size_t parts = 1; parts <= threads; ++parts) {
      // Where most scalars are short, the first window's tasks are the long ones.
      const double first_task = scalars * per_addition / parts + buckets * 20;
      const double mean_task =
          entries * per_addition / std::max<size_t>(1, windows * parts) + buckets * 20;
      const double cost =
          std::max(first_task, (windows * parts + threads - 1) / threads * mean_task);
      if (best.width == 0 || cost < least) best = {width, windows, parts}, least = cost;
    }
  }
  return best;
}

}  // namespace

template <class G>
CpuMsm<G>::CpuMsm(const StoredPoints& points) : points_(points.data), count_(points.count) {
  if (points.encoding == Encoding::kMontgomery) {
    parallel_for(count_, [&](size_t i) { read_point<G>(points, i); });
    return;
  }
  decoded_ = HostArray<AffineOf<G>>(count_);
  points_ = decoded_.bytes();
  if (points.encoding == Encoding::kLogarithm) {
    FixedBase<G>(count_).multiply(points, decoded_.data());
  } else {
    parallel_for(count_, [&](size_t i) { decoded_[i] = read_point<G>(points, i); });
  }
}

template <class G>
XyzzOf<G> CpuMsm<G>::sum(const Scalar* scalars) const {
  constexpr Scalar kModulus = G::Curve::Fr::kModulus, kHalf = kModulus / 2;
  const auto point_at = [&](size_t i) {
    AffineOf<G> point;
    std::memcpy(&point, points_ + i * sizeof point, sizeof point);
    return point;
  };

  // Each is twice the magnitude, so that every window has a bit below it; zero skips a point.
  const HostArray<Scalar> shifted(count_);
  const HostArray<bool> negated(count_);
  BitLengths lengths{};
  std::mutex lengths_mutex;
  parallel_ranges(count_, 1 << 14, [&](size_t begin, size_t end) {
    BitLengths seen{};
    for (size_t i = begin; i < end; ++i) {
      if (is_infinity(point_at(i))) continue;
      negated[i] = kHalf < scalars[i];
      const Scalar magnitude = negated[i] ? kModulus - scalars[i] : scalars[i];
      shifted[i] = magnitude + magnitude;
      ++seen.count[magnitude.bit_length()];
    }
    const std::lock_guard lock(lengths_mutex);
    for (int i = 0; i < 256; ++i) lengths.count[i] += seen.count[i];
  });

  const size_t threads = count_ < 16 ? 1 : thread_count();  // Starting them would take longer.
  const Split split = choose_split(lengths, threads);
  const int width = split.width;
  const size_t windows = split.windows, parts = split.parts;

  std::vector<XyzzOf<G>> sums(windows * parts);
  const auto sum_part = [&](size_t task) {
    const size_t window = task / parts, part = task % parts;
    Buckets<typename G::Field> buckets(size_t{1} << (width - 1));
    for (size_t i = count_ * part / parts; i < count_ * (part + 1) / parts; ++i) {
      const int32_t digit = signed_digit(shifted[i].bits(window * width, width + 1), width);
      if (digit == 0) continue;
      buckets.add(std::abs(digit) - 1, (digit < 0) != negated[i] ? -point_at(i) : point_at(i));
    }
    sums[task] = buckets.weighted_sum();
  };
  if (threads == 1) {
    for (size_t task = 0; task < sums.size(); ++task) sum_part(task);
  } else {
    parallel_tasks(sums.size(), sum_part);
  }

  XyzzOf<G> total{};
  for (size_t window = windows; window-- > 0;) {
    for (int i = 0; i < width; ++i) total = doubled(total);
    for (size_t part = 0; part < parts; ++part) total += sums[window * parts + part];
  }
  return total;
}

template class CpuMsm<G1<Bn254>>;
template class CpuMsm<G2<Bn254>>;
template class CpuMsm<G1<Bls12381>>;
template class CpuMsm<G2<Bls12381>>;

}  // namespace g16
