// Turns a packed witness into a scalar for each wire, on the device. Calls queue work and return.
#pragma once

#include "field/uint.hpp"
#include "gpu/runtime.hpp"

namespace g16 {

// wires[i] = `one` where bit i is set, and else zero.
void expand_bits(const uint64_t* bits, size_t count, const Scalar& one, Scalar* wires,
                 cudaStream_t stream);

// wires[positions[i]] = values[i].
void scatter_values(const Scalar* values, const uint32_t* positions, size_t count, Scalar* wires,
                    cudaStream_t stream);

}  // namespace g16
