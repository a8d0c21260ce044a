#include "tools/bench.hpp"

#include <algorithm>
#include <fstream>

namespace g16 {
namespace {

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// A line of /proc/self/status, such as "VmRSS:"; 0 where there is none.
int64_t process_bytes(const std::string& label) {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == label) status >> kibibytes;
  }
  return kibibytes << 10;
}

}  // namespace

void reset_memory_peaks() {
  std::ofstream("/proc/self/clear_refs") << "5";
  reset_device_peak();
}

Runs::Runs(uint32_t count, const std::function<double(uint32_t, Timings&)>& one)
    : totals_(std::max(count, 1u)), phases_(totals_.size()) {
  Timings warm_up;
  one(0, warm_up);
  const DeviceUsage before = device_usage();
  const int64_t resident_before = process_bytes("VmRSS:");
  for (size_t run = 0; run < totals_.size(); ++run) totals_[run] = one(run + 1, phases_[run]);
  host_growth_bytes_ = process_bytes("VmRSS:") - resident_before;
  allocations_ = device_usage().allocations - before.allocations;
  uploaded_bytes_ = device_usage().uploaded_bytes - before.uploaded_bytes;
}

double Runs::median_ms() const { return median(totals_); }

JsonObject Runs::report(const BackendChoice& backend, double load_ms) const {
  Timings medians;
  for (const auto& named : phases_[0].phases) {
    std::vector<double> values;
    for (const Timings& run : phases_) {
      for (const auto& [name, ms] : run.phases) {
        if (name == named.first) values.push_back(ms);
      }
    }
    if (named.first != "total") medians.add(named.first, median(values));
  }
  return JsonObject()
      .set("backend", backend.name())
      .set("median_ms", median_ms())
      .set("min_ms", *std::min_element(totals_.begin(), totals_.end()))
      .set("max_ms", *std::max_element(totals_.begin(), totals_.end()))
      .set("runs", totals_.size())
      .set("load_ms", load_ms)
      .set("phases", medians.json())
      .set("peak_host_bytes", process_bytes("VmHWM:"))
      .set("host_growth_bytes", host_growth_bytes_)
      .set("peak_device_bytes", device_usage().peak_bytes)
      .set("allocations", allocations_);
}

}  // namespace g16
