// Packs wires that are mostly 0 and 1, which the cores can read sooner than the bus can carry them.
#pragma once

#include <vector>

#include "field/uint.hpp"
#include "groth16.h"

namespace g16 {

// In both, `wires` may have any alignment, and `one` is 1 in their form.

// Judged from a sample.
bool are_mostly_bits(const uint8_t* wires, size_t count, const Scalar& one);

class PackedRun {
 public:
  PackedRun() = default;
  PackedRun(const uint8_t* wires, size_t count, const Scalar& one);

  g16_wire_run view() const;

 private:
  size_t count_ = 0;
  std::vector<uint64_t> bits_;  // None if most wires have full values.
  std::vector<uint32_t> positions_;
  std::vector<Scalar> values_;
};

// On all the cores.
std::vector<PackedRun> pack_wires(const uint8_t* wires, size_t count, const Scalar& one);

std::vector<g16_wire_run> views_of(const std::vector<PackedRun>& runs);

}  // namespace g16
