// Sparse matrices as both backends read them, wherever the arrays lie.
#pragma once

#include "field/uint.hpp"
#include "formats/repetition.hpp"

namespace g16 {

struct alignas(8) MatrixTerm {
  static constexpr uint32_t kMaxCoefficients = 1 << 30;

  uint32_t wire;
  uint32_t tagged;  // The coefficient's place in the pool, times 4, plus the matrix: A, B or C.

  G16_HD uint32_t matrix() const { return tagged % 4; }
  G16_HD uint32_t coefficient() const { return tagged / 4; }
};

struct MatricesView {
  // Only the header's rows and the first copy's are stored. A row has its matrices' terms mixed.
  const uint32_t* row_starts;
  const MatrixTerm* terms;
  const Scalar* coefficients;  // Times R^2, so a product with a plain wire is in Montgomery form.
  const Scalar* products_with_one;  // Null if they would take more room than the terms.
  Repetition repetition;
  uint32_t constraints;
  uint32_t closing_rows;  // After the constraints: row i of them is input i alone, in A.
  bool has_c;
};

// Where a row's terms are.
struct RowSpan {
  uint32_t begin = 0, end = 0, copy = 0;

  static G16_HD RowSpan of(const MatricesView& matrices, uint32_t row) {
    const uint32_t copy = matrices.repetition.copy_of(row);
    const uint32_t stored = row - copy * matrices.repetition.block_rows;
    return {matrices.row_starts[stored], matrices.row_starts[stored + 1], copy};
  }
};

// A row's three sums, in Montgomery form.
template <class Fr>
struct RowSums {
  Fr a, b, c;

  // Adds every `step`-th term of the span.
  G16_HD void add_terms(const MatricesView& matrices, RowSpan span, uint32_t step,
                        const Fr* plain_wires) {
    const Fr* const coefficients = reinterpret_cast<const Fr*>(matrices.coefficients);
    const Fr* const products_with_one = reinterpret_cast<const Fr*>(matrices.products_with_one);
    G16_NO_UNROLL
    for (uint64_t i = span.begin; i < span.end; i += step) {
      const MatrixTerm term = matrices.terms[i];
      const Fr wire = plain_wires[matrices.repetition.moved(term.wire, span.copy)];
      if (wire.is_zero()) continue;
      const Fr product = products_with_one != nullptr && wire == Fr::from_raw({{1}})
                             ? products_with_one[term.coefficient()]
                             : coefficients[term.coefficient()] * wire;
      if (term.matrix() == 0) {
        a = a + product;
      } else if (term.matrix() == 1) {
        b = b + product;
      } else {
        c = c + product;
      }
    }
  }
};

}  // namespace g16
