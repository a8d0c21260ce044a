// circom's witness file. Section 1: the field and a u32 count. Section 2: the plain values.
#pragma once

#include "support/files.hpp"

namespace g16 {

struct WitnessFile {
  uint32_t curve;
  const uint8_t* values;  // Scalars, at any alignment.
  uint64_t count;
};

WitnessFile read_wtns(const Source& source);
void write_wtns(const std::string& path, const WitnessFile& witness);

}  // namespace g16
