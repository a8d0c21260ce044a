// A made-up circuit of any size and sparsity, computed row by row and never stored.
//
// Row i defines wire o = inputs + i, in one of three ways. With d the block's last dense wire, e
// its last bit, q any of its earlier wires and k a constant:
//
//   dense      (d + k q) * d = o
//   free bit   (o - 1) * o = 0      puts o in B
//   next bit   (o + e) * 1 = 1      leaves o out of B
#pragma once

#include "formats/circuit.hpp"
#include "groth16_tools.h"

namespace g16 {

class SyntheticCircuit : public Circuit {
 public:
  SyntheticCircuit(uint32_t curve_id, const g16_synthetic& shape);

  void visit_block(size_t block, const Visitor& visit) const override;

  // Writes a plain value for every wire. Each seed gives other public values and free bits,
  // and each `variant` of it other bits alone.
  void make_witness(uint64_t seed, Scalar* values, uint64_t variant = 0) const;

 private:
  g16_synthetic shape_;
  Scalar minus_one_;
};

}  // namespace g16
