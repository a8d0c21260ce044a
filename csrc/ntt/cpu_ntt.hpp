// The transforms of domain.hpp on CPU threads.
#pragma once

#include "ntt/domain.hpp"
#include "support/host_array.hpp"
#include "support/parallel.hpp"

namespace g16 {

template <class Fr>
class CpuNtt {
 public:
  explicit CpuNtt(const Domain<Fr>& domain)
      : log_size_(domain.log_size),
        wide_stages_(std::max(0, log_size_ - kLogTile)),
        twiddles_(twiddle_count(log_size_)) {
    const auto powers = domain.twiddles();
    parallel_for(twiddles_.size(), [&, view = powers.view()](size_t k) { twiddles_[k] = view[k]; });
  }

  void interpolate(Fr* values) const {
    for (int stage = 0; stage < wide_stages_; ++stage) wide_stage<true>(values, stage);
    for_each_tile([&](size_t begin, size_t end) {
      for (int stage = wide_stages_; stage < log_size_; ++stage) {
        butterflies<true>(values, stage, begin, end);
      }
    });
  }

  void evaluate(Fr* values) const {
    for_each_tile([&](size_t begin, size_t end) {
      for (int stage = log_size_ - 1; stage >= wide_stages_; --stage) {
        butterflies<false>(values, stage, begin, end);
      }
    });
    for (int stage = wide_stages_ - 1; stage >= 0; --stage) wide_stage<false>(values, stage);
  }

  void reverse_order(Fr* values) const {
    parallel_for(size_t{1} << log_size_, [&](size_t i) {
      const size_t partner = reverse_bits(i, log_size_);
      if (i < partner) std::swap(values[i], values[partner]);
    });
  }

 private:
  static constexpr int kLogTile = 13;  // A tile stays in one core's cache for all its stages.

  template <bool kSplit>
  void butterflies(Fr* values, int stage, size_t begin, size_t end) const {
    const int log_half = log_size_ - 1 - stage;
    for (size_t i = begin; i < end; ++i) {
      const size_t block = i >> log_half;
      Fr* const u = values + i + (block << log_half);
      butterfly<kSplit>(*u, u[size_t{1} << log_half], [&](const Fr& x) {
        if (block == 0) return kSplit ? -x : x;
        return x * twiddles_[kSplit ? mirror(block) : block];
      });
    }
  }

  // Gives `work` each tile's range of butterflies.
  template <class Work>
  void for_each_tile(const Work& work) const {
    parallel_ranges((size_t{1} << log_size_) / 2, 1 << (kLogTile - 1), work);
  }

  template <bool kSplit>
  void wide_stage(Fr* values, int stage) const {
    for_each_tile(
        [&](size_t begin, size_t end) { butterflies<kSplit>(values, stage, begin, end); });
  }

  int log_size_, wide_stages_;
  HostArray<Fr> twiddles_;
};

}  // namespace g16
