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

  // Writes all `count` auxiliaries. A set bit becomes `one`. The runs are free on return.
  void upload(const std::vector<g16_wire_run>& runs, size_t count, const Scalar& one, Scalar* aux,
              cudaStream_t stream) const {
    std::vector<uint64_t> bits;
    std::vector<gpu::Transfer> dense;
    size_t first = 0;
    for (const g16_wire_run& run : runs) {
      if (run.bits == nullptr) {
        dense.push_back({aux + first, run.values, run.count * sizeof(Scalar)});
      } else {
        bits.resize(WireSet::words_for(count));
        copy_bits(run.bits, run.count, first, bits);
      }
      first += run.count;
    }
    if (!bits.empty()) {
      gpu::upload(bits_.data(), bits.data(), bits.size() * sizeof bits[0], stream);
      upload_sparse(runs, count, one, aux, stream);
    }
    gpu::upload(dense, stream);
  }

 private:
  void upload_sparse(const std::vector<g16_wire_run>& runs, size_t count, const Scalar& one,
                     Scalar* aux, cudaStream_t stream) const {
    std::vector<uint32_t> positions;
    std::vector<gpu::Transfer> transfers;
    bool expanded = false;
    const auto flush = [&] {
      transfers.push_back(
          {positions_.data(), positions.data(), positions.size() * sizeof(uint32_t)});
      gpu::upload(transfers, stream);
      if (!std::exchange(expanded, true)) expand_bits(bits_.data(), count, one, aux, stream);
      scatter_values(values_.data(), positions_.data(), positions.size(), aux, stream);
      positions.clear();
      transfers.clear();
    };
    size_t first = 0;
    for (const g16_wire_run& run : runs) {
      for (size_t done = 0; run.bits != nullptr && done < run.value_count;) {
        if (positions.size() == capacity_) flush();
        const size_t taken = std::min(run.value_count - done, capacity_ - positions.size());
        transfers.push_back(
            {values_.data() + positions.size(), run.values + done, taken * sizeof(Scalar)});
        for (const size_t end = done + taken; done < end; ++done)
          positions.push_back(first + run.positions[done]);
      }
      first += run.count;
    }
    flush();
  }

  size_t capacity_;
  gpu::DeviceArray<uint64_t> bits_;
  gpu::DeviceArray<Scalar> values_;
  gpu::DeviceArray<uint32_t> positions_;
};

}  // namespace g16
