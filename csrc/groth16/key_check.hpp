// The checks on a key that are too slow for every load.
#pragma once

#include "formats/key_data.hpp"
#include "groth16/verifier.hpp"
#include "support/json.hpp"

namespace g16 {

// Throws G16_REJECTED for the first point outside its group, and for a key that is not `trusted`.
JsonObject check_key(const KeyData& key, const g16_options& options, const VerifyingKey* trusted);

}  // namespace g16
