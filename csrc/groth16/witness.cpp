#include "groth16/witness.hpp"

#include "msm/cpu_msm.hpp"

namespace g16 {
namespace {

const uint8_t* bytes_of(const g16_scalar* scalars) {
  return reinterpret_cast<const uint8_t*>(scalars);
}

// Returns what is wrong with it, or nullptr.
const char* check_run(const g16_wire_run& run) {
  if (run.values == nullptr && run.value_count != 0) return "has NULL values";
  if (run.bits == nullptr)
    return run.value_count == run.count ? nullptr : "has neither bits nor a value for each wire";
  if (run.positions == nullptr && run.value_count != 0) return "has NULL positions";
  for (size_t i = 0; i < run.value_count; ++i) {
    if (run.positions[i] >= run.count || (i > 0 && run.positions[i] <= run.positions[i - 1]))
      return "has positions that do not ascend within it";
  }
  return nullptr;
}

// `first` is the run's first wire.
template <class Fr>
void unpack(const Witness& witness, const g16_wire_run& run, size_t first, Scalar* wires) {
  if (run.bits == nullptr)
    return load_scalars<Fr>(witness.name, bytes_of(run.values), run.count, witness.montgomery,
                            wires + first, first);
  parallel_for(run.count, [&](size_t i) { wires[first + i] = {{run.bits[i / 64] >> i % 64 & 1}}; });
  parallel_for(run.value_count, [&](size_t i) {
    const size_t wire = first + run.positions[i];
    wires[wire] = load_scalar<Fr>(witness.name, &run.values[i], witness.montgomery, wire);
  });
}

}  // namespace

Witness packed_witness(const g16_packed_witness& packed, size_t inputs, size_t wires) {
  constexpr const char* kFix = "pack the witness as groth16.h describes";
  if (packed.inputs == nullptr || (packed.runs == nullptr && packed.run_count != 0))
    throw bad_input("", "an array of the packed witness is NULL", kFix);
  Witness witness;
  witness.inputs = bytes_of(packed.inputs);
  witness.runs.assign(packed.runs, packed.runs + packed.run_count);
  witness.montgomery = packed.montgomery;

  uint64_t aux = 0;
  for (const g16_wire_run& run : witness.runs) aux += std::min<uint64_t>(run.count, UINT32_MAX);
  if (packed.input_count != inputs || aux != wires - inputs) {
    throw bad_input("",
                    text("the witness has ", packed.input_count, " inputs and ", aux,
                         " auxiliaries, and the circuit has ", inputs, " and ", wires - inputs),
                    "generate the witness from the circuit that this key was made for");
  }
  for (size_t i = 0; i < witness.runs.size(); ++i) {
    if (const char* problem = check_run(witness.runs[i]))
      throw bad_input("", text("run ", i, " of the witness ", problem), kFix);
  }
  return witness;
}

HostArray<Scalar> plain_wires(const Witness& witness, uint32_t curve, size_t inputs, size_t wires) {
  HostArray<Scalar> plain(wires);
  with_curve(curve, [&](auto c) {
    using Fr = typename decltype(c)::Fr;
    load_scalars<Fr>(witness.name, witness.inputs, inputs, witness.montgomery, plain.data());
    size_t next = inputs;
    for (const g16_wire_run& run : witness.runs) {
      unpack<Fr>(witness, run, next, plain.data());
      next += run.count;
    }
    load_scalars<Fr>(witness.name, witness.aux, wires - next, witness.montgomery, &plain[next],
                     next);
  });
  return plain;
}

}  // namespace g16
