// iden3's container, shared by .zkey, .wtns and .r1cs:
//
//   magic[4]  u32 version  u32 count  count * (u32 id  u64 length  payload)
//
// Little-endian and unpadded, with the sections in any order.
#pragma once

#include <map>

#include "formats/reader.hpp"

namespace g16 {

struct ContainerKind {
  const char* magic;
  uint32_t version;
  const char* description;
};

class Container {
 public:
  Container(const Source& source, const ContainerKind& kind);

  Reader section(uint32_t id, const char* name) const;

 private:
  struct Section {
    const uint8_t* data;
    uint64_t size;
  };

  std::string file_;
  std::map<uint32_t, Section> sections_;
};

// Reads a u32 size and a scalar field's modulus, and returns the curve that has it.
uint32_t read_scalar_field(Reader& reader, const std::string& file);
void write_scalar_field(OutputFile& file, uint32_t curve);
constexpr uint64_t kScalarFieldBytes = 36;

void write_container_header(OutputFile& file, const ContainerKind& kind, uint32_t sections);
void write_section_header(OutputFile& file, uint32_t id, uint64_t length);

}  // namespace g16
