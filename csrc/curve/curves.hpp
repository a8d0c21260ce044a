// BN254 and BLS12-381, and the two groups of each.
#pragma once

#include <array>
#include <type_traits>

#include "curve/point.hpp"
#include "field/fp2.hpp"
#include "groth16.h"
#include "support/error.hpp"

namespace g16 {

struct Bn254 {
  using Fq = Fp<Bn254Fq>;
  using Fq2 = Fp2<Fq>;
  using Fr = Fp<Bn254Fr>;
  static constexpr uint32_t kId = G16_BN254;
  static constexpr const char* kName = "bn254";
  static constexpr int kTwoAdicity = 28;
  static constexpr uint64_t kB = 3;
  static constexpr uint64_t kXi = 9;                     // G2 and Fp12 are built on xi = kXi + u.
  static constexpr bool kTwistDivides = true;            // G2's b is b / xi; otherwise b * xi.
  static constexpr uint64_t kSeed = 0x44e992b44a6909f1;  // The family's parameter x.
  static constexpr const char* kG1[] = {"1", "2"};
  static constexpr const char* kG2[] = {
      "1800deef121f1e76426a00665e5c4479674322d4f75edadd46debd5cd992f6ed",
      "198e9393920d483a7260bfb731fb5d25f1aa493335a9e71297e485b7aef312c2",
      "12c85ea5db8c6deb4aab71808dcb408fe3d1e7690c43d37b4ce6cc0166fa7daa",
      "090689d0585ff075ec9e99ad690c3395bc4b313370b38ef355acdadcd122975b"};
};

struct Bls12381 {
  using Fq = Fp<Bls12381Fq>;
  using Fq2 = Fp2<Fq>;
  using Fr = Fp<Bls12381Fr>;
  static constexpr uint32_t kId = G16_BLS12_381;
  static constexpr const char* kName = "bls12-381";
  static constexpr int kTwoAdicity = 32;
  static constexpr uint64_t kB = 4;
  static constexpr uint64_t kXi = 1;
  static constexpr bool kTwistDivides = false;
  static constexpr uint64_t kSeed = 0xd201000000010000;  // -x.
  static constexpr const char* kG1[] = {
      "17f1d3a73197d7942695638c4fa9ac0fc3688c4f9774b905"
      "a14e3a3f171bac586c55e83ff97a1aeffb3af00adb22c6bb",
      "08b3f481e3aaa0f1a09e30ed741d8ae4fcf5e095d5d00af6"
      "00db18cb2c04b3edd03cc744a2888ae40caa232946c5e7e1"};
  static constexpr const char* kG2[] = {
      "024aa2b2f08f0a91260805272dc51051c6e47ad4fa403b02"
      "b4510b647ae3d1770bac0326a805bbefd48056c8c121bdb8",
      "13e02b6052719f607dacd3a088274f65596bd0d09920b61a"
      "b5da61bbdc7f5049334cf11213945d57e5ac7d055d042b7e",
      "0ce5d527727d6e118cc9cdc6da2e351aadfd9baa8cbdd3a7"
      "6d429a695160d12c923ac9cc3baca289e193548608b82801",
      "0606c4a02ea734cc32acd2b02bc28b99cb3e287e85a763af"
      "267492ab572e99ab3f370d275cec1da1aaa9075ff05f79be"};
};

template <class C>
typename C::Fq2 xi() {
  return {C::Fq::from_small(C::kXi), C::Fq::one()};
}

template <class C>
struct G1 {
  using Curve = C;
  using Field = typename C::Fq;

  static const Field& b() {
    static const Field value = Field::from_small(C::kB);
    return value;
  }

  static Affine<Field> generator() {
    return {Field::from_hex(C::kG1[0]), Field::from_hex(C::kG1[1])};
  }
};

template <class C>
struct G2 {
  using Curve = C;
  using Field = typename C::Fq2;

  static const Field& b() {
    static const Field value = (C::kTwistDivides ? xi<C>().inverse() : xi<C>()) * G1<C>::b();
    return value;
  }

  static Affine<Field> generator() {
    const auto part = [](int i) { return C::Fq::from_hex(C::kG2[i]); };
    return {{part(0), part(1)}, {part(2), part(3)}};
  }
};

template <class G>
using AffineOf = Affine<typename G::Field>;

template <class G>
using XyzzOf = Xyzz<typename G::Field>;

template <class G>
bool is_on_curve(const AffineOf<G>& p) {
  return p.y.squared() == p.x.squared() * p.x + G::b() || is_infinity(p);
}

// Entry k is xi^(k * (p - 1) / 6): with w^6 = xi, what the Frobenius map multiplies w^k by.
template <class C>
const std::array<typename C::Fq2, 6>& frobenius_factors() {
  static const auto factors = [] {
    std::array<typename C::Fq2, 6> powers{C::Fq2::one(), power(xi<C>(), C::Fq::kModulus / 6)};
    for (int k = 2; k < 6; ++k) powers[k] = powers[k - 1] * powers[1];
    return powers;
  }();
  return factors;
}

// The Frobenius map carried to the twist. On G2 it multiplies by p.
template <class C>
AffineOf<G2<C>> psi(const AffineOf<G2<C>>& q) {
  static const auto factor = [] {
    const AffineOf<G2<C>> w{frobenius_factors<C>()[2], frobenius_factors<C>()[3]};
    return C::kTwistDivides ? w : AffineOf<G2<C>>{w.x.inverse(), w.y.inverse()};
  }();
  return {q.x.conjugate() * factor.x, q.y.conjugate() * factor.y};
}

template <class G>
constexpr bool kWholeCurveIsSubgroup = std::is_same_v<G, G1<Bn254>>;

// Scott's tests (2021), as proved by El Housni, Guillevic and Piellard (2022): only in the subgroup
// does an endomorphism act as a certain short scalar. It multiplies each coordinate, conjugated in
// G2, by a factor.
template <class G>
struct SubgroupTest {
  Scalar scalar;
  AffineOf<G> factors;
};

template <class G>
const SubgroupTest<G>& subgroup_test() {
  static const auto test = []() -> SubgroupTest<G> {
    using C = typename G::Curve;
    const auto seed = C::Fr::from_small(C::kSeed);
    const auto one = G::Field::one();
    if constexpr (std::is_same_v<G, G2<Bn254>>) {
      return {(seed.squared() * C::Fr::from_small(6)).plain(), psi<C>({one, one})};
    } else if constexpr (std::is_same_v<G, G2<Bls12381>>) {
      return {seed.plain(), -psi<C>({one, one})};
    } else {
      const auto cube_root_of_one = power(C::Fq::from_small(2), C::Fq::kModulus / 3);
      return {seed.squared().plain(), {cube_root_of_one, -one}};
    }
  }();
  return test;
}

// For a point on the curve.
template <class G>
bool is_in_subgroup(const AffineOf<G>& p) {
  if constexpr (kWholeCurveIsSubgroup<G>) {
    return true;
  } else {
    const SubgroupTest<G>& test = subgroup_test<G>();
    AffineOf<G> image = p;
    if constexpr (std::is_same_v<G, G2<typename G::Curve>>)
      image = {p.x.conjugate(), p.y.conjugate()};
    image = {image.x * test.factors.x, image.y * test.factors.y};
    return is_infinity(to_xyzz(p) * test.scalar + -image);
  }
}

// Calls `action` with a value of the curve's type.
template <class Action>
decltype(auto) with_curve(uint32_t id, Action&& action) {
  if (id == Bn254::kId) return action(Bn254{});
  if (id == Bls12381::kId) return action(Bls12381{});
  throw bad_input("", text("there is no curve number ", id), "pass G16_BN254 or G16_BLS12_381");
}

inline const char* curve_name(uint32_t id) {
  return with_curve(id, [](auto curve) { return decltype(curve)::kName; });
}

}  // namespace g16
