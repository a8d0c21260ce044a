// What follows from a circuit, on the CPU: the rows' values, and which wires have points.
#pragma once

#include "groth16.h"
#include "groth16/matrices.hpp"
#include "msm/wire_set.hpp"

namespace g16 {

// The wires with a non-zero coefficient in each matrix. Every input is in A.
struct Densities {
  WireSet in_a, in_b;
};

Densities densities_of(const Circuit& circuit);
Densities densities_of(const g16_assignment& assignment);

// An assignment's, with the maps that they came from. A key's later assignments have the same maps,
// which are quicker to compare than to index and upload again.
class KnownDensities {
 public:
  KnownDensities(Densities densities, const g16_assignment& assignment);

  bool are_those_of(const g16_assignment& assignment) const;
  const Densities& densities() const { return densities_; }

 private:
  Densities densities_;
  std::vector<uint64_t> maps_[3];
  uint64_t lengths_[3];
};

// Writes A * wires and B * wires in Montgomery form, matrices.rows() of each, where `a` or `b`
// is not null. `wires` is aligned to 16 bytes. Throws broken_constraint for the first that does not
// hold.
void evaluate_rows(const Matrices& matrices, const std::string& subject, const Scalar* wires,
                   Scalar* a, Scalar* b);

Error broken_constraint(const Matrices& matrices, const std::string& subject, size_t row);

}  // namespace g16
