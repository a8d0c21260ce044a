#include "groth16/constraints.hpp"

#include <array>
#include <atomic>

#include "curve/curves.hpp"

namespace g16 {
namespace {

// Repeated terms can cancel, so they are summed first.
template <class Fr>
void mark_wires(const std::vector<Term>& given, std::vector<uint64_t>& words) {
  thread_local std::vector<Term> terms;
  terms = given;
  std::sort(terms.begin(), terms.end(),
            [](const Term& a, const Term& b) { return a.wire < b.wire; });
  for (size_t i = 0; i < terms.size();) {
    const uint32_t wire = terms[i].wire;
    Fr sum = Fr::zero();
    while (i < terms.size() && terms[i].wire == wire)
      sum = sum + Fr::from_raw(terms[i++].coefficient);
    const uint64_t bit = uint64_t{1} << wire % 64;
    if (!sum.is_zero() && !(__atomic_load_n(&words[wire / 64], __ATOMIC_RELAXED) & bit)) {
      __atomic_fetch_or(&words[wire / 64], bit, __ATOMIC_RELAXED);
    }
  }
}

// Marks, in every later copy of the block, the wires that are marked in the first.
void repeat_marks(const Circuit& circuit, std::vector<uint64_t>& words) {
  const auto repeat = [&](size_t first, size_t length, size_t end) {
    if (length == 0) return;
    const std::vector<uint64_t> marks = cut_bits(words, first, length);
    for (size_t at = first + length; at < end; at += length)
      copy_bits(marks.data(), length, at, words);
  };
  repeat(circuit.repetition.first_input, circuit.repetition.block_inputs, circuit.inputs);
  repeat(circuit.repetition.first_aux, circuit.repetition.block_aux, circuit.wires);
}

template <class Fr>
void evaluate_in(const Matrices& matrices, const std::string& subject, const Scalar* wires,
                 Scalar* a, Scalar* b) {
  const MatricesView view = matrices.view();
  parallel_ranges(view.constraints, 1 << 10, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      RowSums<Fr> sums{};
      sums.add_terms(view, RowSpan::of(view, row), 1, reinterpret_cast<const Fr*>(wires));
      if (view.has_c && sums.a * sums.b != sums.c) throw broken_constraint(matrices, subject, row);
      if (a != nullptr) a[row] = sums.a.raw();
      if (b != nullptr) b[row] = sums.b.raw();
    }
  });
  for (size_t i = 0; i < view.closing_rows; ++i) {
    if (a != nullptr) a[view.constraints + i] = Fr::from_plain(wires[i]).raw();
    if (b != nullptr) b[view.constraints + i] = {};
  }
}

std::array<g16_bitmap, 3> maps_of(const g16_assignment& given) {
  return {given.aux_in_a, given.inputs_in_b, given.aux_in_b};
}

}  // namespace

Densities densities_of(const Circuit& circuit) {
  std::vector<uint64_t> in_a(WireSet::words_for(circuit.wires)), in_b(in_a.size());
  const Repetition& repetition = circuit.repetition;
  const size_t rows =
      std::min(circuit.constraints, size_t{repetition.header_rows} + repetition.block_rows);
  with_curve(circuit.curve, [&](auto curve) {
    parallel_ranges(rows, Circuit::kBlockRows, [&](size_t begin, size_t) {
      circuit.visit_block(begin / Circuit::kBlockRows, [&](size_t, const Constraint& constraint) {
        mark_wires<typename decltype(curve)::Fr>(constraint[0], in_a);
        mark_wires<typename decltype(curve)::Fr>(constraint[1], in_b);
      });
    });
  });
  repeat_marks(circuit, in_a);
  repeat_marks(circuit, in_b);
  copy_bits(nullptr, circuit.inputs, 0, in_a);
  return {WireSet(std::move(in_a)), WireSet(std::move(in_b))};
}

Densities densities_of(const g16_assignment& given) {
  const size_t inputs = given.input_count, aux = given.aux_count;
  const auto check = [](const char* name, const g16_bitmap& bitmap, size_t wires) {
    if (bitmap.length == wires && (bitmap.words != nullptr || wires == 0)) return;
    throw bad_input("",
                    text("the bitmap ", name, " has ", bitmap.words ? bitmap.length : 0,
                         " bits for ", wires, " wires"),
                    "pass the density maps of this assignment");
  };
  check("aux_in_a", given.aux_in_a, aux);
  check("inputs_in_b", given.inputs_in_b, inputs);
  check("aux_in_b", given.aux_in_b, aux);

  const auto join = [&](const uint64_t* input_bits, const uint64_t* aux_bits) {
    std::vector<uint64_t> words(WireSet::words_for(inputs + aux));
    copy_bits(input_bits, inputs, 0, words);
    copy_bits(aux_bits, aux, inputs, words);
    return WireSet(std::move(words));
  };
  Densities densities;
  parallel_tasks(2, [&](size_t task) {
    if (task == 0) densities.in_a = join(nullptr, given.aux_in_a.words);
    if (task == 1) densities.in_b = join(given.inputs_in_b.words, given.aux_in_b.words);
  });
  return densities;
}

KnownDensities::KnownDensities(Densities densities, const g16_assignment& assignment)
    : densities_(std::move(densities)) {
  for (int i = 0; i < 3; ++i) {
    const g16_bitmap map = maps_of(assignment)[i];
    maps_[i].assign(map.words, map.words + WireSet::words_for(map.length));
    lengths_[i] = map.length;
  }
}

bool KnownDensities::are_those_of(const g16_assignment& assignment) const {
  std::atomic<bool> same{true};
  for (int i = 0; i < 3 && same; ++i) {
    const g16_bitmap map = maps_of(assignment)[i];
    if (map.length != lengths_[i] || map.words == nullptr) return false;
    parallel_ranges(maps_[i].size(), 1 << 18, [&](size_t begin, size_t end) {
      if (!std::equal(map.words + begin, map.words + end, &maps_[i][begin])) same = false;
    });
  }
  return same;
}

void evaluate_rows(const Matrices& matrices, const std::string& subject, const Scalar* wires,
                   Scalar* a, Scalar* b) {
  with_curve(matrices.curve, [&](auto curve) {
    evaluate_in<typename decltype(curve)::Fr>(matrices, subject, wires, a, b);
  });
}

Error broken_constraint(const Matrices& matrices, const std::string& subject, size_t row) {
  constexpr size_t kMostNamed = 8;
  const RowSpan span = RowSpan::of(matrices.view(), row);
  std::vector<uint32_t> named;
  std::string wires;
  for (size_t i = span.begin; i < span.end && named.size() < kMostNamed; ++i) {
    const uint32_t wire = matrices.repetition.moved(matrices.terms[i].wire, span.copy);
    if (wire == 0 || std::count(named.begin(), named.end(), wire) != 0) continue;
    wires += text(named.empty() ? ", which reads wires " : ", ", wire);
    named.push_back(wire);
  }
  return rejected(
      subject,
      text("the witness breaks constraint ", row, " (counting from 0) of ", matrices.name, wires),
      "generate the witness again from this circuit");
}

}  // namespace g16
