// A one-party Groth16 setup. Whoever ran it could forge proofs, so its keys are for tests.
#pragma once

#include "formats/circuit.hpp"
#include "formats/key_data.hpp"

namespace g16 {

// Every point is given as its logarithm. A seed of 0 takes the trapdoor from the operating system.
KeyData make_test_key(const Circuit& circuit, const KeyFormat& format, uint64_t seed);

// The same key with real points, made on the GPU `device` if `on_gpu`.
KeyData with_points(const KeyData& key, bool on_gpu, uint32_t device);

}  // namespace g16
