// The element-wise steps between the quotient's transforms. Calls queue work and return.
#pragma once

#include "gpu/runtime.hpp"
#include "groth16/matrices_view.hpp"
#include "ntt/domain.hpp"

namespace g16 {

template <class Fr>
struct QuotientKernels {
  // From plain wires to `rows` values of a and b in Montgomery form, unless those are null. If the
  // matrices have C, lowers *first_broken to any constraint that does not hold.
  static void multiply_matrices(const MatricesView& matrices, size_t rows, const Fr* wires, Fr* a,
                                Fr* b, uint32_t* first_broken, cudaStream_t stream);

  // a = a * b - c, made plain.
  static void finish_on_coset(Fr* a, const Fr* b, const Fr* c, size_t count, cudaStream_t stream);

  // h[reverse(i)] = (ab[i] * off_coset[i] - c[i]) * factor.
  static void finish_coefficients(const Fr* ab, const Fr* c, PowersView<Fr> off_coset,
                                  const Fr& factor, int log_size, Fr* h, cudaStream_t stream);
};

}  // namespace g16
