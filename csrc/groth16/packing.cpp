#include "groth16/packing.hpp"

#include "msm/wire_set.hpp"

namespace g16 {
namespace {

// Of up to 64 wires: those that are 1, and those that are neither 0 nor 1.
struct Kinds {
  uint64_t ones = 0, others = 0;

  Kinds(const uint8_t* wires, size_t count, const Scalar& one) {
    for (size_t i = 0; i < count; ++i, wires += sizeof(Scalar)) {
      __builtin_prefetch(wires + 64 * sizeof(Scalar));
      const Scalar wire = Scalar::load(wires);
      const uint64_t may_be_one = -uint64_t{wire.word[0] != 0};
      uint64_t differences = 0;
      G16_UNROLL
      for (int j = 0; j < 4; ++j) differences |= wire.word[j] ^ (one.word[j] & may_be_one);
      ones |= (may_be_one & 1) << i;
      others |= uint64_t{differences != 0} << i;
    }
    ones &= ~others;
  }
};

}  // namespace

bool are_mostly_bits(const uint8_t* wires, size_t count, const Scalar& one) {
  constexpr size_t kSamples = 1021, kMostOthers = kSamples / 16;
  size_t others = 0;
  for (size_t i = 0; i < kSamples && others <= kMostOthers; ++i)
    others += Kinds(wires + i * count / kSamples * sizeof(Scalar), count != 0, one).others;
  return others <= kMostOthers;
}

PackedRun::PackedRun(const uint8_t* wires, size_t count, const Scalar& one)
    : count_(count), bits_(WireSet::words_for(count)) {
  for (size_t first = 0; first < count; first += 64) {
    const Kinds kinds(wires + first * sizeof(Scalar), std::min<size_t>(64, count - first), one);
    bits_[first / 64] = kinds.ones;
    for (uint64_t rest = kinds.others; rest != 0; rest &= rest - 1) {
      positions_.push_back(first + __builtin_ctzll(rest));
      values_.push_back(Scalar::load(wires + positions_.back() * sizeof(Scalar)));
    }
    if (values_.size() <= count / 2) continue;
    bits_.clear();
    positions_.clear();
    values_.resize(count);
    std::memcpy(values_.data(), wires, count * sizeof(Scalar));
    return;
  }
}

g16_wire_run PackedRun::view() const {
  return {count_, bits_.empty() ? nullptr : bits_.data(), positions_.data(),
          reinterpret_cast<const g16_scalar*>(values_.data()), values_.size()};
}

std::vector<PackedRun> pack_wires(const uint8_t* wires, size_t count, const Scalar& one) {
  constexpr size_t kRunWires = 1 << 18;
  std::vector<PackedRun> runs((count + kRunWires - 1) / kRunWires);
  parallel_ranges(count, kRunWires, [&](size_t begin, size_t end) {
    runs[begin / kRunWires] = PackedRun(wires + begin * sizeof(Scalar), end - begin, one);
  });
  return runs;
}

std::vector<g16_wire_run> views_of(const std::vector<PackedRun>& runs) {
  std::vector<g16_wire_run> views;
  for (const PackedRun& run : runs) views.push_back(run.view());
  return views;
}

}  // namespace g16
