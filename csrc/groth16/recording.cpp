// Checks a caller's g16_recording, and copies it into Matrices.
#include "curve/curves.hpp"
#include "groth16/matrices.hpp"

namespace g16 {
namespace {

constexpr uint64_t kLimit = uint64_t{1} << 31;

Error malformed(const std::string& name, const std::string& problem) {
  return bad_input(name, problem, "record the circuit as groth16.h describes");
}

// The header or the block.
struct Part {
  const char* name;
  g16_circuit_part given;
  size_t first_row;
  size_t inputs, aux;  // Those that its terms may name.

  std::array<g16_matrix, 3> matrices() const { return {given.a, given.b, given.c}; }

  std::string place(int matrix, size_t row) const {
    return text("row ", row, " of the ", name, "'s matrix ", std::string(1, 'a' + matrix));
  }

  uint32_t count_terms(const std::string& subject, size_t row) const {
    uint64_t count = 0;
    for (int i = 0; i < 3; ++i) {
      const auto [starts, terms] = matrices()[i];
      if (starts == nullptr || starts[0] != 0 || starts[row + 1] < starts[row] ||
          (terms == nullptr && starts[row + 1] != 0)) {
        throw malformed(subject,
                        place(i, row) + " has a NULL array, or starts that do not ascend from 0");
      }
      count += starts[row + 1] - starts[row];
    }
    return std::min<uint64_t>(count, UINT32_MAX);
  }
};

}  // namespace

Matrices::Matrices(const g16_recording& recording) {
  name = recording.name ? recording.name : "the recorded circuit";
  curve = recording.curve;
  const Scalar modulus = with_curve(curve, [](auto c) { return decltype(c)::Fr::kModulus; });
  const g16_circuit_part header = recording.header,
                         block = recording.repeats ? recording.block : g16_circuit_part{};
  const uint64_t largest = std::max({header.rows, header.inputs, header.aux, block.rows,
                                     block.inputs, block.aux, recording.repeats});
  constraints = header.rows + recording.repeats * block.rows;
  inputs = header.inputs + recording.repeats * block.inputs;
  wires = inputs + header.aux + recording.repeats * block.aux;
  if (std::max({largest, rows(), wires}) >= kLimit ||
      recording.coefficient_count > MatrixTerm::kMaxCoefficients) {
    throw bad_input(name, "has 2^31 rows or wires or more, or over 2^30 coefficients",
                    "split the circuit");
  }
  if (header.inputs == 0) throw malformed(name, "its header lacks the constant's input");
  repetition = {uint32_t(header.rows),  uint32_t(block.rows),          uint32_t(header.inputs),
                uint32_t(block.inputs), uint32_t(inputs + header.aux), uint32_t(block.aux)};

  if (recording.coefficients == nullptr && recording.coefficient_count != 0)
    throw malformed(name, "its coefficients are NULL");
  coefficients = HostArray<Scalar>(recording.coefficient_count);
  parallel_for(coefficients.size(), [&](size_t i) {
    coefficients[i] = Scalar::load(&recording.coefficients[i]);
    if (!(coefficients[i] < modulus))
      throw malformed(name, text("coefficient ", i, " is not below the scalar field's modulus"));
  });
  scale_coefficients();

  const Part parts[] = {
      {"header", header, 0, header.inputs, header.aux},
      {"block", block, header.rows, header.inputs + block.inputs, header.aux + block.aux}};
  row_starts = HostArray<uint32_t>(header.rows + block.rows + 1);
  for (const Part& part : parts) {
    parallel_for(part.given.rows, [&](size_t row) {
      row_starts[part.first_row + row + 1] = part.count_terms(name, row);
    });
  }
  count_to_starts();

  terms = HostArray<MatrixTerm>(row_starts[header.rows + block.rows]);
  multiply_by_one();
  for (const Part& part : parts) {
    parallel_for(part.given.rows, [&](size_t row) {
      MatrixTerm* next = &terms[row_starts[part.first_row + row]];
      for (uint32_t matrix = 0; matrix < 3; ++matrix) {
        const g16_matrix given = part.matrices()[matrix];
        for (size_t i = given.row_starts[row]; i < given.row_starts[row + 1]; ++i) {
          const g16_term term = given.terms[i];
          const bool is_aux = term.wire & G16_AUX;
          const uint32_t index = term.wire & ~G16_AUX;
          if (index >= (is_aux ? part.aux : part.inputs) || term.coefficient >= coefficients.size())
            throw malformed(name,
                            part.place(matrix, row) + " has a wire or coefficient out of range");
          *next++ = {uint32_t(is_aux ? inputs + index : index), 4 * term.coefficient + matrix};
        }
      }
    });
  }
}

}  // namespace g16
