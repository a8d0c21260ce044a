// Many multiples of a group's generator, from a table of each window's multiples.
#pragma once

#include <vector>

#include "curve/encoding.hpp"
#include "support/host_array.hpp"
#include "support/parallel.hpp"

namespace g16 {

template <class G>
class FixedBase {
 public:
  // Sized for `uses` multiplications.
  explicit FixedBase(size_t uses)
      : width_(uses < 1 << 8    ? 4
               : uses < 1 << 16 ? 8
                                : 13),
        windows_((G::Curve::Fr::kBits + width_ - 1) / width_),
        table_(size_t(windows_) << width_) {
    parallel_tasks(windows_, [&](size_t window) {
      XyzzOf<G> step = to_xyzz(G::generator());
      for (size_t i = 0; i < window * width_; ++i) step = doubled(step);
      std::vector<XyzzOf<G>> multiples(size_t{1} << width_);
      for (size_t i = 1; i < multiples.size(); ++i) multiples[i] = multiples[i - 1] + step;
      to_affine(multiples, &table_[window << width_]);
    });
  }

  // Entry (window << width) + digit is digit * 2^(window * width) times the generator.
  const HostArray<AffineOf<G>>& table() const { return table_; }
  int width() const { return width_; }
  int windows() const { return windows_; }

  void multiply(const StoredPoints& logarithms, AffineOf<G>* points) const {
    parallel_ranges(logarithms.count, 512, [&](size_t begin, size_t end) {
      std::vector<XyzzOf<G>> sums(end - begin);
      for (size_t i = begin; i < end; ++i) {
        const Scalar k = Scalar::load(logarithms.data + i * sizeof k);
        for (int window = 0; window < windows_; ++window) {
          sums[i - begin] += table_[(window << width_) + k.bits(window * width_, width_)];
        }
      }
      to_affine(sums, points + begin);
    });
  }

 private:
  int width_, windows_;
  HostArray<AffineOf<G>> table_;
};

}  // namespace g16
