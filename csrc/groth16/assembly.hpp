// Blinds a backend's sums into a proof:
//
//   A0 = alpha + sum(A) + r * delta        A = A0 / t
//   B0 = beta + sum(B2) + s * delta        B = B0 * t
//   C  = sum(L) + sum(H) + s * A0 + r * (beta + sum(B1))
//
// Groth's paper draws r and s, with t = 1; test blinding does that, to match other provers' bytes.
// We draw t and s instead, with r = 0, which needs no sum over B in G1. A and B are still uniform
// and independent, and the verifier's equation then fixes C, so proofs have the same distribution.
// This is the re-randomisation of Baghery, Kohlweiss, Siim and Volkhov (2021).
#pragma once

#include "curve/api_points.hpp"
#include "field/random.hpp"
#include "groth16/backend.hpp"

namespace g16 {

struct Blinding {
  Scalar r, s, t;

  template <class Fr>
  static Blinding draw(const g16_test_blinding* fixed) {
    if (fixed == nullptr)
      return {{}, random_scalar<Fr>(SystemRandom{}), random_scalar<Fr>(SystemRandom{})};
    const Blinding given{Scalar::load(&fixed->r), Scalar::load(&fixed->s), {{1}}};
    if (given.r < Fr::kModulus && given.s < Fr::kModulus) return given;
    throw bad_input("", "a blinding scalar is not below the scalar field's modulus", "reduce it");
  }

  bool needs_b1() const { return r != Scalar{}; }
};

template <class C>
struct BlindingPoints {
  explicit BlindingPoints(const KeyData& key)
      : alpha(to_xyzz(read_point<G1<C>>(key.alpha1))),
        beta1(to_xyzz(read_point<G1<C>>(key.beta1))),
        delta1(to_xyzz(read_point<G1<C>>(key.delta1))),
        beta2(to_xyzz(read_point<G2<C>>(key.beta2))),
        delta2(to_xyzz(read_point<G2<C>>(key.delta2))) {
    if (is_infinity(delta1)) {
      throw bad_input(key.name, "its delta in G1 is the point at infinity",
                      "the key is damaged or unsafe: fetch it again from its ceremony");
    }
  }

  XyzzOf<G1<C>> alpha, beta1, delta1;
  XyzzOf<G2<C>> beta2, delta2;
};

// Each step does all that it can before the next sums arrive.
template <class C>
class Assembly {
 public:
  Assembly(const BlindingPoints<C>& key, const Blinding& blinding)
      : blinding_(blinding),
        a_(key.alpha + key.delta1 * blinding.r),
        b1_(key.beta1),
        b2_(key.beta2 + key.delta2 * blinding.s) {}

  // Sets A and B.
  void take_wire_sums(const WireSums<C>& sums, g16_proof& proof) {
    a_ += sums.a;
    if (is_infinity(a_)) {  // No t moves it. Only whoever knows the trapdoor can arrange this.
      throw rejected("", "the key cannot hide this witness: its A is the point at infinity",
                     "use a key from a ceremony with contributions");
    }
    parallel_tasks(2, [&](size_t task) {
      if (task == 0) {
        proof.b = to_api(to_affine((b2_ + sums.b2) * blinding_.t));
      } else {
        proof.a = to_api(to_affine(a_ * C::Fr::from_plain(blinding_.t).inverse().plain()));
        c_ = sums.l + a_ * blinding_.s + (b1_ + sums.b1) * blinding_.r;
      }
    });
  }

  // Sets C.
  void take_quotient_sum(const XyzzOf<G1<C>>& sum, g16_proof& proof) const {
    proof.c = to_api(to_affine(c_ + sum));
  }

 private:
  Blinding blinding_;
  XyzzOf<G1<C>> a_, b1_, c_{};
  XyzzOf<G2<C>> b2_;
};

}  // namespace g16
