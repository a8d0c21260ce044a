// The C API's recorded circuits, and what tests do with them.
#include "api/boundary.hpp"
#include "groth16_tools.h"
#include "tools/setup.hpp"

using namespace g16;

g16_status g16_circuit_create(const g16_recording* recording, g16_circuit** circuit) {
  return guarded([&] {
    required(circuit, "circuit");
    *circuit = new g16_circuit{
        std::make_shared<Matrices>(versioned(required(recording, "recording"), "recording"))};
  });
}

void g16_circuit_free(g16_circuit* circuit) { delete circuit; }

g16_status g16_test_key_open(uint64_t seed, const char* vk_out, const char* params_out,
                             const g16_options* given, g16_key** key) {
  return guarded([&] {
    required(key, "key");
    const g16_options options = versioned(given, "options");
    const Matrices& circuit = *required(options.circuit, "options.circuit")->matrices;
    KeyData made = make_test_key(circuit, kBellmanFormat, seed);
    if (params_out != nullptr) {
      made = with_points(made, choose_backend(options).cuda, options.device);
      write_bellman_key(params_out, made);
    }
    if (vk_out != nullptr) {
      KeyData head = made;
      head.verifies_only = true;
      write_bellman_key(vk_out, head);
    }
    *key = load_key(std::move(made), options);
  });
}

g16_status g16_circuit_evaluate(const g16_circuit* circuit, const g16_packed_witness* packed,
                                g16_scalar* a, g16_scalar* b, uint64_t* wires_in_a,
                                uint64_t* wires_in_b) {
  return guarded([&] {
    const Matrices& matrices = *required(circuit, "circuit")->matrices;
    const Witness witness = packed_witness(versioned(required(packed, "witness"), "witness"),
                                           matrices.inputs, matrices.wires);
    const HostArray<Scalar> wires =
        plain_wires(witness, matrices.curve, matrices.inputs, matrices.wires);
    const HostArray<Scalar> in_a(a ? matrices.rows() : 0), in_b(b ? matrices.rows() : 0);
    evaluate_rows(matrices, "", wires.data(), a ? in_a.data() : nullptr, b ? in_b.data() : nullptr);
    if (a != nullptr) std::memcpy(a, in_a.data(), in_a.size() * sizeof(Scalar));
    if (b != nullptr) std::memcpy(b, in_b.data(), in_b.size() * sizeof(Scalar));
    if (wires_in_a == nullptr && wires_in_b == nullptr) return;
    const Densities densities = densities_of(matrices);
    const auto give = [](const WireSet& set, uint64_t* words) {
      if (words != nullptr) std::copy(set.words().begin(), set.words().end(), words);
    };
    give(densities.in_a, wires_in_a);
    give(densities.in_b, wires_in_b);
  });
}
