// circom's witness file. Section 1: the field and a u32 count. Section 2: the plain values.
#pragma once

#include "formats/key_data.hpp"

namespace g16 {

struct WitnessFile {
  uint32_t curve;
  const uint8_t* values;  // Scalars, at any alignment.
  uint64_t count;
};

WitnessFile read_wtns(const Source& source);

// Both refuse a witness that does not fit the key, from its header alone.
WitnessFile read_wtns_for(const KeyData& key, const Source& source);
void expect_wire_count(const KeyData& key, const std::string& witness, uint64_t count);

void write_wtns(const std::string& path, const WitnessFile& witness);

}  // namespace g16
