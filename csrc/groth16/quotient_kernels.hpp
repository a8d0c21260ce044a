// The element-wise steps between the quotient's transforms. Calls queue work and return.
#pragma once

#include "formats/key_data.hpp"
#include "gpu/runtime.hpp"
#include "ntt/domain.hpp"

namespace g16 {

template <class Fr>
struct QuotientKernels {
  // From Matrices' arrays and plain wires, to a and b in Montgomery form.
  static void multiply_matrices(const MatrixEntry* entries, const uint32_t* row_starts, size_t rows,
                                const Fr* wires, Fr* a, Fr* b, cudaStream_t stream);

  // values *= factors.
  static void multiply(Fr* values, const Fr* factors, size_t count, cudaStream_t stream);

  // a = a * b - c, made plain.
  static void finish_zkey(Fr* a, const Fr* b, const Fr* c, size_t count, cudaStream_t stream);

  // h[reverse(i)] = (ab[i] * off_coset[i] - c[i]) * factor.
  static void finish_bellman(const Fr* ab, const Fr* c, PowersView<Fr> off_coset, const Fr& factor,
                             int log_size, Fr* h, cudaStream_t stream);
};

}  // namespace g16
