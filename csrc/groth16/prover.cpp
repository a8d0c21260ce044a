#include "groth16/prover.hpp"

#include "formats/r1cs.hpp"
#include "formats/wtns.hpp"
#include "groth16/assembly.hpp"
#include "msm/cpu_msm.hpp"

namespace g16 {
namespace {

constexpr const char* kMatchKey = "use the key and the circuit that were made together";

void load_wires(uint32_t curve, const std::string& subject, const uint8_t* bytes, size_t count,
                bool montgomery, Scalar* wires) {
  with_curve(curve, [&](auto c) {
    load_scalars<typename decltype(c)::Fr>(subject, bytes, count, montgomery, wires);
  });
}

template <class C>
class ProverOnCurve : public Prover {
 public:
  ProverOnCurve(KeyData key, const g16_options& options, const VerifyingKey* trusted)
      : Prover(std::move(key), options, trusted), blinding_points_(key_) {
    if constexpr (kCudaCompiled) {
      if (choice_.cuda) backend_ = make_cuda_backend<C>(key_, options);
    }
    if (!backend_) backend_ = make_cpu_backend<C>(key_);
    if (choice_.cuda && !backend_->is_streamed()) release_pages(key_.file);
  }

  size_t device_bytes() const override { return backend_->device_bytes(); }
  bool is_streamed() const override { return backend_->is_streamed(); }

 private:
  Job prove(const Witness& witness, const g16_test_blinding* fixed, ProofResult result,
            const Stopwatch& watch) override {
    const Blinding blinding = Blinding::draw<typename C::Fr>(fixed);
    auto pending = backend_->start(witness, blinding.needs_b1());
    return std::async(std::launch::async,
                      [this, alive = shared_from_this(), pending = std::move(pending), blinding,
                       result = std::move(result), name = witness.name, watch]() mutable {
                        // Moved out, so that an unfinished job holds nothing of the backend's.
                        finish(std::move(pending), blinding, name, result);
                        result.timings.add("total", watch.ms());
                        return std::move(result);
                      });
  }

  void finish(std::unique_ptr<PendingSums<C>> pending, const Blinding& blinding,
              const std::string& name, ProofResult& result) const {
    Timings host;
    g16_proof& proof = result.proof;
    const auto verify = [&](const auto& step) {
      try {
        host.measure("verify", step);
      } catch (const Error& error) {
        throw failed_verification(name, error.cause);
      }
    };
    std::unique_ptr<Verification> check;
    verify([&] { check = vk_->begin(result.public_values.data(), result.public_values.size()); });
    auto assembly = host.measure("blind", [&] { return Assembly<C>(blinding_points_, blinding); });

    const WireSums<C> wire_sums = pending->wire_sums();
    host.measure("blind", [&] { assembly.take_wire_sums(wire_sums, proof); });
    verify([&] { check->take_a_b(proof.a, proof.b); });

    const auto quotient_sum = pending->quotient_sum();
    host.measure("blind", [&] { assembly.take_quotient_sum(quotient_sum, proof); });
    verify([&] { check->conclude(proof.c); });
    result.timings.add(pending->timings());
    result.timings.add(host);
  }

  Error failed_verification(const std::string& name, const std::string& cause) const {
    const std::string other_faults =
        choice_.cuda ? "the key is damaged or the GPU erred" : "the key is damaged";
    const std::string other_checks =
        text("run `prover check-key`", choice_.cuda ? " and try `--backend cpu`" : "");
    if (circuit_) {
      return rejected(name,
                      text(cause, ": the key is not for ", circuit_->name, ", or ", other_faults),
                      text(kMatchKey, "; else ", other_checks));
    }
    return rejected(
        name, text(cause, ": the witness does not satisfy the key's circuit, or ", other_faults),
        "pass --r1cs to find the broken constraint; if there is none, " + other_checks);
  }

  BlindingPoints<C> blinding_points_;
  std::unique_ptr<Backend<C>> backend_;
};

}  // namespace

std::shared_ptr<Prover> Prover::load(KeyData key, const g16_options& options,
                                     const VerifyingKey* trusted) {
  const Stopwatch watch;
  if (key.verifies_only) {
    throw bad_input(key.name, "is a verification key, not a proving key", "pass the .params file");
  }
  const auto prover = with_curve(key.curve, [&](auto curve) -> std::shared_ptr<Prover> {
    return std::make_shared<ProverOnCurve<decltype(curve)>>(std::move(key), options, trusted);
  });
  prover->load_ms_ = watch.ms();
  return prover;
}

Prover::Prover(KeyData key, const g16_options& options, const VerifyingKey* trusted)
    : key_(std::move(key)), vk_(VerifyingKey::of(key_)), device_(options.device) {
  if (trusted != nullptr) vk_->expect_equal(*trusted, key_.name);
  if (options.r1cs != nullptr) attach_circuit(options.r1cs);
  choice_ = choose_backend(options);
}

void Prover::attach_circuit(const char* path) {
  circuit_ = read_r1cs(map_file(path));
  const auto expect = [&](const char* what, const auto& found, const auto& wanted) {
    if (found == wanted) return;
    throw bad_input(path, text("its ", what, " is ", found, ", and the key's is ", wanted),
                    kMatchKey);
  };
  expect("curve", std::string(curve_name(circuit_->curve)), curve_name(key_.curve));
  expect("count of wires", circuit_->wires, key_.wires());
  expect("count of public values", circuit_->inputs - 1, key_.inputs() - 1);
  if (key_.format == KeyFormat::kBellman) {
    expect("domain size", size_t{1} << ceil_log2(circuit_->rows()), key_.domain());
    densities_ = densities_of(*circuit_);
    check_densities(densities_, path);
  }
}

void Prover::check_densities(const Densities& densities, const std::string& subject) const {
  if (densities.in_a.count() == key_.a.count && densities.in_b.count() == key_.b2.count) return;
  throw bad_input(
      subject,
      text("the circuit has ", densities.in_a.count(), " wires in A and ", densities.in_b.count(),
           " in B, and the key has ", key_.a.count, " and ", key_.b2.count),
      kMatchKey);
}

std::vector<g16_scalar> Prover::public_values(const Witness& witness) const {
  std::vector<Scalar> inputs(key_.inputs());
  const uint8_t* bytes = witness.inputs;
  if (witness.on_device) {
    copy_from_device(device_, inputs.data(), bytes, inputs.size() * sizeof(Scalar), witness.stream);
    bytes = reinterpret_cast<const uint8_t*>(inputs.data());
  }
  load_wires(key_.curve, witness.name, bytes, inputs.size(), witness.montgomery, inputs.data());
  if (inputs[0] != Scalar{{1}}) {
    throw bad_input(witness.name, "its first value is not the constant 1",
                    witness.montgomery
                        ? "pass the constant first, and all values in Montgomery form"
                        : "pass every wire, the constant first, as plain numbers");
  }
  std::vector<g16_scalar> values(inputs.size() - 1);
  for (size_t i = 0; i < values.size(); ++i)
    std::memcpy(&values[i], &inputs[i + 1], sizeof values[i]);
  return values;
}

Job Prover::start(const std::string& name, const g16_array& wires,
                  const g16_test_blinding* blinding) {
  const Stopwatch watch;
  const bool bellman = key_.format == KeyFormat::kBellman;
  if (bellman && !circuit_) {
    throw bad_input(key_.name, "a bellman key holds no constraints",
                    "pass the circuit with --r1cs, or prove from an assignment");
  }
  expect_wire_count(key_, name, wires.count);
  if (wires.on_device) require_cuda(choice_, "the witness");

  Witness witness;
  witness.name = name;
  witness.inputs = static_cast<const uint8_t*>(wires.data);
  witness.aux = witness.inputs + key_.inputs() * sizeof(Scalar);
  witness.on_device = wires.on_device;
  witness.stream = wires.stream;
  ProofResult result{{}, public_values(witness), {}};

  HostArray<Scalar> a, b;
  if (circuit_) {
    result.timings.measure("constraints", [&] {
      const HostArray<Scalar> plain(wires.count);
      if (wires.on_device) {
        copy_from_device(device_, plain.data(), wires.data, wires.count * sizeof(Scalar),
                         wires.stream);
      }
      load_wires(key_.curve, name, wires.on_device ? plain.bytes() : witness.inputs, wires.count,
                 false, plain.data());
      if (bellman) a = HostArray<Scalar>(circuit_->rows()), b = HostArray<Scalar>(circuit_->rows());
      evaluate_rows(*circuit_, name, plain.data(), a.data(), b.data());
    });
  }
  if (bellman) {
    witness.a = a.bytes();
    witness.b = b.bytes();
    witness.rows = a.size();
    witness.densities = &densities_;
  }
  return prove(witness, blinding, std::move(result), watch);
}

Job Prover::start(const Source& wtns, const g16_test_blinding* blinding) {
  const WitnessFile file = read_wtns_for(key_, wtns);
  return start(wtns.name, g16_array{const_cast<uint8_t*>(file.values), file.count, nullptr, 0},
               blinding);
}

Job Prover::start(const g16_assignment& given, const g16_test_blinding* blinding) {
  const Stopwatch watch;
  if (key_.format != KeyFormat::kBellman) {
    throw bad_input(key_.name, "a zkey proves from a witness, not an assignment",
                    "pass the wires alone");
  }
  if (given.input_count != key_.inputs() || given.aux_count != key_.l.count ||
      ceil_log2(given.rows) != key_.log_domain || given.rows < given.input_count) {
    throw bad_input("",
                    text("the assignment has ", given.input_count, " inputs, ", given.aux_count,
                         " auxiliaries and ", given.rows, " rows, and the key takes ",
                         key_.inputs(), ", ", key_.l.count, " and a domain of ", key_.domain()),
                    kMatchKey);
  }
  if (!given.inputs || !given.a || !given.b || (!given.aux && given.aux_count != 0)) {
    throw bad_input("", "an array of the assignment is NULL", "pass a, b, inputs and aux");
  }
  const Densities densities = densities_of(given);
  check_densities(densities, "");

  Witness witness;
  witness.inputs = reinterpret_cast<const uint8_t*>(given.inputs);
  witness.aux = reinterpret_cast<const uint8_t*>(given.aux);
  witness.montgomery = true;
  witness.a = reinterpret_cast<const uint8_t*>(given.a);
  witness.b = reinterpret_cast<const uint8_t*>(given.b);
  witness.rows = given.rows;
  witness.densities = &densities;
  return prove(witness, blinding, {{}, public_values(witness), {}}, watch);
}

JsonObject Prover::describe() const {
  return JsonObject()
      .set("curve", curve_name(key_.curve))
      .set("format", key_.format_name())
      .set("wires", key_.wires())
      .set("public", key_.inputs() - 1)
      .set("domain", key_.domain())
      .set("backend", choice_.name())
      .set("reason", choice_.reason)
      .set("device_bytes", device_bytes())
      .set("streamed", is_streamed())
      .set("load_ms", load_ms_)
      .set("warnings", vk_->warnings());
}

}  // namespace g16
