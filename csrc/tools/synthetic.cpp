#include "tools/synthetic.hpp"

#include "curve/curves.hpp"
#include "field/random.hpp"

namespace g16 {
namespace {

constexpr Scalar kOne{{1}};

template <class Fr>
void solve(const SyntheticCircuit& circuit, uint64_t seed, uint64_t variant, Scalar* values) {
  values[0] = kOne;
  for (size_t i = 1; i < circuit.inputs; ++i) values[i] = random_scalar<Fr>(SeededRandom(seed, i));
  parallel_tasks(circuit.block_count(), [&](size_t block) {
    SeededRandom bits(~seed, variant << 32 | block);
    circuit.visit_block(block, [&](size_t row, const Constraint& constraint) {
      const auto& [a, b, c] = constraint;
      const size_t wire = circuit.inputs + row;
      if (c.empty()) {
        values[wire] = {{bits.next() & 1}};
      } else if (c[0].wire == 0) {
        values[wire] = kOne - values[a[1].wire];
      } else {
        const Fr d = Fr::from_raw(values[b[0].wire]);
        const Fr kq = Fr::from_plain(a[1].coefficient) * Fr::from_raw(values[a[1].wire]);
        values[wire] = ((d + kq) * d.times_r()).raw();
      }
    });
  });
}

}  // namespace

SyntheticCircuit::SyntheticCircuit(uint32_t curve_id, const g16_synthetic& shape)
    : shape_(shape),
      minus_one_(with_curve(curve_id, [](auto c) { return decltype(c)::Fr::kModulus - kOne; })) {
  constexpr uint64_t kLimit = uint64_t{1} << 30;
  const auto is_share = [](double share) { return share >= 0 && share <= 1; };
  if (shape.constraints > kLimit || shape.public_values == 0 || shape.public_values > kLimit ||
      !is_share(shape.dense_share) || !is_share(shape.b_share)) {
    throw bad_input(
        "", "the synthetic circuit's shape is out of range",
        "give at most 2^30 constraints, at least one public value, and shares from 0 to 1");
  }
  name = "the synthetic circuit";
  curve = curve_id;
  constraints = shape.constraints;
  inputs = shape.public_values + 1;
  wires = inputs + constraints;
}

void SyntheticCircuit::visit_block(size_t block, const Visitor& visit) const {
  SeededRandom random(0, block);
  const size_t begin = block * kBlockRows, end = std::min(constraints, begin + kBlockRows);
  uint32_t last_dense = 1 + block % shape_.public_values, last_bit = 0;
  Constraint constraint;
  auto& [a, b, c] = constraint;
  for (size_t row = begin; row < end; ++row) {
    const uint32_t wire = inputs + row;
    const double kind = random.fraction();
    if (kind < shape_.dense_share) {
      const uint32_t earlier = row == begin ? 0 : wire - 1 - random.next() % (row - begin);
      a = {{last_dense, kOne}, {earlier, {{random.next() | 1}}}};
      b = {{last_dense, kOne}};
      c = {{wire, kOne}};
      last_dense = wire;
    } else if (kind < shape_.b_share) {
      a = {{wire, kOne}, {0, minus_one_}};
      b = {{wire, kOne}};
      c.clear();
      last_bit = wire;
    } else {
      a = {{wire, kOne}, {last_bit, kOne}};
      b = c = {{0, kOne}};
      last_bit = wire;
    }
    visit(row, constraint);
  }
}

void SyntheticCircuit::make_witness(uint64_t seed, Scalar* values, uint64_t variant) const {
  with_curve(curve, [&](auto c) { solve<typename decltype(c)::Fr>(*this, seed, variant, values); });
}

}  // namespace g16
