// Uploads a packed witness, and unpacks it on the device.
//
// While the last proof fills the device, every kernel that follows a copy waits for its turn. So
// all runs' bits go as one bitmap, and their values together.
#pragma once

#include <utility>

#include "gpu/upload.hpp"
#include "groth16/device_layout.hpp"
#include "groth16/unpack_kernels.hpp"
#include "groth16/witness.hpp"

namespace g16 {

class CudaUnpacker {
 public:
  explicit CudaUnpacker(size_t wires)
      : capacity_(staged_values(wires)),
        bits_(WireSet::words_for(wires)),
        values_(capacity_),
        positions_(capacity_) {}

  // Writes the first `count` auxiliaries. A set bit becomes `one`. The runs are free on return.
  void upload(const std::vector<g16_wire_run>& runs, size_t count, const Scalar& one, Scalar* aux,
              cudaStream_t stream) {
    std::vector<Placed> sparse;
    std::vector<gpu::Transfer> dense;
    size_t first_wire = 0, values = 0;
    for (const g16_wire_run& run : runs) {
      if (run.bits == nullptr) {
        dense.push_back({aux + first_wire, run.values, run.count * sizeof(Scalar)});
      } else {
        sparse.push_back({run, first_wire, values});
        values += run.value_count;
      }
      first_wire += run.count;
    }
    if (!sparse.empty()) {
      join(sparse, count, values);
      upload_joined(sparse, count, one, aux, stream);
    }
    gpu::upload(dense, stream);
  }

 private:
  struct Placed {
    g16_wire_run run;
    size_t first_wire, first_value;
  };

  void join(const std::vector<Placed>& runs, size_t wires, size_t values) {
    constexpr size_t kWorthAThread = 1 << 21;  // Wires.
    joined_bits_.assign(WireSet::words_for(wires), 0);
    joined_positions_.resize(values);
    const size_t grain = gpu::divide_up(runs.size(), wires / kWorthAThread + 1);
    parallel_ranges(runs.size(), grain, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) {
        const auto& [run, first_wire, first_value] = runs[i];
        copy_bits(run.bits, run.count, first_wire, joined_bits_);
        for (size_t j = 0; j < run.value_count; ++j)
          joined_positions_[first_value + j] = first_wire + run.positions[j];
      }
    });
  }

  void upload_joined(const std::vector<Placed>& runs, size_t wires, const Scalar& one, Scalar* aux,
                     cudaStream_t stream) const {
    std::vector<gpu::Transfer> transfers{
        {bits_.data(), joined_bits_.data(), joined_bits_.size() * sizeof(uint64_t)}};
    size_t begin = 0;
    do {
      const size_t end = std::min(joined_positions_.size(), begin + capacity_);
      transfers.push_back(
          {positions_.data(), joined_positions_.data() + begin, (end - begin) * sizeof(uint32_t)});
      for (const auto& [run, first_wire, first_value] : runs) {
        const size_t from = std::max(begin, first_value),
                     to = std::min(end, first_value + run.value_count);
        if (from >= to) continue;
        transfers.push_back({values_.data() + (from - begin), run.values + (from - first_value),
                             (to - from) * sizeof(Scalar)});
      }
      gpu::upload(std::exchange(transfers, {}), stream);
      if (begin == 0) expand_bits(bits_.data(), wires, one, aux, stream);
      scatter_values(values_.data(), positions_.data(), end - begin, aux, stream);
      begin = end;
    } while (begin < joined_positions_.size());
  }

  size_t capacity_;
  gpu::DeviceArray<uint64_t> bits_;
  gpu::DeviceArray<Scalar> values_;
  gpu::DeviceArray<uint32_t> positions_;
  std::vector<uint64_t> joined_bits_;  // Kept, since fresh pages take longer than filling them.
  std::vector<uint32_t> joined_positions_;
};

}  // namespace g16
