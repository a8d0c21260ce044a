// A zkey's list without its points at infinity. Most wires of a real circuit are not in B, and
// threads that skip points at different times would leave the GPU half idle.
#pragma once

#include <algorithm>
#include <optional>

#include "curve/encoding.hpp"
#include "msm/wire_set.hpp"
#include "support/host_array.hpp"
#include "support/parallel.hpp"

namespace g16 {

struct FinitePoints {
  WireSet wires;
  HostArray<uint8_t> bytes;
  StoredPoints list;
};

// Gives nothing where a sample finds too few points at infinity to be worth a sort of their own.
template <class G>
std::optional<FinitePoints> without_infinities(const StoredPoints& list) {
  constexpr size_t kSamples = 1021;
  const size_t stride = list.stride<typename G::Field>();
  const auto is_finite = [&](size_t i) {
    return std::any_of(list.data + i * stride, list.data + (i + 1) * stride,
                       [](uint8_t byte) { return byte; });
  };
  size_t absent = 0;
  for (size_t i = 0; i < kSamples; ++i) absent += !is_finite(i * list.count / kSamples);
  if (absent < kSamples / 10) return std::nullopt;

  std::vector<uint64_t> words(WireSet::words_for(list.count));
  parallel_ranges(list.count, 1 << 16, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) words[i / 64] |= uint64_t{is_finite(i)} << i % 64;
  });
  FinitePoints finite{WireSet(std::move(words)), {}, list};
  finite.bytes = HostArray<uint8_t>(finite.wires.count() * stride);
  finite.wires.gather(list.data, stride, finite.bytes.data());
  finite.list.data = finite.bytes.data();
  finite.list.count = finite.wires.count();
  finite.list.name = "the finite points of " + list.name;
  return finite;
}

}  // namespace g16
