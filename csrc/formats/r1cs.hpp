// circom's constraint file.
//
//   1: the field; u32 wires, outputs, public inputs, private inputs; u64 labels; u32 constraints
//   2: per constraint, A, B and C, each a u32 count and that many (u32 wire, plain coefficient)
//   3: a u64 label per wire
#pragma once

#include <memory>

#include "formats/circuit.hpp"
#include "support/files.hpp"

namespace g16 {

std::unique_ptr<Circuit> read_r1cs(const Source& source);
void write_r1cs(const std::string& path, const Circuit& circuit);

}  // namespace g16
