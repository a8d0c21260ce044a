// The C API's verification keys and proof encodings.
#include "api/boundary.hpp"
#include "formats/compressed_proof.hpp"

using namespace g16;

g16_status g16_proof_compress(const g16_proof* proof, uint8_t bytes[192]) {
  return guarded([&] { compress_proof(*required(proof, "proof"), required(bytes, "bytes")); });
}

g16_status g16_proof_decompress(const uint8_t bytes[192], g16_proof* proof) {
  return guarded([&] { *required(proof, "proof") = decompress_proof(required(bytes, "bytes")); });
}

g16_status g16_vk_open(const char* path, g16_vk** vk) {
  return guarded([&] {
    required(vk, "vk");
    const KeyData key = open_key(required(path, "path"));
    *vk = new g16_vk{while_unchanged(key.file, [&] { return VerifyingKey::of(key); })};
  });
}

g16_status g16_vk_create(const g16_vk_points* points, g16_vk** vk) {
  return guarded([&] {
    required(vk, "vk");
    *vk = new g16_vk{VerifyingKey::create(*required(points, "points"), "")};
  });
}

void g16_vk_free(g16_vk* vk) { delete vk; }

const g16_vk_points* g16_vk_get_points(const g16_vk* vk) {
  return vk ? &vk->key->points() : nullptr;
}

g16_status g16_vk_alpha_beta(const g16_vk* vk, uint8_t coefficients[12][48]) {
  return guarded(
      [&] { required(vk, "vk")->key->alpha_beta(required(coefficients, "coefficients")); });
}

g16_status g16_verify(const g16_vk* vk, const g16_scalar* public_values, uint64_t count,
                      const g16_proof* proof) {
  return guarded([&] {
    if (count != 0) required(public_values, "public_values");
    required(vk, "vk")->key->verify(public_values, count, *required(proof, "proof"));
  });
}
