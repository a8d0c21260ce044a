// A zkey's matrices A and B, checked and indexed by row.
#pragma once

#include <cstring>

#include "formats/key_data.hpp"
#include "support/host_array.hpp"

namespace g16 {

class Matrices {
 public:
  explicit Matrices(const KeyData& key);

  // Row i's entries, of both matrices, are those from row_starts()[i] up to row_starts()[i + 1].
  const HostArray<uint32_t>& row_starts() const { return row_starts_; }
  const uint8_t* entry_bytes() const { return entries_; }

  MatrixEntry entry(size_t i) const {
    MatrixEntry copy;
    std::memcpy(&copy, entries_ + i * sizeof copy, sizeof copy);
    return copy;
  }

 private:
  const uint8_t* entries_;
  HostArray<MatrixEntry> sorted_;  // Only for a key whose entries are not in row order.
  HostArray<uint32_t> row_starts_;
};

}  // namespace g16
