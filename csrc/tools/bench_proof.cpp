// Whole proofs of the synthetic circuit, from the caller's buffers to a verified proof.
#include "tools/bench.hpp"
#include "tools/bench_inputs.hpp"
#include "tools/setup.hpp"

namespace g16 {

JsonObject bench_proof(const g16_bench_request& request, const g16_options& given) {
  const BackendChoice backend = choose_backend(given);
  const KeyFormat format = request.format == G16_FORMAT_BELLMAN ? kBellmanFormat : kZkeyFormat;
  g16_synthetic shape = request.synthetic;
  shape.constraints /= std::max(1u, request.blocks);
  const SyntheticCircuit circuit(request.curve, shape);
  const auto recorded = request.blocks ? repeated(circuit, request.blocks) : nullptr;
  g16_options options = given;
  options.dense_share = shape.dense_share;

  // On a GPU the points are made as the key loads.
  KeyData key =
      make_test_key(recorded ? static_cast<const Circuit&>(*recorded) : circuit, format, 0);
  if (!backend.cuda) key = with_points(key, false, options.device);
  reset_device_peak();
  const Stopwatch loading;
  const auto prover = Prover::load(std::move(key), options, nullptr, recorded);
  const double load_ms = loading.ms();

  std::vector<Starter> inputs;  // They take turns: ten distinct ones would not fit at 2^27.
  const auto make_inputs = [&](size_t count, bool pinned) {
    inputs.clear();
    inputs = recorded ? packed_inputs(circuit, request.blocks, count)
                      : full_inputs(circuit, format, count, pinned);
  };
  const auto start = [&](size_t turn) { return inputs[turn % inputs.size()](*prover); };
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
