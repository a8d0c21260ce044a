// bellman's proof: A, B and C on BLS12-381, each as its big-endian x (c1 before c0) with three
// flags in the first byte.
#pragma once

#include "groth16.h"

namespace g16 {

constexpr int kCompressedProofBytes = 192;

void compress_proof(const g16_proof& proof, uint8_t* bytes);
g16_proof decompress_proof(const uint8_t* bytes);

}  // namespace g16
