#include "formats/container.hpp"

#include "curve/curves.hpp"

namespace g16 {

Container::Container(const Source& source, const ContainerKind& kind) : file_(source.name) {
  if (!starts_with(source, kind.magic)) throw wrong_kind(source, kind.description);
  Reader reader(file_, "the header", source.data + 4, source.size - 4);
  const auto version = reader.read<uint32_t>();
  if (version > kind.version) {
    throw bad_input(file_, text("has format version ", version, "; we read up to ", kind.version),
                    "write it with snarkjs 0.7 or circom 2");
  }
  constexpr uint32_t kMaxSections = 1024;  // No tool writes more than 20.
  const auto count = reader.read<uint32_t>();
  if (count > kMaxSections) throw reader.damaged(text("counts ", count, " sections"));
  for (uint32_t i = 0; i < count; ++i) {
    reader.rename(text("the list of sections, after ", i, " of ", count, ","));
    const auto id = reader.read<uint32_t>();
    reader.rename(text("section ", id));
    const auto size = reader.read<uint64_t>();
    if (!sections_.insert({id, {reader.take(size, 1), size}}).second) {
      throw reader.damaged("occurs twice");
    }
  }
}

Reader Container::section(uint32_t id, const char* name) const {
  const std::string part = text("section ", id, " (", name, ")");
  const auto found = sections_.find(id);
  if (found == sections_.end()) throw Reader(file_, part, nullptr, 0).damaged("is missing");
  return {file_, part, found->second.data, found->second.size};
}

uint32_t read_scalar_field(Reader& reader, const std::string& file) {
  const auto size = reader.read<uint32_t>();
  if (size == sizeof(Scalar)) {
    const auto modulus = reader.read<Scalar>();
    if (modulus == Bn254::Fr::kModulus) return Bn254::kId;
    if (modulus == Bls12381::Fr::kModulus) return Bls12381::kId;
  }
  throw bad_input(file,
                  text("is over a ", size, "-byte field that is neither BN254's nor BLS12-381's"),
                  "compile the circuit with `--prime bn128` or `--prime bls12381`");
}

void write_scalar_field(OutputFile& file, uint32_t curve) {
  file.put(uint32_t{sizeof(Scalar)},
           with_curve(curve, [](auto c) { return decltype(c)::Fr::kModulus; }));
}

void write_container_header(OutputFile& file, const ContainerKind& kind, uint32_t sections) {
  file.write(kind.magic, 4);
  file.put(kind.version, sections);
}

void write_section_header(OutputFile& file, uint32_t id, uint64_t length) { file.put(id, length); }

}  // namespace g16
