// Whole proofs of the synthetic circuit, from the caller's buffers to a verified proof.
#include "field/random.hpp"
#include "groth16/prover.hpp"
#include "support/host_array.hpp"
#include "tools/bench.hpp"
#include "tools/setup.hpp"
#include "tools/synthetic.hpp"

namespace g16 {
namespace {

// One proof's inputs: a witness for a zkey, an assignment for a bellman key.
class Inputs {
 public:
  // `matrices` are the circuit's, for an assignment, and else null.
  Inputs(const SyntheticCircuit& circuit, const Matrices* matrices, uint64_t seed, bool pinned)
      : wires_(circuit.wires), inputs_(circuit.inputs), rows_(matrices ? circuit.rows() : 0) {
    const size_t count = wires_ + 2 * rows_;
    if (pinned) {
      pinned_.reset(allocate_host(count * sizeof(Scalar)));
    } else {
      pageable_ = HostArray<Scalar>(count);
    }
    values_ = pinned ? static_cast<Scalar*>(pinned_.get()) : pageable_.data();
    circuit.make_witness(seed, values_);
    if (rows_ == 0) return;
    evaluate_rows(*matrices, "", values_, values_ + wires_, values_ + wires_ + rows_);
    parallel_for(wires_,
                 [&](size_t i) { values_[i] = Bls12381::Fr::from_plain(values_[i]).raw(); });
  }

  // `assignment` comes with its bitmaps set.
  Job start(Prover& prover, g16_assignment assignment) const {
    if (rows_ == 0) return prover.start("", {values_, wires_, nullptr, 0}, nullptr);
    const auto* const scalars = reinterpret_cast<const g16_scalar*>(values_);
    assignment.inputs = scalars;
    assignment.input_count = inputs_;
    assignment.aux = scalars + inputs_;
    assignment.aux_count = wires_ - inputs_;
    assignment.a = scalars + wires_;
    assignment.b = assignment.a + rows_;
    assignment.rows = rows_;
    return prover.start(assignment, nullptr);
  }

 private:
  size_t wires_, inputs_, rows_;
  std::unique_ptr<void, void (*)(void*)> pinned_{nullptr, free_host};
  HostArray<Scalar> pageable_;
  Scalar* values_;
};

// The circuit's densities, cut as bellperson hands them over.
class Bitmaps {
 public:
  Bitmaps(const Circuit& circuit, const KeyFormat& format) {
    if (!format.omits_unused_wires) return;
    const Densities densities = densities_of(circuit);
    const size_t aux = circuit.wires - circuit.inputs;
    assignment.aux_in_a = cut(densities.in_a, circuit.inputs, aux, words_[0]);
    assignment.inputs_in_b = cut(densities.in_b, 0, circuit.inputs, words_[1]);
    assignment.aux_in_b = cut(densities.in_b, circuit.inputs, aux, words_[2]);
  }

  g16_assignment assignment{};

 private:
  static g16_bitmap cut(const WireSet& set, size_t first, size_t length,
                        std::vector<uint64_t>& words) {
    words = cut_bits(set.words(), first, length);
    return {words.data(), length};
  }

  std::vector<uint64_t> words_[3];
};

}  // namespace

JsonObject bench_proof(const g16_bench_request& request, const g16_options& given) {
  const BackendChoice backend = choose_backend(given);
  const KeyFormat format = request.format == G16_FORMAT_BELLMAN ? kBellmanFormat : kZkeyFormat;
  const SyntheticCircuit circuit(request.curve, request.synthetic);
  const uint64_t seed = SystemRandom().next() | 1;
  g16_options options = given;
  options.dense_share = request.synthetic.dense_share;

  // On a GPU the points are made as the key loads.
  KeyData key = make_test_key(circuit, format, seed);
  if (!backend.cuda) key = with_points(key, false, options.device);
  reset_device_peak();
  const Stopwatch loading;
  const auto prover = Prover::load(std::move(key), options, nullptr);
  const double load_ms = loading.ms();

  const Bitmaps bitmaps(circuit, format);
  std::vector<Inputs> inputs;  // They take turns: ten distinct ones would not fit at 2^27.
  const auto make_inputs = [&](size_t count, bool pinned) {
    inputs.clear();
    const auto matrices = format.holds_matrices ? nullptr : std::make_unique<Matrices>(circuit);
    while (inputs.size() < count)
      inputs.emplace_back(circuit, matrices.get(), seed + inputs.size(), pinned);
  };
  const auto start = [&](size_t turn) {
    return inputs[turn % inputs.size()].start(*prover, bitmaps.assignment);
  };
  const auto one_proof = [&](uint32_t run, Timings& phases) {
    const Stopwatch watch;
    phases = start(run).get().timings;
    return watch.ms();
  };

  make_inputs(2, backend.cuda);
  const Runs runs(request.runs, one_proof);
  JsonObject report = runs.report(backend, load_ms);
  report.set("domain", prover->key().domain())
      .set("streamed", prover->placement().streamed)
      .set("resident_share", prover->placement().resident_share)
      .set("upload_bytes", runs.upload_bytes_each());

  if (request.batch > 1) {
    if (backend.cuda) start_busy_clock(options.device);
    const Stopwatch watch;
    std::vector<Job> jobs;
    while (jobs.size() < request.batch) jobs.push_back(start(jobs.size()));
    for (const Job& job : jobs) job.get();
    const double batch_ms = watch.ms();
    if (backend.cuda) report.set("batch_busy_share", stop_busy_clock() / batch_ms);
    report.set("batch_ms", batch_ms);
  }
  if (request.pageable) {
    make_inputs(1, false);
    report.set("pageable_ms", Runs(request.runs, one_proof).median_ms());
  }
  return report;
}

}  // namespace g16
