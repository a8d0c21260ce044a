// Where the time went.
#pragma once

#include <chrono>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "support/json.hpp"

namespace g16 {

class Stopwatch {
 public:
  double ms() const {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_)
        .count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Milliseconds by phase, in order of first mention.
struct Timings {
  std::vector<std::pair<std::string, double>> phases;

  void add(const std::string& name, double ms) {
    for (auto& phase : phases) {
      if (phase.first != name) continue;
      phase.second += ms;
      return;
    }
    phases.emplace_back(name, ms);
  }

  void add(const Timings& other) {
    for (const auto& [name, ms] : other.phases) add(name, ms);
  }

  // Runs `work` as part of a phase, and returns its result.
  template <class Work>
  auto measure(const char* name, const Work& work) {
    struct Scope {
      ~Scope() { timings.add(name, watch.ms()); }
      Timings& timings;
      const char* name;
      Stopwatch watch;
    } scope{*this, name, {}};
    return work();
  }

  JsonObject json() const {
    JsonObject object;
    for (const auto& [name, ms] : phases) object.set(name, std::round(ms * 1000) / 1000);
    return object;
  }
};

}  // namespace g16
