#include "groth16/matrices.hpp"

#include <atomic>

#include "support/parallel.hpp"

namespace g16 {

Matrices::Matrices(const KeyData& key) : entries_(key.entries), row_starts_(key.domain() + 1) {
  const size_t count = key.entry_count;
  const Scalar modulus = with_curve(key.curve, [](auto c) { return decltype(c)::Fr::kModulus; });
  std::atomic<bool> in_order{true};
  parallel_for(count, [&](size_t i) {
    const MatrixEntry term = entry(i);
    if (term.matrix > 1 || term.row >= key.domain() || term.wire >= key.wires() ||
        !(Scalar::load(term.coefficient) < modulus)) {
      throw bad_input(key.name,
                      text("coefficient ", i, " has a matrix, row, wire or value out of range"),
                      "the key is damaged: fetch it again");
    }
    if (i > 0 && term.row < entry(i - 1).row) in_order = false;
  });

  if (!in_order) {
    sorted_ = HostArray<MatrixEntry>(count);
    std::memcpy(sorted_.data(), entries_, count * sizeof(MatrixEntry));
    std::sort(sorted_.data(), sorted_.data() + count,
              [](const MatrixEntry& a, const MatrixEntry& b) { return a.row < b.row; });
    entries_ = sorted_.bytes();
  }

  // Entry i starts every row after its predecessor's, up to its own.
  parallel_for(count + 1, [&](size_t i) {
    const size_t last = i == count ? key.domain() : entry(i).row;
    for (size_t row = i == 0 ? 0 : entry(i - 1).row + 1; row <= last; ++row) row_starts_[row] = i;
  });
}

}  // namespace g16
