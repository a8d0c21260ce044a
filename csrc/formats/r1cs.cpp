#include "formats/r1cs.hpp"

#include "curve/curves.hpp"
#include "formats/container.hpp"

namespace g16 {
namespace {

constexpr ContainerKind kR1cs{"r1cs", 1, "a circuit (.r1cs)"};
constexpr size_t kTermBytes = sizeof(uint32_t) + sizeof(Scalar);

class R1csFile : public Circuit {
 public:
  explicit R1csFile(const Source& source) : source_(source) {
    const Container container(source, kR1cs);
    Reader header = container.section(1, "header");
    name = source.name;
    curve = read_scalar_field(header, name);
    modulus_ = with_curve(curve, [](auto c) { return decltype(c)::Fr::kModulus; });
    wires = header.read<uint32_t>();
    inputs = 1 + size_t{header.read<uint32_t>()};
    inputs += header.read<uint32_t>();
    header.take(1, sizeof(uint32_t) + sizeof(uint64_t));
    constraints = header.read<uint32_t>();
    if (inputs > wires) throw header.damaged("counts more public wires than wires");
    // The labels are unused, but hold the wire count to the file's size.
    container.section(3, "labels").take(wires, sizeof(uint64_t));

    Reader body = container.section(2, "constraints");
    for (size_t row = 0; row < constraints; ++row) {
      if (row % kBlockRows == 0) blocks_.push_back(body);
      for (int sum = 0; sum < 3; ++sum) body.take(body.read<uint32_t>(), kTermBytes);
    }
    body.expect_end();
  }

  void visit_block(size_t block, const Visitor& visit) const override {
    Reader reader = blocks_[block];
    Constraint constraint;
    const size_t end = std::min(constraints, (block + 1) * kBlockRows);
    for (size_t row = block * kBlockRows; row < end; ++row) {
      for (std::vector<Term>& terms : constraint) {
        terms.resize(reader.read<uint32_t>());
        for (Term& term : terms) {
          term = {reader.read<uint32_t>(), reader.read<Scalar>()};
          if (term.wire >= wires || !(term.coefficient < modulus_)) {
            throw reader.damaged(
                text("has a wire or coefficient out of range in constraint ", row));
          }
        }
      }
      visit(row, constraint);
    }
  }

 private:
  Source source_;
  Scalar modulus_;
  std::vector<Reader> blocks_;
};

void visit_in_order(const Circuit& circuit, const Circuit::Visitor& visit) {
  for (size_t block = 0; block < circuit.block_count(); ++block) circuit.visit_block(block, visit);
}

}  // namespace

std::unique_ptr<Circuit> read_r1cs(const Source& source) {
  return std::make_unique<R1csFile>(source);
}

void write_r1cs(const std::string& path, const Circuit& circuit) {
  OutputFile file(path);
  write_container_header(file, kR1cs, 3);
  write_section_header(file, 1, kScalarFieldBytes + 28);
  write_scalar_field(file, circuit.curve);
  file.put(uint32_t(circuit.wires), uint32_t{0}, uint32_t(circuit.inputs - 1), uint32_t{0},
           uint64_t{circuit.wires}, uint32_t(circuit.constraints));

  uint64_t length = 0;
  visit_in_order(circuit, [&](size_t, const Constraint& constraint) {
    for (const auto& terms : constraint) length += sizeof(uint32_t) + terms.size() * kTermBytes;
  });
  write_section_header(file, 2, length);
  visit_in_order(circuit, [&](size_t, const Constraint& constraint) {
    for (const auto& terms : constraint) {
      file.put(uint32_t(terms.size()));
      for (const Term& term : terms) file.put(term.wire, term.coefficient);
    }
  });

  write_section_header(file, 3, circuit.wires * sizeof(uint64_t));
  for (uint64_t wire = 0; wire < circuit.wires; ++wire) file.put(wire);
  file.close();
}

}  // namespace g16
