// The quotient of backend.hpp on the device, in three arrays.
//
// The rows' values arrive in two of them, which are free again before the sum over H starts. The
// next proof's values can thus upload during this one's longest step, with no second set.
#pragma once

#include "groth16/backend.hpp"
#include "groth16/matrices.hpp"
#include "groth16/quotient_kernels.hpp"
#include "ntt/cuda_ntt.hpp"

namespace g16 {

template <class C>
class CudaQuotient {
  using Fr = typename C::Fr;
  using Kernels = QuotientKernels<Fr>;

 public:
  // `result` holds a domain's worth, and may be the wires' own array.
  CudaQuotient(const KeyData& key, gpu::DeviceArray<Fr> result, const gpu::Stream& stream)
      : format_(key.format),
        domain_(domain_of<C>(key.format, key.log_domain)),
        factor_(bellman_quotient_factor(domain_)),
        stream_(stream),
        ntt_(domain_, stream),
        onto_coset_(domain_.onto_coset(), stream),
        off_coset_(domain_.off_coset(), stream),
        a_(domain_.size()),
        b_(domain_.size()),
        result_(std::move(result)) {
    if (format_ != KeyFormat::kZkey) return;
    const Matrices matrices(key);
    entries_ =
        gpu::device_copy(matrices.entry_bytes(), key.entry_count * sizeof(MatrixEntry), stream);
    row_starts_ =
        gpu::device_copy(matrices.row_starts().data(), matrices.row_starts().size(), stream);
  }

  // All but `result`.
  static size_t device_bytes(const KeyData& key) {
    const size_t power_tables = 6 << (key.log_domain + 1) / 2;
    const size_t matrices =
        key.entry_count * sizeof(MatrixEntry) + (key.domain() + 1) * sizeof(uint32_t);
    return (key.domain() * 2 + power_tables) * sizeof(Fr) +
           CudaNtt<Fr>::device_bytes(key.log_domain) +
           (key.format == KeyFormat::kZkey ? matrices : 0);
  }

  const Scalar* result() const { return reinterpret_cast<const Scalar*>(result_.data()); }

  // For a zkey. `wires_read` is recorded once the wires may be overwritten.
  void enqueue_from_wires(const Fr* wires, const gpu::Event& wires_read,
                          gpu::PhaseTimer& timer) const {
    const size_t size = domain_.size();
    timer.measure("rows", stream_, [&] {
      Kernels::multiply_matrices(reinterpret_cast<const MatrixEntry*>(entries_.data()),
                                 row_starts_.data(), size, wires, a_.data(), b_.data(), stream_);
    });
    wires_read.record(stream_);
    timer.measure("ntt", stream_, [&] {
      to_coset(a_, result_);
      Kernels::multiply(a_.data(), b_.data(), size, stream_);  // Now c.
      to_coset(b_, b_);
      to_coset(a_, a_);
      Kernels::finish_zkey(result_.data(), b_.data(), a_.data(), size, stream_);
    });
  }

  // For a bellman key: a is transformed while b uploads.
  void enqueue_from_rows(const Witness& witness, const gpu::Stream& uploads,
                         gpu::PhaseTimer& timer) const {
    const size_t size = domain_.size();
    const auto upload = [&](const gpu::DeviceArray<Fr>& to, const uint8_t* rows) {
      timer.measure("upload", uploads,
                    [&] { gpu::upload(to.data(), rows, witness.rows * sizeof(Fr), uploads); });
      stream_.follow(uploads);
      gpu::check(cudaMemsetAsync(to.data() + witness.rows, 0, (size - witness.rows) * sizeof(Fr),
                                 stream_));
    };
    rows_free_.hold(uploads);
    upload(a_, witness.a);
    timer.measure("ntt", stream_, [&] { to_coset(a_, result_); });
    upload(b_, witness.b);
    timer.measure("ntt", stream_, [&] {
      Kernels::multiply(a_.data(), b_.data(), size, stream_);  // Now c.
      to_coset(b_, b_);
      Kernels::multiply(b_.data(), result_.data(), size, stream_);
      ntt_.interpolate(b_.data(), b_.data(), stream_);
      ntt_.interpolate(a_.data(), a_.data(), stream_);
      Kernels::finish_bellman(b_.data(), a_.data(), off_coset_.view(), factor_, domain_.log_size,
                              result_.data(), stream_);
    });
    rows_free_.record(stream_);
  }

 private:
  void to_coset(const gpu::DeviceArray<Fr>& from, const gpu::DeviceArray<Fr>& to) const {
    ntt_.interpolate(from.data(), to.data(), stream_);
    ntt_.evaluate(to.data(), &onto_coset_.view(), stream_);
  }

  KeyFormat format_;
  Domain<Fr> domain_;
  Fr factor_;
  const gpu::Stream& stream_;
  CudaNtt<Fr> ntt_;
  DevicePowers<Fr> onto_coset_, off_coset_;
  gpu::DeviceArray<Fr> a_, b_, result_;
  gpu::DeviceArray<uint8_t> entries_;
  gpu::DeviceArray<uint32_t> row_starts_;
  gpu::Event rows_free_;
};

}  // namespace g16
