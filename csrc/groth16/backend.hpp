// The heavy part of a proof: the sums over the key's points. They hold no randomness, so the CPU
// and the GPU must give the very same points.
//
// With a and b the rows' values, c = a * b, and a prime marking values on the coset:
//
//   zkey     h = a' * b' - c', taken as it stands by points in the coset's Lagrange basis
//   bellman  h = (interpolate(a' * b') - interpolate(c)) / (shift^N - 1), as coefficients
//
// Six transforms either way. A bad witness gives a wrong h, which verification then catches.
#pragma once

#include <memory>

#include "formats/key_data.hpp"
#include "groth16/constraints.hpp"
#include "ntt/domain.hpp"
#include "support/timings.hpp"

namespace g16 {

// Scalars at any alignment, in counts that fit the key.
struct Witness {
  std::string name;
  const uint8_t* inputs = nullptr;
  const uint8_t* aux = nullptr;
  bool montgomery = false;
  bool on_device = false;  // Then `aux` follows `inputs`, and `stream` writes them.
  void* stream = nullptr;

  // For a bellman key; `a` and `b` are on the host, in Montgomery form.
  const uint8_t* a = nullptr;
  const uint8_t* b = nullptr;
  size_t rows = 0;
  const Densities* densities = nullptr;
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

  virtual size_t device_bytes() const { return 0; }
  virtual bool is_streamed() const { return false; }
};

// The key must outlive the backend.
template <class C>
std::unique_ptr<Backend<C>> make_cpu_backend(const KeyData& key);

template <class C>
std::unique_ptr<Backend<C>> make_cuda_backend(const KeyData& key, const g16_options& options);

// The two families take different roots of unity, and a key works with its own alone.
template <class C>
Domain<typename C::Fr> domain_of(KeyFormat format, int log_size) {
  using Fr = typename C::Fr;
  if (format == KeyFormat::kBellman) {
    return {log_size, root_of_unity<Fr>(7, log_size), Fr::from_small(7)};
  }
  return {log_size, root_of_unity<Fr>(5, log_size),
          log_size < C::kTwoAdicity ? root_of_unity<Fr>(5, log_size + 1) : Fr::from_small(25)};
}

// Turns the difference of bellman's two interpolations into h, and out of Montgomery form.
template <class Fr>
Fr bellman_quotient_factor(const Domain<Fr>& domain) {
  return (domain.inverse_size() * domain.vanishing_at(domain.shift).inverse()).over_r();
}

}  // namespace g16
