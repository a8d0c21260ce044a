// The wires that have a point in a filtered list, and where each one's point is.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "support/parallel.hpp"

namespace g16 {

class WireSet {
 public:
  WireSet() = default;

  // Wire i is bit i % 64 of word i / 64.
  explicit WireSet(std::vector<uint64_t> words) : words_(std::move(words)) {
    ranks_.resize(words_.size() + 1);
    for (size_t i = 0; i < words_.size(); ++i) ranks_[i + 1] = ranks_[i] + count_bits(words_[i]);
  }

  static size_t words_for(size_t wires) { return (wires + 63) / 64; }

  size_t count() const { return ranks_.back(); }
  const std::vector<uint64_t>& words() const { return words_; }

  // Entry i counts the members below wire 64 * i.
  const std::vector<uint32_t>& ranks() const { return ranks_; }

  // How many wires from the first, in whole words, have at most `members` members among them.
  size_t prefix_with(size_t members) const {
    return 64 * (std::upper_bound(ranks_.begin(), ranks_.end(), members) - ranks_.begin() - 1);
  }

  // Packs the members' items, of `size` bytes each, into `chosen`.
  void gather(const void* items, size_t size, void* chosen) const {
    parallel_ranges(words_.size(), 1 << 10, [&](size_t begin, size_t end) {
      auto* to = static_cast<uint8_t*>(chosen) + ranks_[begin] * size;
      for (size_t i = begin; i < end; ++i) {
        for (uint64_t rest = words_[i]; rest != 0; rest &= rest - 1, to += size) {
          std::memcpy(to,
                      static_cast<const uint8_t*>(items) + (64 * i + __builtin_ctzll(rest)) * size,
                      size);
        }
      }
    });
  }

 private:
  // Inline: without -mpopcnt the builtin is a call, and there are millions of words.
  static uint32_t count_bits(uint64_t x) {
    x -= x >> 1 & 0x5555555555555555;
    x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
    return ((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
  }

  std::vector<uint64_t> words_;
  std::vector<uint32_t> ranks_{0};
};

// Sets bits `first` and up from a bitmap of `length` bits; from all ones if it is null. Threads may
// fill different bits of one bitmap at once.
inline void copy_bits(const uint64_t* source, size_t length, size_t first,
                      std::vector<uint64_t>& words) {
  const int shift = first % 64;
  const size_t count = WireSet::words_for(length);
  uint64_t* const to = words.data() + first / 64;
  uint64_t carried = 0;
  for (size_t i = 0; i < count; ++i) {
    uint64_t word = source ? source[i] : ~uint64_t{0};
    if (i == length / 64) word &= (uint64_t{1} << length % 64) - 1;
    if (i == 0 || i + 1 == count) {
      __atomic_fetch_or(&to[i], word << shift | carried, __ATOMIC_RELAXED);
    } else {
      to[i] |= word << shift | carried;
    }
    carried = word >> 1 >> (63 - shift);
  }
  if (carried != 0) __atomic_fetch_or(&to[count], carried, __ATOMIC_RELAXED);
}

// A bitmap that opens with the `length` bits from `first` up.
inline std::vector<uint64_t> cut_bits(const std::vector<uint64_t>& words, size_t first,
                                      size_t length) {
  std::vector<uint64_t> cut(WireSet::words_for(length));
  const int shift = first % 64;
  for (size_t i = 0, at = first / 64; i < cut.size(); ++i, ++at) {
    cut[i] = words[at] >> shift;
    if (shift != 0 && at + 1 < words.size()) cut[i] |= words[at + 1] << (64 - shift);
  }
  return cut;
}

}  // namespace g16
