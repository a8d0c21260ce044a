#include "groth16/matrices.hpp"

#include <atomic>
#include <cstring>

#include "curve/curves.hpp"

namespace g16 {

// The coefficients of one stretch of terms. It remembers recent ones, and may hold others twice.
class Matrices::Pool {
 public:
  uint32_t tag(const Scalar& value, uint32_t matrix) {
    uint32_t& place =
        recent_[(value.word[0] + value.word[1] + value.word[2] + value.word[3]) % kRecent];
    if (place >= values.size() || values[place] != value) {
      place = values.size();
      values.push_back(value);
    }
    return 4 * place + matrix;
  }

  size_t begin = 0, end = 0;
  std::vector<Scalar> values;

 private:
  static constexpr size_t kRecent = 1019;  // 2 is a primitive root, so its powers do not collide.

  uint32_t recent_[kRecent] = {};
};

Matrices::Matrices(const KeyData& key)
    : row_starts(key.domain() + 1), terms(key.entry_count), has_c_(false) {
  constexpr size_t kStretch = 1 << 16;
  name = key.name;
  curve = key.curve;
  constraints = key.domain();
  wires = key.wires();
  const size_t count = terms.size();
  const Scalar modulus = with_curve(curve, [](auto c) { return decltype(c)::Fr::kModulus; });

  const HostArray<uint32_t> rows(count);  // The file is read once: it may change under us.
  std::vector<Pool> pools((count + kStretch - 1) / kStretch);
  parallel_ranges(count, kStretch, [&](size_t begin, size_t end) {
    Pool& pool = pools[begin / kStretch];
    pool.begin = begin, pool.end = end;
    for (size_t i = begin; i < end; ++i) {
      MatrixEntry entry;
      std::memcpy(&entry, key.entries + i * sizeof entry, sizeof entry);
      const Scalar value = Scalar::load(entry.coefficient);
      if (entry.matrix > 1 || entry.row >= constraints || entry.wire >= wires ||
          !(value < modulus)) {
        throw bad_input(name,
                        text("coefficient ", i, " has a matrix, row, wire or value out of range"),
                        "the key is damaged: fetch it again");
      }
      rows[i] = entry.row;
      terms[i] = {entry.wire, pool.tag(value, entry.matrix)};
    }
  });
  join(pools);
  multiply_by_one();

  std::atomic<bool> in_order{true};
  parallel_for(count, [&](size_t i) {
    if (i > 0 && rows[i] < rows[i - 1]) in_order = false;
  });
  if (in_order) {  // Term i starts every row after its predecessor's, up to its own.
    parallel_for(count + 1, [&](size_t i) {
      const size_t last = i == count ? constraints : rows[i];
      for (size_t row = i == 0 ? 0 : rows[i - 1] + 1; row <= last; ++row) row_starts[row] = i;
    });
    return;
  }
  for (size_t i = 0; i < count; ++i) ++row_starts[rows[i] + 1];
  count_to_starts();
  std::vector<uint32_t> next(row_starts.data(), row_starts.data() + constraints);
  HostArray<MatrixTerm> sorted(count);
  for (size_t i = 0; i < count; ++i) sorted[next[rows[i]]++] = terms[i];
  terms = std::move(sorted);
}

Matrices::Matrices(const Circuit& circuit) : Circuit(circuit), row_starts(constraints + 1) {
  repetition = {};
  circuit.visit_all([&](size_t row, const Constraint& sums) {
    row_starts[row + 1] = sums[0].size() + sums[1].size() + sums[2].size();
  });
  count_to_starts();
  terms = HostArray<MatrixTerm>(row_starts[constraints]);

  std::vector<Pool> pools(block_count());
  parallel_tasks(pools.size(), [&](size_t block) {
    Pool& pool = pools[block];
    pool.begin = pool.end = row_starts[block * kBlockRows];
    circuit.visit_block(block, [&](size_t row, const Constraint& sums) {
      for (uint32_t matrix = 0; matrix < 3; ++matrix) {
        for (const Term& term : sums[matrix]) {
          if (pool.end == row_starts[row + 1]) return;  // The file changed; its reader will say so.
          terms[pool.end++] = {term.wire, pool.tag(term.coefficient, matrix)};
        }
      }
    });
  });
  join(pools);
  scale_coefficients();
  multiply_by_one();
}

void Matrices::count_to_starts() {
  uint64_t total = 0;
  for (size_t i = 0; i < row_starts.size(); ++i) row_starts[i] = total += row_starts[i];
  // A warp steps through a row 32 terms at a time.
  if (total + 32 > UINT32_MAX) throw bad_input(name, "has 2^32 terms or more", "split the circuit");
}

void Matrices::join(const std::vector<Pool>& pools) {
  std::vector<size_t> firsts{0};
  for (const Pool& pool : pools) firsts.push_back(firsts.back() + pool.values.size());
  if (firsts.back() > MatrixTerm::kMaxCoefficients)
    throw bad_input(name, "has over 2^30 different coefficients", "split the circuit");
  coefficients = HostArray<Scalar>(firsts.back());
  parallel_tasks(pools.size(), [&](size_t i) {
    std::copy(pools[i].values.begin(), pools[i].values.end(), &coefficients[firsts[i]]);
    for (size_t term = pools[i].begin; term < pools[i].end; ++term)
      terms[term].tagged += 4 * firsts[i];
  });
}

void Matrices::scale_coefficients() {
  with_curve(curve, [&](auto c) {
    parallel_for(coefficients.size(), [&](size_t i) {
      coefficients[i] = decltype(c)::Fr::from_plain(coefficients[i]).times_r().raw();
    });
  });
}

void Matrices::multiply_by_one() {
  if (coefficients.size() * sizeof(Scalar) > terms.size() * sizeof(MatrixTerm)) return;
  products_with_one = HostArray<Scalar>(coefficients.size());
  with_curve(curve, [&](auto c) {
    parallel_for(coefficients.size(), [&](size_t i) {
      products_with_one[i] = decltype(c)::Fr::from_raw(coefficients[i]).plain();
    });
  });
}

void Matrices::visit_block(size_t block, const Visitor& visit) const {
  with_curve(curve, [&](auto c) {
    using Fr = typename decltype(c)::Fr;
    const Fr to_plain = Fr::one().over_r().over_r();
    const MatricesView matrices = view();
    Constraint sums;
    for (size_t row = block * kBlockRows; row < std::min(constraints, (block + 1) * kBlockRows);
         ++row) {
      for (std::vector<Term>& sum : sums) sum.clear();
      const RowSpan span = RowSpan::of(matrices, row);
      for (size_t i = span.begin; i < span.end; ++i) {
        const Fr coefficient = Fr::from_raw(coefficients[terms[i].coefficient()]) * to_plain;
        sums[terms[i].matrix()].push_back(
            {repetition.moved(terms[i].wire, span.copy), coefficient.raw()});
      }
      visit(row, sums);
    }
  });
}

MatricesView Matrices::view() const {
  return {row_starts.data(), terms.data(),          coefficients.data(), products_with_one.data(),
          repetition,        uint32_t(constraints), uint32_t(inputs),    has_c_};
}

size_t Matrices::bytes() const {
  return row_starts.size() * sizeof(uint32_t) + terms.size() * sizeof(MatrixTerm) +
         (coefficients.size() + products_with_one.size()) * sizeof(Scalar);
}

}  // namespace g16
