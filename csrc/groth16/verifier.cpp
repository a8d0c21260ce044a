#include "groth16/verifier.hpp"

#include "curve/api_points.hpp"
#include "msm/cpu_msm.hpp"
#include "pairing/pairing.hpp"

namespace g16 {
namespace {

Error invalid_proof(const std::string& cause) {
  return rejected("", cause, "check that the proof, the public values and the key belong together");
}

template <class G>
AffineOf<G> proof_point(const char* name, const ApiPoint<typename G::Field>& given) {
  AffineOf<G> point;
  if (const char* problem = from_api<G>(given, point)) {
    throw invalid_proof(text("the proof's point ", name, " ", problem));
  }
  return point;
}

// Gathers the equation as one product of Miller loops, which must come to 1.
template <class C>
class PairingProduct : public Verification {
 public:
  PairingProduct(const Fp12<C>& product, const MillerLines<C>& delta)
      : product_(product), delta_(delta) {}

  void take_a_b(const g16_g1& a, const g16_g2& b) override {
    const auto minus_a = -proof_point<G1<C>>("A", a);
    product_ = product_ * miller_loop<C>(minus_a, proof_point<G2<C>>("B", b));
  }

  void conclude(const g16_g1& c) override {
    product_ = product_ * delta_.at(proof_point<G1<C>>("C", c));
    if (!(final_exponentiation(product_) == Fp12<C>::one())) {
      throw invalid_proof("the proof fails the pairing check");
    }
  }

 private:
  Fp12<C> product_;
  const MillerLines<C>& delta_;
};

template <class C>
class KeyOnCurve : public VerifyingKey {
 public:
  KeyOnCurve(const g16_vk_points& given, const std::string& name)
      : VerifyingKey(given), name_(name), ic_(given.ic_count) {
    const auto alpha = finite_point<G1<C>>("alpha", given.alpha);
    alpha_beta_ = miller_loop<C>(alpha, finite_point<G2<C>>("beta", given.beta));
    gamma_ = MillerLines<C>(finite_point<G2<C>>("gamma", given.gamma));
    delta_ = MillerLines<C>(finite_point<G2<C>>("delta", given.delta));
    parallel_ranges(ic_.size(), 16, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i)
        ic_[i] = key_point<G1<C>>(text("IC[", i, "]"), given.ic[i]);
    });
    input_sum_ = std::make_unique<CpuMsm<G1<C>>>(
        StoredPoints{ic_.bytes(), ic_.size(), Encoding::kMontgomery, name, "IC"});
  }

  std::unique_ptr<Verification> begin(const g16_scalar* public_values,
                                      size_t count) const override {
    if (count + 1 != ic_.size()) {
      throw bad_input(
          "", text("there are ", count, " public values, and the key takes ", ic_.size() - 1),
          "pass the public values that were written with this proof");
    }
    std::vector<Scalar> inputs{{{1}}};
    for (size_t i = 0; i < count; ++i) {
      inputs.push_back(Scalar::load(&public_values[i]));
      if (!(inputs.back() < C::Fr::kModulus)) {
        throw invalid_proof(text("public value ", i, " is not below the scalar field's modulus"));
      }
    }
    const auto sum = to_affine(input_sum_->sum(inputs.data()));
    return std::make_unique<PairingProduct<C>>(alpha_beta_ * gamma_.at(sum), delta_);
  }

  void alpha_beta(uint8_t coefficients[12][48]) const override {
    const Fp12<C> value = final_exponentiation(alpha_beta_);
    typename C::Fq parts[12];
    std::memcpy(parts, &value, sizeof parts);
    std::memset(coefficients, 0, 12 * sizeof coefficients[0]);
    for (int i = 0; i < 12; ++i)
      std::memcpy(coefficients[i], parts[i].plain().word, sizeof parts[i]);
  }

 private:
  Error unusable(const std::string& point, const char* problem) const {
    return bad_input(name_, text("the verification key's ", point, " ", problem),
                     "the key is damaged or unsafe: fetch it again from its ceremony");
  }

  template <class G>
  AffineOf<G> key_point(const std::string& name, const ApiPoint<typename G::Field>& given) const {
    AffineOf<G> point;
    if (const char* problem = from_api<G>(given, point)) throw unusable(name, problem);
    return point;
  }

  // With gamma at infinity, any public values pass; with delta, proofs hide nothing.
  template <class G>
  AffineOf<G> finite_point(const char* name, const ApiPoint<typename G::Field>& given) const {
    const AffineOf<G> point = key_point<G>(name, given);
    if (is_infinity(point)) throw unusable(name, "is the point at infinity");
    return point;
  }

  std::string name_;
  HostArray<AffineOf<G1<C>>> ic_;
  std::unique_ptr<CpuMsm<G1<C>>> input_sum_;
  Fp12<C> alpha_beta_;  // Before the final exponentiation.
  MillerLines<C> gamma_, delta_;
};

template <class T>
bool same_bytes(const T* a, const T* b, size_t count = 1) {
  return std::memcmp(a, b, count * sizeof(T)) == 0;
}

const char* first_difference(const g16_vk_points& a, const g16_vk_points& b) {
  if (a.curve != b.curve) return "curve";
  if (!same_bytes(&a.alpha, &b.alpha)) return "alpha";
  if (!same_bytes(&a.beta, &b.beta)) return "beta";
  if (!same_bytes(&a.gamma, &b.gamma)) return "gamma";
  if (!same_bytes(&a.delta, &b.delta)) return "delta";
  return a.ic_count == b.ic_count && same_bytes(a.ic, b.ic, a.ic_count) ? nullptr : "IC";
}

}  // namespace

VerifyingKey::VerifyingKey(const g16_vk_points& points)
    : ic_(points.ic, points.ic + points.ic_count), points_(points) {
  points_.ic = ic_.data();
}

std::shared_ptr<const VerifyingKey> VerifyingKey::create(const g16_vk_points& points,
                                                         const std::string& name) {
  if (points.ic_count == 0 || points.ic == nullptr) {
    throw bad_input(name, "the verification key has no IC points", "export it again");
  }
  return with_curve(points.curve, [&](auto curve) -> std::shared_ptr<const VerifyingKey> {
    return std::make_shared<KeyOnCurve<decltype(curve)>>(points, name);
  });
}

std::shared_ptr<const VerifyingKey> VerifyingKey::of(const KeyData& key) {
  return with_curve(key.curve, [&](auto curve) {
    using C = decltype(curve);
    const auto second = [](const StoredPoints& point) { return to_api(read_point<G2<C>>(point)); };
    std::vector<g16_g1> ic(key.ic.count);
    parallel_ranges(ic.size(), 256, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) ic[i] = to_api(read_point<G1<C>>(key.ic, i));
    });
    return create({key.curve, to_api(read_point<G1<C>>(key.alpha1)), second(key.beta2),
                   second(key.gamma2), second(key.delta2), ic.data(), ic.size()},
                  key.name);
  });
}

void VerifyingKey::verify(const g16_scalar* public_values, size_t count,
                          const g16_proof& proof) const {
  const auto check = begin(public_values, count);
  check->take_a_b(proof.a, proof.b);
  check->conclude(proof.c);
}

std::vector<std::string> VerifyingKey::warnings() const {
  if (!same_bytes(&points_.gamma, &points_.delta)) return {};
  return {"delta equals gamma: the key has had no contribution, so anyone can forge its proofs"};
}

void VerifyingKey::expect_equal(const VerifyingKey& trusted, const std::string& subject) const {
  if (const char* part = first_difference(points_, trusted.points_)) {
    throw rejected(subject, text("its ", part, " differs from the trusted verification key's"),
                   "fetch the proving key of that ceremony");
  }
}

}  // namespace g16
