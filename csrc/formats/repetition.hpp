// How a circuit repeats: a header, then copies of one block, each with wires of its own.
#pragma once

#include <cstdint>

#include "support/annotations.hpp"

namespace g16 {

// By default every row is in the header.
struct Repetition {
  uint32_t header_rows = UINT32_MAX, block_rows = 0;
  uint32_t first_input = 0, block_inputs = 0;  // The first copy's own wires.
  uint32_t first_aux = 0, block_aux = 0;

  G16_HD uint32_t copy_of(uint32_t row) const {
    return row < header_rows ? 0 : (row - header_rows) / block_rows;
  }

  // What a wire of the header or the first copy becomes in another copy.
  G16_HD uint32_t moved(uint32_t wire, uint32_t copy) const {
    return wire + copy * (wire - first_aux < block_aux        ? block_aux
                          : wire - first_input < block_inputs ? block_inputs
                                                              : 0);
  }
};

}  // namespace g16
