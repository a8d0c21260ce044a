#include "formats/wtns.hpp"

#include "field/uint.hpp"
#include "formats/container.hpp"

namespace g16 {
namespace {

constexpr ContainerKind kWtns{"wtns", 2, "a witness (.wtns)"};

}  // namespace

WitnessFile read_wtns(const Source& source) {
  const Container container(source, kWtns);
  Reader header = container.section(1, "header"), values = container.section(2, "values");
  WitnessFile witness;
  witness.curve = read_scalar_field(header, source.name);
  witness.count = header.read<uint32_t>();
  witness.values = values.take(witness.count, sizeof(Scalar));
  values.expect_end();
  return witness;
}

WitnessFile read_wtns_for(const KeyData& key, const Source& source) {
  const WitnessFile witness = read_wtns(source);
  if (witness.curve != key.curve) {
    throw bad_input(source.name,
                    text("the witness is for ", curve_name(witness.curve), ", and the key for ",
                         curve_name(key.curve)),
                    "compile the circuit for the key's curve");
  }
  expect_wire_count(key, source.name, witness.count);
  return witness;
}

void expect_wire_count(const KeyData& key, const std::string& witness, uint64_t count) {
  if (count == key.wires()) return;
  throw bad_input(witness,
                  text("the witness has ", count, " values, and the key takes ", key.wires()),
                  "generate the witness from the circuit that this key was made for");
}

void write_wtns(const std::string& path, const WitnessFile& witness) {
  OutputFile file(path);
  write_container_header(file, kWtns, 2);
  write_section_header(file, 1, kScalarFieldBytes + 4);
  write_scalar_field(file, witness.curve);
  file.put(uint32_t(witness.count));
  write_section_header(file, 2, witness.count * sizeof(Scalar));
  file.write(witness.values, witness.count * sizeof(Scalar));
  file.close();
}

}  // namespace g16
