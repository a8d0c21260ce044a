#include "groth16/prover.hpp"

#include "formats/r1cs.hpp"
#include "formats/reader.hpp"
#include "formats/wtns.hpp"
#include "groth16/assembly.hpp"

namespace g16 {
namespace {

constexpr const char* kMatchKey = "use the key and the circuit that were made together";

// What one proof would take on this machine's CPU. A core takes 45 microseconds a row of a dense
// BN254 circuit, and twice that on BLS12-381.
double cpu_proof_ms(const KeyData& key) {
  const double rows = (2.0 * key.wires() + key.domain()) / 3;
  return rows * (key.curve == G16_BN254 ? 0.045 : 0.09) * (0.02 + 1.0 / thread_count());
}

template <class C>
class ProverOnCurve : public Prover {
 public:
  ProverOnCurve(KeyData given, const g16_options& options, const VerifyingKey* trusted,
                std::shared_ptr<const Matrices> circuit)
      : Prover(std::move(given), options, trusted, std::move(circuit)), blinding_points_(key()) {
    if constexpr (kCudaCompiled) {
      if (choice_.cuda) backend_ = make_cuda_backend<C>(statement_, options);
    }
    if (!backend_) backend_ = make_cpu_backend<C>(statement_);
  }

  Placement placement() const override { return backend_->placement(); }

 private:
  Job prove(const Witness& witness, const g16_test_blinding* fixed, ProofResult result,
            const Stopwatch& watch) override {
    const Blinding blinding = Blinding::draw<typename C::Fr>(fixed);
    std::unique_ptr<PendingSums<C>> pending;
    try {
      pending = backend_->start(witness, blinding.needs_b1());
    } catch (const Error& error) {
      if (error.subject != witness.name) blame_a_changed_key();
      throw;
    }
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
        blame_a_changed_key();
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

  void blame_a_changed_key() const {
    if (backend_->rereads_key()) expect_unchanged(key().file);
  }

  Error failed_verification(const std::string& name, const std::string& cause) const {
    const std::string other_faults =
        choice_.cuda ? "the key is damaged or the GPU erred" : "the key is damaged";
    const std::string other_checks =
        text("run `prover check-key`", choice_.cuda ? " and try `--backend cpu`" : "");
    if (statement_.circuit) {
      return rejected(
          name,
          text(cause, ": the key is not for ", statement_.circuit->name, ", or ", other_faults),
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
                                     const VerifyingKey* trusted,
                                     std::shared_ptr<const Matrices> circuit) {
  const Stopwatch watch;
  if (key.verifies_only) {
    throw bad_input(key.name, "is a verification key, not a proving key", "pass the .params file");
  }
  if (circuit && options.r1cs != nullptr)
    throw bad_input("", "the options have both an .r1cs and a recorded circuit", "give one");
  const Source file = key.file;
  const auto prover = while_unchanged(file, [&] {
    return with_curve(key.curve, [&](auto curve) -> std::shared_ptr<Prover> {
      return std::make_shared<ProverOnCurve<decltype(curve)>>(std::move(key), options, trusted,
                                                              std::move(circuit));
    });
  });
  prover->load_ms_ = watch.ms();
  return prover;
}

Prover::Prover(KeyData given, const g16_options& options, const VerifyingKey* trusted,
               std::shared_ptr<const Matrices> circuit)
    : statement_{std::move(given), std::move(circuit), {}},
      vk_(VerifyingKey::of(key())),
      device_(options.device) {
  if (trusted != nullptr) vk_->expect_equal(*trusted, key().name);
  if (statement_.circuit) expect_fit(*statement_.circuit);
  if (options.r1cs != nullptr) {
    const Source file = map_file_for(options.r1cs, read_r1cs);
    statement_.circuit = while_unchanged(file, [&] {
      const auto r1cs = read_r1cs(file);
      expect_fit(*r1cs);
      return std::make_shared<Matrices>(*r1cs);
    });
  }
  if (statement_.circuit && key().format.omits_unused_wires) {
    statement_.densities = densities_of(*statement_.circuit);
    check_densities(statement_.densities, statement_.circuit->name);
  }
  choice_ = options.expected_proofs == 0
                ? choose_backend(options)
                : choose_backend(options, options.expected_proofs * cpu_proof_ms(key()));
}

void Prover::expect_fit(const Circuit& circuit) const {
  const auto expect = [&](const char* what, const auto& found, const auto& wanted) {
    if (found == wanted) return;
    throw bad_input(circuit.name, text("its ", what, " is ", found, ", and the key's is ", wanted),
                    kMatchKey);
  };
  expect("curve", std::string(curve_name(circuit.curve)), curve_name(key().curve));
  expect("count of wires", circuit.wires, key().wires());
  expect("count of public values", circuit.inputs - 1, key().inputs() - 1);
  if (!key().format.holds_matrices)
    expect("domain size", size_t{1} << ceil_log2(circuit.rows()), key().domain());
}

void Prover::expect_rows() const {
  if (key().format.holds_matrices || statement_.circuit) return;
  throw bad_input(key().name, "a bellman key holds no constraints",
                  "pass the circuit with --r1cs, or prove from an assignment");
}

void Prover::check_densities(const Densities& densities, const std::string& subject) const {
  if (densities.in_a.count() == key().a.count && densities.in_b.count() == key().b2.count) return;
  throw bad_input(
      subject,
      text("the circuit has ", densities.in_a.count(), " wires in A and ", densities.in_b.count(),
           " in B, and the key has ", key().a.count, " and ", key().b2.count),
      kMatchKey);
}

const Densities* Prover::lasting_densities(const g16_assignment& given) {
  const std::lock_guard lock(first_densities_mutex_);
  if (!first_densities_) {
    Densities densities = densities_of(given);
    check_densities(densities, "");
    first_densities_.emplace(std::move(densities), given);
  }
  return first_densities_->are_those_of(given) ? &first_densities_->densities() : nullptr;
}

std::vector<g16_scalar> Prover::public_values(const Witness& witness) const {
  Witness head;
  head.name = witness.name;
  head.inputs = witness.inputs;
  head.montgomery = witness.montgomery;
  std::vector<Scalar> copy(witness.on_device ? key().inputs() : 0);
  if (witness.on_device) {
    copy_from_device(device_, copy.data(), witness.inputs, copy.size() * sizeof(Scalar),
                     witness.stream);
    head.inputs = reinterpret_cast<const uint8_t*>(copy.data());
  }
  const HostArray<Scalar> inputs = plain_wires(head, key().curve, key().inputs(), key().inputs());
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

Job Prover::start_from_wires(Witness& witness, const g16_test_blinding* blinding,
                             const Stopwatch& watch) {
  if (key().format.omits_unused_wires) witness.densities = &statement_.densities;
  return prove(witness, blinding, {{}, public_values(witness), {}}, watch);
}

Job Prover::start(const std::string& name, const g16_array& wires,
                  const g16_test_blinding* blinding) {
  const Stopwatch watch;
  expect_rows();
  expect_wire_count(key(), name, wires.count);
  if (wires.on_device &&
      choice_.for_speed) {  // A GPU would have served, so the caller did no wrong.
    const HostArray<Scalar> copy(wires.count);
    copy_from_device(device_, copy.data(), wires.data, wires.count * sizeof(Scalar), wires.stream);
    return start(name, {copy.data(), wires.count, nullptr, 0}, blinding);
  }
  if (wires.on_device) require_cuda(choice_, "the witness");

  Witness witness;
  witness.name = name;
  witness.inputs = static_cast<const uint8_t*>(wires.data);
  witness.aux = witness.inputs + key().inputs() * sizeof(Scalar);
  witness.on_device = wires.on_device;
  witness.stream = wires.stream;
  return start_from_wires(witness, blinding, watch);
}

Job Prover::start(const Source& wtns, const g16_test_blinding* blinding) {
  return while_unchanged(wtns, [&] {
    const WitnessFile file = read_wtns_for(key(), wtns);
    return start(wtns.name, g16_array{const_cast<uint8_t*>(file.values), file.count, nullptr, 0},
                 blinding);
  });
}

Job Prover::start(const g16_packed_witness& packed, const g16_test_blinding* blinding) {
  const Stopwatch watch;
  expect_rows();
  Witness witness = packed_witness(packed, key().inputs(), key().wires());
  return start_from_wires(witness, blinding, watch);
}

Job Prover::start(const g16_assignment& given, const g16_test_blinding* blinding) {
  const Stopwatch watch;
  if (key().format.holds_matrices) {
    throw bad_input(key().name, "a zkey proves from a witness, not an assignment",
                    "pass the wires alone");
  }
  if (given.input_count != key().inputs() || given.aux_count != key().l.count ||
      ceil_log2(given.rows) != key().log_domain || given.rows < given.input_count) {
    throw bad_input("",
                    text("the assignment has ", given.input_count, " inputs, ", given.aux_count,
                         " auxiliaries and ", given.rows, " rows, and the key takes ",
                         key().inputs(), ", ", key().l.count, " and a domain of ", key().domain()),
                    kMatchKey);
  }
  if (!given.inputs || !given.a || !given.b || (!given.aux && given.aux_count != 0)) {
    throw bad_input("", "an array of the assignment is NULL", "pass a, b, inputs and aux");
  }
  Witness witness;
  Densities passing;
  witness.densities = lasting_densities(given);
  if (witness.densities == nullptr) {
    check_densities(passing = densities_of(given), "");
    witness.densities = &passing;
    witness.densities_last = false;
  }
  witness.inputs = reinterpret_cast<const uint8_t*>(given.inputs);
  witness.aux = reinterpret_cast<const uint8_t*>(given.aux);
  witness.montgomery = true;
  witness.a = reinterpret_cast<const uint8_t*>(given.a);
  witness.b = reinterpret_cast<const uint8_t*>(given.b);
  witness.rows = given.rows;
  return prove(witness, blinding, {{}, public_values(witness), {}}, watch);
}

JsonObject Prover::describe() const {
  const Placement now = placement();
  return JsonObject()
      .set("curve", curve_name(key().curve))
      .set("format", key().format.name)
      .set("wires", key().wires())
      .set("public", key().inputs() - 1)
      .set("domain", key().domain())
      .set("backend", choice_.name())
      .set("reason", choice_.reason)
      .set("device_bytes", now.device_bytes)
      .set("streamed", now.streamed)
      .set("resident_share", now.resident_share)
      .set("lanes", now.lanes)
      .set("load_ms", load_ms_)
      .set("warnings", vk_->warnings());
}

}  // namespace g16
