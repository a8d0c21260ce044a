// The synthetic circuit's witnesses, in each form that a caller may hand over.
#pragma once

#include "groth16/prover.hpp"
#include "tools/synthetic.hpp"

namespace g16 {

// Starts a proof from buffers that it owns.
using Starter = std::function<Job(Prover&)>;

// `count` different ones: wires for a key that holds matrices, and else assignments.
std::vector<Starter> full_inputs(const SyntheticCircuit& circuit, const KeyFormat& format,
                                 size_t count, bool pinned);

// Copies of a block that share its inputs, as a recorded circuit.
std::shared_ptr<Matrices> repeated(const SyntheticCircuit& block, size_t copies);

// For that circuit: a run for each copy, in ordinary memory.
std::vector<Starter> packed_inputs(const SyntheticCircuit& block, size_t copies, size_t count);

}  // namespace g16
