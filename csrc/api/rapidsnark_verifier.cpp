// rapidsnark's groth16_verify: snarkjs's three JSON texts, checked by our verifier.
#include <algorithm>
#include <cctype>

#include "api/boundary.hpp"
#include "api/rapidsnark_error.hpp"
#include "formats/json_reader.hpp"
#include "rapidsnark/verifier.h"

using namespace g16;

namespace {

// One of the three texts.
class Document {
 public:
  Document(const char* text, const char* subject)
      : subject_(subject), root_(JsonReader::read(required(text, subject), subject)) {}

  const Json& root() const { return root_; }

  Error unreadable(const std::string& cause) const {
    return bad_input(subject_, cause, "pass it as snarkjs writes it, in the order of verifier.h");
  }

  const Json& member(const char* name) const {
    if (const Json* found = root_.member(name)) return *found;
    throw unreadable(text("it has no ", name));
  }

  // Zero where it names none, as rapidsnark's proofs do not.
  uint32_t curve() const {
    const Json* protocol = root_.member("protocol");
    if (protocol && protocol->value != "groth16") throw unreadable("its protocol is not groth16");
    const Json* given = root_.member("curve");
    if (given == nullptr) return 0;
    std::string name;
    for (const unsigned char letter : given->value)
      if (std::isalnum(letter)) name += char(std::tolower(letter));
    if (name == "bn128" || name == "bn254" || name == "altbn128") return G16_BN254;
    if (name == "bls12381") return G16_BLS12_381;
    throw unreadable("its curve is neither bn128 nor bls12381");
  }

  // Decimal or 0x hex. One too wide becomes all ones, which every range check refuses.
  template <size_t Size>
  void number(const Json& given, const char* name, uint8_t (&bytes)[Size]) const {
    std::string_view digits = given.value;
    const unsigned base = digits.substr(0, 2) == "0x" ? 16 : 10;
    if (base == 16) digits.remove_prefix(2);
    const auto is_digit = base == 16 ? isxdigit : isdigit;
    if (digits.empty() || digits.size() > kMaxDigits ||
        !std::all_of(digits.begin(), digits.end(), [&](uint8_t each) { return is_digit(each); })) {
      throw unreadable(text(name, " holds something that is not a field element"));
    }
    std::memset(bytes, 0, Size);
    for (const char digit : digits) {
      unsigned carry = digit <= '9' ? digit - '0' : (digit | 32) - 'a' + 10;
      for (uint8_t& byte : bytes) {
        carry += byte * base;
        byte = uint8_t(carry);
        carry >>= 8;
      }
      if (carry != 0) {
        std::memset(bytes, 0xff, Size);
        return;
      }
    }
  }

  g16_g1 g1(const Json& given, const char* name) const {
    Coordinate parts[3] = {{}, {}, {1}};
    for (size_t i = 0; i < coordinates(given, name); ++i) number(given.items[i], name, parts[i]);
    return affine<g16_g1, 1>(parts, name);
  }

  g16_g2 g2(const Json& given, const char* name) const {
    Coordinate parts[6] = {{}, {}, {}, {}, {1}, {}};
    for (size_t i = 0; i < coordinates(given, name); ++i) {
      const Json& pair = given.items[i];
      if (pair.kind != Json::kList || pair.items.size() != 2)
        throw unreadable(text(name, " is not a point of G2"));
      for (size_t j = 0; j < 2; ++j) number(pair.items[j], name, parts[2 * i + j]);
    }
    return affine<g16_g2, 2>(parts, name);
  }

  g16_g1 g1(const char* name) const { return g1(member(name), name); }
  g16_g2 g2(const char* name) const { return g2(member(name), name); }

 private:
  using Coordinate = uint8_t[48];
  static constexpr size_t kMaxDigits = 256;

  size_t coordinates(const Json& given, const char* name) const {
    if (given.kind == Json::kList && (given.items.size() == 2 || given.items.size() == 3))
      return given.items.size();
    throw unreadable(text(name, " is not a point"));
  }

  // From x, y and z of `Degree` parts each: z is one, or the three are snarkjs's infinity.
  template <class Point, int Degree>
  Point affine(const Coordinate* parts, const char* name) const {
    const auto is = [&](int coordinate, uint8_t value) {
      const Coordinate wanted[2] = {{value}, {}};
      return std::memcmp(parts + coordinate * Degree, wanted, Degree * sizeof(Coordinate)) == 0;
    };
    Point point{};
    if (is(0, 0) && is(1, 1) && is(2, 0)) return point;
    // Our own infinity is all zeros, and (0, 0) must not pass for it.
    if (!is(2, 1) || (is(0, 0) && is(1, 0)))
      throw rejected(subject_, text(name, " is not an affine point of its curve"), "make it again");
    std::memcpy(&point, parts, sizeof point);
    return point;
  }

  const char* subject_;
  Json root_;
};

std::shared_ptr<const VerifyingKey> read_verifying_key(const char* json) try {
  const Document key(json, "the verification key");
  std::vector<g16_g1> ic;
  for (const Json& point : key.member("IC").items) ic.push_back(key.g1(point, "IC"));
  const Json* count = key.root().member("nPublic");
  if (ic.empty() || (count && count->value != std::to_string(ic.size() - 1)))
    throw key.unreadable("IC does not have one point more than nPublic");
  if (key.curve() == 0) throw key.unreadable("it has no curve");
  return VerifyingKey::create({key.curve(), key.g1("vk_alpha_1"), key.g2("vk_beta_2"),
                               key.g2("vk_gamma_2"), key.g2("vk_delta_2"), ic.data(), ic.size()},
                              "the verification key");
} catch (Error& error) {
  error.status = G16_BAD_INPUT;  // A bad key says nothing about the proof.
  throw;
}

std::vector<g16_scalar> read_values(const char* json) {
  const Document values(json, "the public values");
  const Json& list = values.root();
  // rapidsnark once wrote null for no values.
  if (list.kind != Json::kList && !(list.kind == Json::kWord && list.value == "null"))
    throw values.unreadable("it is not a list");
  std::vector<g16_scalar> scalars(list.items.size());
  for (size_t i = 0; i < scalars.size(); ++i) values.number(list.items[i], "it", scalars[i].bytes);
  return scalars;
}

}  // namespace

int groth16_verify(const char* proof, const char* public_values, const char* verification_key,
                   char* error, unsigned long error_size) {
  const g16_status status = guarded([&] {
    const auto key = read_verifying_key(verification_key);
    const std::vector<g16_scalar> values = read_values(public_values);
    const Document points(proof, "the proof");
    if (points.curve() != 0 && points.curve() != key->points().curve)
      throw points.unreadable("it is on another curve than the key");
    key->verify(values.data(), values.size(),
                {points.g1("pi_a"), points.g2("pi_b"), points.g1("pi_c")});
  });
  if (status == G16_OK) return VERIFIER_VALID_PROOF;
  write_last_error(error, error_size);
  return status == G16_REJECTED ? VERIFIER_INVALID_PROOF : VERIFIER_ERROR;
}
