// One proof's inputs, in whichever form the caller has them.
#pragma once

#include "groth16/constraints.hpp"

namespace g16 {

// Scalars at any alignment, in counts that fit the key.
struct Witness {
  std::string name;
  const uint8_t* inputs = nullptr;
  const uint8_t* aux = nullptr;
  std::vector<g16_wire_run> runs;  // If there are any, they stand for `aux`.
  bool montgomery = false;
  bool on_device = false;  // Then `aux` follows `inputs`, and `stream` writes them.
  void* stream = nullptr;

  // An assignment's rows: on the host, in Montgomery form. Else the backend has matrices.
  const uint8_t* a = nullptr;
  const uint8_t* b = nullptr;
  size_t rows = 0;
  const Densities* densities = nullptr;  // For a key that omits unused wires.
  bool densities_last = true;            // As long as the key, at that address.
};

// Checks the runs, and that they make a circuit's counts of inputs and wires.
Witness packed_witness(const g16_packed_witness& packed, size_t inputs, size_t wires);

// Every wire of a witness on the host, plain and checked for range.
HostArray<Scalar> plain_wires(const Witness& witness, uint32_t curve, size_t inputs, size_t wires);

}  // namespace g16
