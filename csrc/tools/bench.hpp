// Benchmarks of what ships, each result checked. See g16_bench for the reports.
#pragma once

#include <functional>
#include <vector>

#include "gpu/devices.hpp"
#include "groth16_tools.h"
#include "support/timings.hpp"

namespace g16 {

// The timed runs of one benchmark.
class Runs {
 public:
  // Runs one(run, phases), which returns its milliseconds, `count` times after one untimed.
  Runs(uint32_t count, const std::function<double(uint32_t, Timings&)>& one);

  double median_ms() const;
  size_t upload_bytes_each() const { return uploaded_bytes_ / totals_.size(); }
  JsonObject report(const BackendChoice& backend, double load_ms) const;

 private:
  std::vector<double> totals_;
  std::vector<Timings> phases_;
  size_t allocations_, uploaded_bytes_;
  int64_t host_growth_bytes_;
};

// So that reports give this benchmark's peaks, not an earlier one's.
void reset_memory_peaks();

JsonObject bench_proof(const g16_bench_request& request, const g16_options& options);
JsonObject bench_msm(const g16_bench_request& request, const g16_options& options);
JsonObject bench_ntt(const g16_bench_request& request, const g16_options& options);

}  // namespace g16
