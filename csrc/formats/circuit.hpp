// A rank-1 constraint system, read in blocks so that threads can share it and none need hold it.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "field/uint.hpp"
#include "formats/repetition.hpp"
#include "support/parallel.hpp"

namespace g16 {

struct Term {
  uint32_t wire;
  Scalar coefficient;
};

// The sums A, B and C of a constraint A * B = C. Terms may repeat, in any order.
using Constraint = std::array<std::vector<Term>, 3>;

class Circuit {
 public:
  static constexpr size_t kBlockRows = 1 << 14;
  using Visitor = std::function<void(size_t row, const Constraint&)>;

  virtual ~Circuit() = default;

  size_t block_count() const { return (constraints + kBlockRows - 1) / kBlockRows; }

  // Visits one block's rows in order.
  virtual void visit_block(size_t block, const Visitor& visit) const = 0;

  // Visits every row, from several threads.
  void visit_all(const Visitor& visit) const {
    parallel_tasks(block_count(), [&](size_t block) { visit_block(block, visit); });
  }

  // Groth16 closes the system with a row per input, holding that wire alone in A.
  size_t rows() const { return constraints + inputs; }

  std::string name;
  uint32_t curve = 0;
  size_t constraints = 0;
  size_t wires = 0;
  size_t inputs = 0;  // The constant one and the public wires, which come first.
  Repetition repetition;
};

}  // namespace g16
