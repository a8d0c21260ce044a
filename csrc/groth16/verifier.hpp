// Checks a proof against the equation
//
//   e(A, B) = e(alpha, beta) * e(sum of input[i] * IC[i], gamma) * e(C, delta).
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/key_data.hpp"
#include "groth16.h"

namespace g16 {

// One proof's check, a factor at a time, so that a prover can do most of it while the GPU works.
// Each step throws G16_REJECTED for a value outside its field or group. The key must outlive it.
class Verification {
 public:
  virtual ~Verification() = default;
  virtual void take_a_b(const g16_g1& a, const g16_g2& b) = 0;
  virtual void conclude(const g16_g1& c) = 0;
};

class VerifyingKey {
 public:
  // Both check every point. `name` is the subject of errors.
  static std::shared_ptr<const VerifyingKey> create(const g16_vk_points& points,
                                                    const std::string& name);
  static std::shared_ptr<const VerifyingKey> of(const KeyData& key);

  VerifyingKey(const VerifyingKey&) = delete;
  virtual ~VerifyingKey() = default;

  virtual std::unique_ptr<Verification> begin(const g16_scalar* public_values,
                                              size_t count) const = 0;
  virtual void alpha_beta(uint8_t coefficients[12][48]) const = 0;

  void verify(const g16_scalar* public_values, size_t count, const g16_proof& proof) const;

  const g16_vk_points& points() const { return points_; }
  std::vector<std::string> warnings() const;

  // Throws G16_REJECTED, about `subject`, with the first part that differs.
  void expect_equal(const VerifyingKey& trusted, const std::string& subject) const;

 protected:
  explicit VerifyingKey(const g16_vk_points& points);

 private:
  std::vector<g16_g1> ic_;
  g16_vk_points points_;
};

}  // namespace g16
