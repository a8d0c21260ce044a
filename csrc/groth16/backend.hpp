// The heavy part of a proof: the sums over the key's points. They hold no randomness, so the CPU
// and the GPU must give the very same points.
//
// With a and b the rows' values, c = a * b, and a prime marking values on the coset:
//
//   on the coset  h = a' * b' - c', taken as it stands by points in the coset's Lagrange basis
//   coefficients  h = (interpolate(a' * b') - interpolate(c)) / (shift^N - 1)
//
// Six transforms either way. A bad witness gives a wrong h, which verification then catches.
#pragma once

#include <memory>

#include "formats/key_data.hpp"
#include "groth16/witness.hpp"
#include "ntt/domain.hpp"
#include "support/timings.hpp"

namespace g16 {

// What a backend proves from. It must outlive the backend.
struct Statement {
  KeyData key;
  std::shared_ptr<const Matrices> circuit;  // If there is one, each witness is checked against it.
  Densities densities;                      // The circuit's, for a key that omits unused wires.
};

// Where a key is now.
struct Placement {
  size_t device_bytes = 0;
  bool streamed = false;
  double resident_share = 0;
  size_t lanes = 2;
};

template <class C>
struct WireSums {
  XyzzOf<G1<C>> a, b1, l;
  XyzzOf<G2<C>> b2;
};

// Sums on their way. Call the three in order; the first two wait.
template <class C>
class PendingSums {
 public:
  virtual ~PendingSums() = default;
  virtual WireSums<C> wire_sums() = 0;
  virtual XyzzOf<G1<C>> quotient_sum() = 0;
  virtual Timings timings() = 0;
};

template <class C>
class Backend {
 public:
  virtual ~Backend() = default;

  // Returns when it no longer needs the witness. The sums must not outlive the backend.
  virtual std::unique_ptr<PendingSums<C>> start(const Witness& witness, bool with_b1) = 0;

  virtual Placement placement() const { return {}; }

  // Whether proofs depend on what the key's file held after it was loaded.
  virtual bool rereads_key() const { return true; }
};

template <class C>
std::unique_ptr<Backend<C>> make_cpu_backend(const Statement& statement);

template <class C>
std::unique_ptr<Backend<C>> make_cuda_backend(const Statement& statement,
                                              const g16_options& options);

template <class C>
Domain<typename C::Fr> domain_of(const KeyFormat& format, int log_size) {
  using Fr = typename C::Fr;
  const Fr generator = Fr::from_small(format.generator);
  const Fr shift = !format.quotient_on_coset   ? generator
                   : log_size < C::kTwoAdicity ? root_of_unity<Fr>(format.generator, log_size + 1)
                                               : generator.squared();
  return {log_size, root_of_unity<Fr>(format.generator, log_size), shift};
}

// Turns the difference of the two interpolations into h's coefficients, out of Montgomery form.
template <class Fr>
Fr coefficient_factor(const Domain<Fr>& domain) {
  return (domain.inverse_size() * domain.vanishing_at(domain.shift).inverse()).over_r();
}

}  // namespace g16
