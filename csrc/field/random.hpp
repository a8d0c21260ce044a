// Random scalars: secret ones from the operating system, repeatable ones for tests.
#pragma once

#include <sys/random.h>

#include <cerrno>
#include <system_error>

#include "field/uint.hpp"
#include "support/error.hpp"

namespace g16 {

struct SystemRandom {
  uint64_t next() {
    uint64_t word;
    while (getrandom(&word, sizeof word, 0) != sizeof word) {
      if (errno == EINTR) continue;
      throw Error(G16_FAULT, "getrandom", std::generic_category().message(errno),
                  "allow this system call: a proof cannot be blinded without it");
    }
    return word;
  }
};

// SplitMix64. Predictable, so never for blinding. Each `stream` of a seed is its own sequence.
class SeededRandom {
 public:
  SeededRandom(uint64_t seed, uint64_t stream) : state_(mix(mix(seed) + stream)) {}

  uint64_t next() { return mix(state_ += 0x9e3779b97f4a7c15); }

  // Uniform in [0, 1).
  double fraction() { return double(next() >> 11) * 0x1p-53; }

 private:
  static uint64_t mix(uint64_t z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }

  uint64_t state_;
};

// Uniform in [1, r), by rejection.
template <class Fr, class Random>
Scalar random_scalar(Random&& random) {
  for (;;) {
    const Scalar value{
        {random.next(), random.next(), random.next(), random.next() >> (256 - Fr::kBits)}};
    if (value < Fr::kModulus && value != Scalar{}) return value;
  }
}

}  // namespace g16
