#include "tools/bench_inputs.hpp"

#include "field/random.hpp"
#include "groth16/packing.hpp"

namespace g16 {
namespace {

const g16_scalar* as_api(const Scalar* scalars) {
  return reinterpret_cast<const g16_scalar*>(scalars);
}

std::shared_ptr<Scalar> allocate_scalars(size_t count, bool pinned) {
  if (pinned) return {static_cast<Scalar*>(allocate_host(count * sizeof(Scalar))), free_host};
  const auto array = std::make_shared<HostArray<Scalar>>(count);
  return {array, array->data()};
}

// The circuit's densities, cut as bellperson hands them over.
struct Bitmaps {
  Bitmaps(const Circuit& circuit, const Densities& densities)
      : aux_in_a(cut_bits(densities.in_a.words(), circuit.inputs, circuit.wires - circuit.inputs)),
        inputs_in_b(cut_bits(densities.in_b.words(), 0, circuit.inputs)),
        aux_in_b(cut_bits(densities.in_b.words(), circuit.inputs, circuit.wires - circuit.inputs)) {
  }

  std::vector<uint64_t> aux_in_a, inputs_in_b, aux_in_b;
};

// `values` has the wires, and room for a and b after them.
Starter from_assignment(const Matrices& matrices, std::shared_ptr<const Bitmaps> bitmaps,
                        std::shared_ptr<Scalar> values) {
  Scalar *const wires = values.get(), *const a = wires + matrices.wires,
                *const b = a + matrices.rows();
  evaluate_rows(matrices, "", wires, a, b);
  parallel_for(matrices.wires,
               [&](size_t i) { wires[i] = Bls12381::Fr::from_plain(wires[i]).raw(); });
  const size_t inputs = matrices.inputs, aux = matrices.wires - inputs;
  const g16_assignment assignment{sizeof assignment,
                                  {bitmaps->aux_in_a.data(), aux},
                                  {bitmaps->inputs_in_b.data(), inputs},
                                  {bitmaps->aux_in_b.data(), aux},
                                  as_api(a),
                                  as_api(b),
                                  nullptr,
                                  matrices.rows(),
                                  as_api(wires),
                                  inputs,
                                  as_api(wires + inputs),
                                  aux};
  return
      [assignment, bitmaps, values](Prover& prover) { return prover.start(assignment, nullptr); };
}

}  // namespace

std::vector<Starter> full_inputs(const SyntheticCircuit& circuit, const KeyFormat& format,
                                 size_t count, bool pinned) {
  const auto matrices = format.holds_matrices ? nullptr : std::make_unique<Matrices>(circuit);
  const auto bitmaps =
      matrices ? std::make_shared<Bitmaps>(circuit, densities_of(circuit)) : nullptr;
  std::vector<Starter> starters;
  while (starters.size() < count) {
    const auto values =
        allocate_scalars(circuit.wires + (matrices ? 2 * circuit.rows() : 0), pinned);
    circuit.make_witness(SystemRandom().next(), values.get());
    const Starter from_wires = [values, wires = circuit.wires](Prover& prover) {
      return prover.start("", {values.get(), wires, nullptr, 0}, nullptr);
    };
    starters.push_back(matrices ? from_assignment(*matrices, bitmaps, values) : from_wires);
  }
  return starters;
}

std::shared_ptr<Matrices> repeated(const SyntheticCircuit& block, size_t copies) {
  const auto matrices = std::make_shared<Matrices>(block);
  const uint32_t aux = block.wires - block.inputs;
  matrices->repetition = {0, uint32_t(block.constraints), 0, 0, uint32_t(block.inputs), aux};
  matrices->constraints *= copies;
  matrices->wires = block.inputs + copies * aux;
  return matrices;
}

std::vector<Starter> packed_inputs(const SyntheticCircuit& block, size_t copies, size_t count) {
  const HostArray<Scalar> wires(block.wires);
  std::vector<Starter> starters;
  while (starters.size() < count) {
    const uint64_t seed = SystemRandom().next();
    std::vector<PackedRun> runs;
    while (runs.size() < copies) {
      block.make_witness(seed, wires.data(), runs.size());
      runs.emplace_back(wires.bytes() + block.inputs * sizeof(Scalar), block.wires - block.inputs,
                        Scalar{{1}});
    }
    starters.push_back([runs = std::move(runs),
                        inputs = std::vector(&wires[0], &wires[block.inputs])](Prover& prover) {
      const std::vector<g16_wire_run> views = views_of(runs);
      const g16_packed_witness witness{sizeof witness, false,        as_api(inputs.data()),
                                       inputs.size(),  views.data(), views.size()};
      return prover.start(witness, nullptr);
    });
  }
  return starters;
}

}  // namespace g16
