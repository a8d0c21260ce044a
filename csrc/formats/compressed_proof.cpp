#include "formats/compressed_proof.hpp"

#include "curve/api_points.hpp"

namespace g16 {
namespace {

using Fq = Bls12381::Fq;
using Fq2 = Bls12381::Fq2;

constexpr uint8_t kCompressed = 0x80, kInfinity = 0x40, kLarger = 0x20;

bool is_larger(const Fq& y) { return (-y).plain() < y.plain(); }
bool is_larger(const Fq2& y) { return is_larger(y.c1.is_zero() ? y.c0 : y.c1); }

// Both give a root if there is one, and else anything. The modulus is 3 mod 4.
Fq root_of(const Fq& a) { return power(a, (Fq::kModulus + Fq::Integer{{1}}) / 4); }

// If (x + yu)^2 = a, then x^2 = (a.c0 +- |a|) / 2 and y = a.c1 / 2x.
Fq2 root_of(const Fq2& a) {
  if (a.c1.is_zero()) {
    const Fq real = root_of(a.c0);
    return real.squared() == a.c0 ? Fq2{real, {}} : Fq2{{}, real};
  }
  const Fq size = root_of(a.norm()), half = Fq::from_small(2).inverse();
  const Fq candidate = (a.c0 + size) * half;
  Fq x = root_of(candidate);
  if (x.squared() != candidate) x = root_of((a.c0 - size) * half);
  return {x, a.c1 * x.doubled().inverse()};
}

Error bad_proof(const char* name, const char* problem) {
  return rejected("", text("the proof's point ", name, " ", problem), "ask for the proof again");
}

template <class G>
void compress(const char* name, const ApiPoint<typename G::Field>& given, uint8_t* bytes) {
  AffineOf<G> point;
  if (const char* problem = from_api<G>(given, point)) throw bad_proof(name, problem);
  uint8_t whole[sizeof point];
  encode_point(point, Encoding::kBellman, whole);
  whole[0] |= kCompressed | (is_larger(point.y) ? kLarger : 0);
  std::memcpy(bytes, whole, sizeof point.x);
}

template <class G>
ApiPoint<typename G::Field> decompress(const char* name, const uint8_t* bytes) {
  using F = typename G::Field;
  const uint8_t flags = bytes[0] & (kCompressed | kInfinity | kLarger);
  if (!(flags & kCompressed)) throw bad_proof(name, "lacks the flag of a compressed point");

  uint8_t little_endian[sizeof(F)];  // Reversing puts c0 first as well.
  std::reverse_copy(bytes, bytes + sizeof(F), little_endian);
  little_endian[sizeof(F) - 1] ^= flags;
  Fq parts[sizeof(F) / sizeof(Fq)];
  std::memcpy(parts, little_endian, sizeof parts);
  for (Fq& part : parts) {
    if (!decode_coordinate(part, Encoding::kPlain)) {
      throw bad_proof(name, "has a coordinate past the field's modulus");
    }
  }
  Affine<F> point{};
  std::memcpy(&point.x, parts, sizeof parts);

  if (flags & kInfinity) {
    if ((flags & kLarger) || !point.x.is_zero()) throw bad_proof(name, "is a malformed infinity");
    return to_api(point);
  }
  const F square = point.x.squared() * point.x + G::b();
  point.y = root_of(square);
  if (point.y.squared() != square) throw bad_proof(name, "is not on the curve");
  return to_api(is_larger(point.y) == bool(flags & kLarger) ? point : -point);
}

}  // namespace

void compress_proof(const g16_proof& proof, uint8_t* bytes) {
  uint8_t whole[kCompressedProofBytes];
  compress<G1<Bls12381>>("A", proof.a, whole);
  compress<G2<Bls12381>>("B", proof.b, whole + 48);
  compress<G1<Bls12381>>("C", proof.c, whole + 144);
  std::memcpy(bytes, whole, sizeof whole);
}

g16_proof decompress_proof(const uint8_t* bytes) {
  return {decompress<G1<Bls12381>>("A", bytes), decompress<G2<Bls12381>>("B", bytes + 48),
          decompress<G1<Bls12381>>("C", bytes + 144)};
}

}  // namespace g16
