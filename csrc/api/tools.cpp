// The calls of groth16_tools.h.
#include "api/boundary.hpp"
#include "field/random.hpp"
#include "formats/r1cs.hpp"
#include "formats/reader.hpp"
#include "formats/wtns.hpp"
#include "msm/cpu_msm.hpp"
#include "support/host_array.hpp"
#include "tools/bench.hpp"
#include "tools/setup.hpp"
#include "tools/synthetic.hpp"

using namespace g16;

namespace {

std::unique_ptr<Circuit> circuit_for(const g16_setup_request& request) {
  if (request.r1cs == nullptr)
    return std::make_unique<SyntheticCircuit>(request.curve, request.synthetic);
  auto circuit = read_r1cs(map_file_for(request.r1cs, read_r1cs));
  if (request.curve != 0 && request.curve != circuit->curve) {
    throw bad_input(
        request.r1cs,
        text("is over ", curve_name(circuit->curve), ", not ", curve_name(request.curve)),
        "leave the curve out");
  }
  if (request.witness_out != nullptr || request.r1cs_out != nullptr) {
    throw bad_input(request.r1cs, "only a synthetic circuit comes with a witness and an .r1cs",
                    "ask for the key alone");
  }
  return circuit;
}

JsonObject set_up(const g16_setup_request& request, const g16_options& options) {
  const Stopwatch watch;
  required(request.key_out, "key_out");
  const auto circuit = circuit_for(request);
  const BackendChoice backend = choose_backend(options);
  const bool bellman = request.format == G16_FORMAT_BELLMAN;
  const KeyData key =
      with_points(make_test_key(*circuit, bellman ? kBellmanFormat : kZkeyFormat, request.seed),
                  backend.cuda, options.device);
  (bellman ? write_bellman_key : write_zkey)(request.key_out, key);

  if (request.r1cs_out != nullptr) write_r1cs(request.r1cs_out, *circuit);
  if (request.witness_out != nullptr) {
    const HostArray<Scalar> wires(circuit->wires);
    static_cast<const SyntheticCircuit&>(*circuit).make_witness(
        request.seed ? request.seed : SystemRandom().next(), wires.data());
    write_wtns(request.witness_out, {circuit->curve, wires.bytes(), wires.size()});
  }
  return JsonObject()
      .set("curve", curve_name(key.curve))
      .set("format", key.format.name)
      .set("constraints", circuit->constraints)
      .set("wires", key.wires())
      .set("public", key.inputs() - 1)
      .set("domain", key.domain())
      .set("backend", backend.name())
      .set("reason", backend.reason)
      .set("ms", watch.ms());
}

void expect_reduced(uint32_t curve, const std::string& subject, const uint8_t* values,
                    size_t count) {
  with_curve(curve, [&](auto c) {
    using Fr = typename decltype(c)::Fr;
    parallel_for(count, [&](size_t i) {
      if (!Fr::load(values + i * sizeof(Fr)).is_reduced()) throw scalar_out_of_range(subject, i);
    });
  });
}

}  // namespace

g16_status g16_setup(const g16_setup_request* request, const g16_options* options, char** json) {
  return guarded([&] {
    required(json, "json");
    *json = export_json(set_up(*required(request, "request"), versioned(options, "options")));
  });
}

uint32_t g16_thread_count(void) { return thread_count(); }

g16_status g16_busy_start(uint32_t device) {
  return guarded([&] { start_busy_clock(device); });
}

g16_status g16_busy_stop(double* ms) {
  return guarded([&] { *required(ms, "ms") = stop_busy_clock(); });
}

g16_status g16_test_device_fault(uint32_t device) {
  return guarded([&] { provoke_device_fault(device); });
}

g16_status g16_witness_fits(const char* key_path, const char* wtns_path, uint32_t with_values) {
  return guarded([&] {
    const KeyData key = open_key(required(key_path, "key_path"));
    if (key.verifies_only) return;
    const Source source = map_file(required(wtns_path, "wtns_path"));
    const WitnessFile file = read_wtns_for(key, source);
    if (with_values) expect_reduced(key.curve, source.name, file.values, file.count);
  });
}

g16_status g16_values_fit(const char* key_path, const g16_array* given) {
  return guarded([&] {
    const KeyData key = open_key(required(key_path, "key_path"));
    if (key.verifies_only) return;
    const g16_array& values = required_array(given, "values");
    expect_wire_count(key, "", values.count);
    expect_reduced(key.curve, "", static_cast<const uint8_t*>(values.data), values.count);
  });
}

g16_status g16_bench(const g16_bench_request* request, const g16_options* options, char** json) {
  return guarded([&] {
    required(json, "json");
    const uint32_t work = required(request, "request")->work;
    const auto bench = work == G16_BENCH_PROOF ? bench_proof
                       : work == G16_BENCH_NTT ? bench_ntt
                                               : bench_msm;
    reset_memory_peaks();
    *json = export_json(bench(*request, versioned(options, "options")));
  });
}
