// rapidsnark's C interface, over our prover.
#include "api/boundary.hpp"
#include "api/rapidsnark_error.hpp"
#include "formats/wtns.hpp"
#include "groth16/prover.hpp"
#include "rapidsnark/prover.h"

using namespace g16;

namespace {

using Handle = std::shared_ptr<Prover>;
using Strings = std::vector<std::string>;

constexpr groth16_size kProofTextBytes = 8 * 115 + 160;  // Eight 381-bit numbers, and the rest.

// Callers size their buffer by asking, or as rapidsnark does: 82 bytes a value.
groth16_size public_text_bytes(const KeyData& key) { return 82 * (key.inputs() - 1) + 4; }

std::string coordinate(const uint8_t* bytes) { return Uint<6>::load(bytes).decimal(); }

Strings g1_json(const g16_g1& p) {
  const Strings affine{coordinate(p.x), coordinate(p.y), "1"};
  return affine[1] == "0" ? Strings{"0", "1", "0"} : affine;
}

std::string proof_json(const g16_proof& proof, uint32_t curve) {
  const g16_g2& b = proof.b;
  return JsonObject()
      .set("pi_a", g1_json(proof.a))
      .set("pi_b", std::vector<Strings>{{coordinate(b.x[0]), coordinate(b.x[1])},
                                        {coordinate(b.y[0]), coordinate(b.y[1])},
                                        {"1", "0"}})
      .set("pi_c", g1_json(proof.c))
      .set("protocol", "groth16")
      .set("curve", curve == G16_BN254 ? "bn128" : "bls12381")
      .str();
}

Source in_memory(const char* name, const void* bytes, groth16_size size) {
  return {name, static_cast<const uint8_t*>(required(bytes, name)), size, nullptr};
}

Handle load(const Source& zkey, uint32_t expected_proofs) {
  g16_options options{};
  options.expected_proofs = expected_proofs;
  return Prover::load(read_zkey(zkey), options, nullptr);
}

// Runs work(code), which sets `code` before it throws anything but a PROVER_ERROR.
template <class Work>
int reported(char* error, groth16_size error_size, const Work& work) {
  int code = PROVER_ERROR;
  if (guarded([&] { work(code); }) == G16_OK) return PROVER_OK;
  write_last_error(error, error_size);
  return code;
}

struct TextBuffer {
  char* data;
  groth16_size* size;
};

void prove(Prover& prover, const Source& wtns, TextBuffer proof, TextBuffer values, int& code) {
  if (read_wtns(wtns).count != prover.key().wires()) code = PROVER_INVALID_WITNESS_LENGTH;
  const ProofResult result = prover.start(wtns, nullptr).get();
  Strings decimals;
  for (const g16_scalar& value : result.public_values)
    decimals.push_back(Scalar::load(&value).decimal());
  const std::string proof_text = proof_json(result.proof, prover.key().curve);
  const std::string values_text = JsonObject::encode(decimals);

  required(proof.size, "proof_size");
  required(values.size, "public_size");
  if (*proof.size <= proof_text.size() || *values.size <= values_text.size()) {
    code = PROVER_ERROR_SHORT_BUFFER;
    *proof.size = kProofTextBytes;  // Not this text's: the next proof's may be longer.
    *values.size = public_text_bytes(prover.key());
    throw bad_input("", "a buffer is too short",
                    text("pass ", *proof.size, " and ", *values.size, " bytes"));
  }
  std::strcpy(required(proof.data, "proof"), proof_text.c_str());
  std::strcpy(required(values.data, "public_values"), values_text.c_str());
  *proof.size = proof_text.size();
  *values.size = values_text.size();
}

}  // namespace

void groth16_proof_size(groth16_size* size) {
  if (size != nullptr) *size = kProofTextBytes;
}

int groth16_public_size_for_zkey_buf(const void* zkey, groth16_size zkey_size, groth16_size* size,
                                     char* error, groth16_size error_size) {
  return reported(error, error_size, [&](int&) {
    *required(size, "size") = public_text_bytes(read_zkey(in_memory("zkey", zkey, zkey_size)));
  });
}

int groth16_public_size_for_zkey_file(const char* path, groth16_size* size, char* error,
                                      groth16_size error_size) {
  return reported(error, error_size, [&](int&) {
    *required(size, "size") = public_text_bytes(read_zkey(map_file(required(path, "path"))));
  });
}

int groth16_prover_create(void** prover, const void* zkey, groth16_size zkey_size, char* error,
                          groth16_size error_size) {
  return reported(error, error_size, [&](int&) {
    required(prover, "prover");
    *prover = new Handle(load(in_memory("zkey", zkey, zkey_size), 0));
  });
}

int groth16_prover_create_zkey_file(void** prover, const char* path, char* error,
                                    groth16_size error_size) {
  return reported(error, error_size, [&](int&) {
    required(prover, "prover");
    *prover = new Handle(load(map_file(required(path, "path")), 0));
  });
}

void groth16_prover_destroy(void* prover) { delete static_cast<Handle*>(prover); }

int groth16_prover_prove(void* prover, const void* wtns, groth16_size wtns_size, char* proof,
                         groth16_size* proof_size, char* public_values, groth16_size* public_size,
                         char* error, groth16_size error_size) {
  return reported(error, error_size, [&](int& code) {
    prove(**static_cast<Handle*>(required(prover, "prover")), in_memory("wtns", wtns, wtns_size),
          {proof, proof_size}, {public_values, public_size}, code);
  });
}

int groth16_prover(const void* zkey, groth16_size zkey_size, const void* wtns,
                   groth16_size wtns_size, char* proof, groth16_size* proof_size,
                   char* public_values, groth16_size* public_size, char* error,
                   groth16_size error_size) {
  return reported(error, error_size, [&](int& code) {
    prove(*load(in_memory("zkey", zkey, zkey_size), 1), in_memory("wtns", wtns, wtns_size),
          {proof, proof_size}, {public_values, public_size}, code);
  });
}

int groth16_prover_zkey_file(const char* path, const void* wtns, groth16_size wtns_size,
                             char* proof, groth16_size* proof_size, char* public_values,
                             groth16_size* public_size, char* error, groth16_size error_size) {
  return reported(error, error_size, [&](int& code) {
    prove(*load(map_file(required(path, "path")), 1), in_memory("wtns", wtns, wtns_size),
          {proof, proof_size}, {public_values, public_size}, code);
  });
}
