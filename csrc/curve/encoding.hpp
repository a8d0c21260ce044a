// Points as files and callers store them.
#pragma once

#include <cstring>
#include <string>

#include "curve/curves.hpp"

namespace g16 {

// All but kLogarithm take as many bytes as an Affine.
enum class Encoding {
  kMontgomery,  // A zkey's, and our own.
  kPlain,       // Little-endian.
  kBellman,     // Plain, big-endian, c1 before c0, with a flag for infinity.
  kLogarithm,   // A Scalar k that stands for k times the generator: test keys and benchmarks.
};

struct StoredPoints {
  const uint8_t* data = nullptr;  // At any alignment.
  size_t count = 0;
  Encoding encoding = Encoding::kMontgomery;
  std::string file, name;  // For errors.

  template <class F>
  size_t stride() const {
    return encoding == Encoding::kLogarithm ? sizeof(Scalar) : sizeof(Affine<F>);
  }
};

template <class Fq>
G16_HD Fq byte_reversed(const Fq& value) {
  Fq reversed;
  G16_UNROLL
  for (int i = 0; i < Fq::kLimbs; ++i) {
#ifdef __CUDA_ARCH__
    reversed.limb[i] = __byte_perm(value.limb[Fq::kLimbs - 1 - i], 0, 0x0123);
#else
    reversed.limb[i] = __builtin_bswap64(value.limb[Fq::kLimbs - 1 - i]);
#endif
  }
  return reversed;
}

// The first bytes of bellman's point at infinity.
template <class Fq>
G16_HD Fq bellman_infinity() {
  return Fq::from_raw({{0x40}});
}

// Turns stored bytes into an element. False if they are past the modulus.
template <class Fq>
G16_HD bool decode_coordinate(Fq& value, Encoding encoding) {
  if (encoding == Encoding::kBellman) {
    value = value == bellman_infinity<Fq>() ? Fq::zero() : byte_reversed(value);
  }
  const bool in_range = value.is_reduced();
  if (encoding != Encoding::kMontgomery) value = value.times_r();
  return in_range;
}

// A point as its two or four base-field coordinates.
template <class F>
struct Coordinates {
  static constexpr int kCount = sizeof(Affine<F>) / sizeof(typename F::Base);

  explicit Coordinates(const void* bytes) { std::memcpy(part, bytes, sizeof part); }

  void swap_halves() {
    for (int i = 0; i < kCount && kCount == 4; i += 2) std::swap(part[i], part[i + 1]);
  }

  typename F::Base part[kCount];
};

// Returns what is wrong with the bytes, or nullptr.
template <class G>
const char* decode_point(const void* bytes, Encoding encoding, AffineOf<G>& point) {
  Coordinates<typename G::Field> stored(bytes);
  if (encoding == Encoding::kBellman) stored.swap_halves();
  for (auto& part : stored.part) {
    if (!decode_coordinate(part, encoding)) return "has a coordinate past the field's modulus";
  }
  std::memcpy(&point, stored.part, sizeof point);
  return is_on_curve<G>(point) ? nullptr : "is not on the curve";
}

template <class F>
void encode_point(const Affine<F>& point, Encoding encoding, void* bytes) {
  Coordinates<F> stored(&point);
  for (auto& part : stored.part) {
    if (encoding != Encoding::kMontgomery) part = part.over_r();
    if (encoding == Encoding::kBellman) part = byte_reversed(part);
  }
  if (encoding == Encoding::kBellman) {
    stored.swap_halves();
    if (is_infinity(point)) stored.part[0] = bellman_infinity<typename F::Base>();
  }
  std::memcpy(bytes, stored.part, sizeof point);
}

inline Error bad_point(const StoredPoints& points, size_t index, const char* problem) {
  return bad_input(points.file, text("point ", index, " of ", points.name, " ", problem),
                   points.file.empty() ? "pass plain little-endian coordinates on this curve"
                                       : "the key is damaged: fetch it again");
}

// Checked for range and curve, but not for the subgroup.
template <class G>
AffineOf<G> read_point(const StoredPoints& points, size_t index = 0) {
  const uint8_t* const bytes = points.data + index * points.stride<typename G::Field>();
  if (points.encoding == Encoding::kLogarithm) {
    return to_affine(to_xyzz(G::generator()) * Scalar::load(bytes));
  }
  AffineOf<G> point;
  if (const char* problem = decode_point<G>(bytes, points.encoding, point)) {
    throw bad_point(points, index, problem);
  }
  return point;
}

template <class G>
void expect_in_subgroup(const StoredPoints& points, size_t index) {
  if (!is_in_subgroup<G>(read_point<G>(points, index)))
    throw bad_point(points, index, "is not in the prime-order subgroup");
}

}  // namespace g16
