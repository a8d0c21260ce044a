// A loaded key: checks that inputs fit it, runs a backend, and verifies every proof.
#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <optional>

#include "gpu/devices.hpp"
#include "groth16/backend.hpp"
#include "groth16/verifier.hpp"

namespace g16 {

struct ProofResult {
  g16_proof proof;
  std::vector<g16_scalar> public_values;
  Timings timings;
};

// Finishes on its own thread. Dropping the last copy waits for that.
using Job = std::shared_future<ProofResult>;

class Prover : public std::enable_shared_from_this<Prover> {
 public:
  // `trusted` may be null. `circuit` stands for `options.circuit`.
  static std::shared_ptr<Prover> load(KeyData key, const g16_options& options,
                                      const VerifyingKey* trusted,
                                      std::shared_ptr<const Matrices> circuit = {});

  virtual ~Prover() = default;

  Job start(const std::string& name, const g16_array& wires, const g16_test_blinding* blinding);
  Job start(const Source& wtns, const g16_test_blinding* blinding);
  Job start(const g16_assignment& assignment, const g16_test_blinding* blinding);
  Job start(const g16_packed_witness& packed, const g16_test_blinding* blinding);

  const KeyData& key() const { return statement_.key; }
  const std::shared_ptr<const VerifyingKey>& vk() const { return vk_; }
  JsonObject describe() const;

  virtual Placement placement() const = 0;

 protected:
  Prover(KeyData key, const g16_options& options, const VerifyingKey* trusted,
         std::shared_ptr<const Matrices> circuit);

  // `result` has the public values, and `watch` has run since the caller's call.
  virtual Job prove(const Witness& witness, const g16_test_blinding* blinding, ProofResult result,
                    const Stopwatch& watch) = 0;

  Statement statement_;
  std::shared_ptr<const VerifyingKey> vk_;
  BackendChoice choice_;

 private:
  void expect_rows() const;
  void expect_fit(const Circuit& circuit) const;
  Job start_from_wires(Witness& witness, const g16_test_blinding* blinding, const Stopwatch& watch);
  void check_densities(const Densities& densities, const std::string& subject) const;
  std::vector<g16_scalar> public_values(const Witness& witness) const;

  // The first assignment's, if this one has the same maps.
  const Densities* lasting_densities(const g16_assignment& given);

  std::mutex first_densities_mutex_;
  std::optional<KnownDensities> first_densities_;
  uint32_t device_;
  double load_ms_ = 0;
};

}  // namespace g16
