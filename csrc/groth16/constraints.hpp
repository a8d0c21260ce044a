// What a bellman key leaves to the circuit: the rows' values, and which wires have points.
#pragma once

#include "formats/circuit.hpp"
#include "groth16.h"
#include "msm/wire_set.hpp"

namespace g16 {

// The wires with a non-zero coefficient in each matrix. Every input is in A.
struct Densities {
  WireSet in_a, in_b;
};

Densities densities_of(const Circuit& circuit);
Densities densities_of(const g16_assignment& assignment);

// Writes A * wires and B * wires in Montgomery form, circuit.rows() of each, unless `a` and `b`
// are null. Throws G16_REJECTED, about `subject`, for the first constraint that does not hold.
void evaluate_rows(const Circuit& circuit, const std::string& subject, const Scalar* wires,
                   Scalar* a, Scalar* b);

}  // namespace g16
