// Points as the C API has them: plain coordinates, each padded to 48 bytes.
#pragma once

#include <algorithm>
#include <type_traits>

#include "curve/encoding.hpp"

namespace g16 {

template <class F>
using ApiPoint = std::conditional_t<Coordinates<F>::kCount == 2, g16_g1, g16_g2>;

constexpr size_t kApiCoordinateBytes = 48;

template <class F>
ApiPoint<F> to_api(const Affine<F>& point) {
  const Coordinates<F> coordinates(&point);
  ApiPoint<F> result{};
  auto* out = reinterpret_cast<uint8_t*>(&result);
  for (const auto& part : coordinates.part) {
    const auto plain = part.plain();
    std::memcpy(out, &plain, sizeof plain);
    out += kApiCoordinateBytes;
  }
  return result;
}

// Returns why this is not an element of G, or nullptr.
template <class G>
const char* from_api(const ApiPoint<typename G::Field>& given, AffineOf<G>& point) {
  constexpr size_t kWidth = sizeof(typename G::Field::Base);
  uint8_t packed[sizeof point];
  const auto* in = reinterpret_cast<const uint8_t*>(&given);
  for (size_t at = 0; at < sizeof packed; at += kWidth, in += kApiCoordinateBytes) {
    if (std::any_of(in + kWidth, in + kApiCoordinateBytes, [](uint8_t byte) { return byte; })) {
      return "has a coordinate past the field's modulus";
    }
    std::memcpy(packed + at, in, kWidth);
  }
  if (const char* problem = decode_point<G>(packed, Encoding::kPlain, point)) return problem;
  return is_in_subgroup<G>(point) ? nullptr : "is not in the prime-order subgroup";
}

}  // namespace g16
