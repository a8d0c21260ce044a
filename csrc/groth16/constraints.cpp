#include "groth16/constraints.hpp"

#include "curve/curves.hpp"

namespace g16 {
namespace {

// Sets bits `first` and up from a bitmap of `length` bits; from all ones if it is null.
void copy_bits(const uint64_t* source, size_t length, size_t first, std::vector<uint64_t>& words) {
  const int shift = first % 64;
  for (size_t i = 0; i < WireSet::words_for(length); ++i) {
    uint64_t word = source ? source[i] : ~uint64_t{0};
    if (i == length / 64) word &= (uint64_t{1} << length % 64) - 1;
    words[first / 64 + i] |= word << shift;
    if (shift != 0 && word >> (64 - shift)) words[first / 64 + i + 1] |= word >> (64 - shift);
  }
}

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

template <class Fr>
void evaluate_in(const Circuit& circuit, const std::string& subject, const Scalar* wires, Scalar* a,
                 Scalar* b) {
  // A product of two plain numbers is short of Montgomery form by R^2.
  const Fr r_squared = Fr::one().times_r().times_r();
  const auto sum = [&](const std::vector<Term>& terms) {
    Fr total = Fr::zero();
    for (const Term& term : terms) {
      total = total + Fr::from_raw(term.coefficient) * Fr::from_raw(wires[term.wire]);
    }
    return total * r_squared;
  };
  circuit.visit_all([&](size_t row, const Constraint& constraint) {
    const Fr left = sum(constraint[0]), right = sum(constraint[1]);
    if (left * right != sum(constraint[2])) {
      throw rejected(
          subject,
          text("the witness breaks constraint ", row, " (counting from 0) of ", circuit.name),
          "generate the witness again from this circuit");
    }
    if (a != nullptr) a[row] = left.raw(), b[row] = right.raw();
  });
  for (size_t i = 0; i < circuit.inputs && a != nullptr; ++i) {
    a[circuit.constraints + i] = Fr::from_plain(wires[i]).raw();
    b[circuit.constraints + i] = {};
  }
}

}  // namespace

Densities densities_of(const Circuit& circuit) {
  std::vector<uint64_t> in_a(WireSet::words_for(circuit.wires)), in_b(in_a.size());
  copy_bits(nullptr, circuit.inputs, 0, in_a);
  with_curve(circuit.curve, [&](auto curve) {
    circuit.visit_all([&](size_t, const Constraint& constraint) {
      mark_wires<typename decltype(curve)::Fr>(constraint[0], in_a);
      mark_wires<typename decltype(curve)::Fr>(constraint[1], in_b);
    });
  });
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
  return {join(nullptr, given.aux_in_a.words), join(given.inputs_in_b.words, given.aux_in_b.words)};
}

void evaluate_rows(const Circuit& circuit, const std::string& subject, const Scalar* wires,
                   Scalar* a, Scalar* b) {
  with_curve(circuit.curve, [&](auto curve) {
    evaluate_in<typename decltype(curve)::Fr>(circuit, subject, wires, a, b);
  });
}

}  // namespace g16
