// The quotient of backend.hpp on the device, in three arrays.
//
// The rows' values arrive in two of them, which are free again before the sum over H starts. The
// next proof's values can thus arrive during this one's longest step, with no second set.
#pragma once

#include "groth16/backend.hpp"
#include "groth16/quotient_kernels.hpp"
#include "ntt/cuda_ntt.hpp"

namespace g16 {

class DeviceMatrices {
 public:
  DeviceMatrices(const Matrices& matrices, const gpu::Stream& stream)
      : row_starts_(copy(matrices.row_starts, stream)),
        terms_(copy(matrices.terms, stream)),
        coefficients_(copy(matrices.coefficients, stream)),
        products_with_one_(copy(matrices.products_with_one, stream)),
        view_(matrices.view()) {
    view_.row_starts = row_starts_.data();
    view_.terms = terms_.data();
    view_.coefficients = coefficients_.data();
    if (view_.products_with_one != nullptr) view_.products_with_one = products_with_one_.data();
  }

  const MatricesView& view() const { return view_; }

 private:
  template <class T>
  static gpu::DeviceArray<T> copy(const HostArray<T>& array, const gpu::Stream& stream) {
    return gpu::device_copy(array.data(), array.size(), stream);
  }

  gpu::DeviceArray<uint32_t> row_starts_;
  gpu::DeviceArray<MatrixTerm> terms_;
  gpu::DeviceArray<Scalar> coefficients_, products_with_one_;
  MatricesView view_;
};

// What every proof with a key shares.
template <class C>
struct QuotientTables {
  using Fr = typename C::Fr;

  QuotientTables(const KeyData& key, const gpu::Stream& stream)
      : on_coset(key.format.quotient_on_coset),
        domain(domain_of<C>(key.format, key.log_domain)),
        factor(coefficient_factor(domain)),
        ntt(domain, stream),
        onto_coset(domain.onto_coset(), stream),
        off_coset(domain.off_coset(), stream) {}

  static size_t device_bytes(int log_domain) {
    return (size_t{6} << (log_domain + 1) / 2) * sizeof(Fr) + CudaNtt<Fr>::device_bytes(log_domain);
  }

  bool on_coset;
  Domain<Fr> domain;
  Fr factor;
  CudaNtt<Fr> ntt;
  DevicePowers<Fr> onto_coset, off_coset;
};

// Fill a and b on the `uploads` stream, and then take both steps. The first needs only a.
template <class C>
class CudaQuotient {
  using Fr = typename C::Fr;
  using Kernels = QuotientKernels<Fr>;

 public:
  // `result` holds a domain's worth, and may be the wires' own array.
  CudaQuotient(const QuotientTables<C>& tables, gpu::DeviceArray<Fr> result, gpu::Stream uploads,
               gpu::Stream stream)
      : tables_(tables),
        size_(tables.domain.size()),
        uploads_(std::move(uploads)),
        stream_(std::move(stream)),
        a_(size_),
        b_(size_),
        result_(std::move(result)) {}

  const Scalar* result() const { return reinterpret_cast<const Scalar*>(result_.data()); }
  const gpu::Stream& stream() const { return stream_; }

  void multiply_rows(const DeviceMatrices& matrices, const Fr* wires, uint32_t* first_broken,
                     gpu::PhaseTimer& timer, const char* phase) {
    rows_free_.hold(uploads_);
    rows_ = size_;
    timer.measure(phase, uploads_, [&] {
      Kernels::multiply_matrices(matrices.view(), size_, wires, a_.data(), b_.data(), first_broken,
                                 uploads_);
    });
    a_ready_.record(uploads_);
  }

  void upload_a(const Witness& witness, gpu::PhaseTimer& timer) {
    rows_free_.hold(uploads_);
    rows_ = witness.rows;
    upload(a_, witness.a, timer);
    a_ready_.record(uploads_);
  }

  void upload_b(const Witness& witness, gpu::PhaseTimer& timer) const {
    upload(b_, witness.b, timer);
  }

  void begin(gpu::PhaseTimer& timer) const {
    a_ready_.hold(stream_);
    timer.measure("ntt", stream_, [&] {
      pad(a_);
      to_coset(a_, result_);
    });
  }

  void finish(gpu::PhaseTimer& timer) const {
    stream_.follow(uploads_);
    timer.measure("ntt", stream_, [&] {
      pad(b_);
      tables_.ntt.interpolate(a_.data(), a_.data(), stream_, b_.data());  // Now c.
      to_coset(b_, b_);
      if (tables_.on_coset) {
        tables_.ntt.evaluate(a_.data(), &tables_.onto_coset.view(), stream_);
        return Kernels::finish_on_coset(result_.data(), b_.data(), a_.data(), size_, stream_);
      }
      tables_.ntt.interpolate(b_.data(), b_.data(), stream_, result_.data());
      Kernels::finish_coefficients(b_.data(), a_.data(), tables_.off_coset.view(), tables_.factor,
                                   tables_.domain.log_size, result_.data(), stream_);
    });
    rows_free_.record(stream_);
  }

 private:
  void upload(const gpu::DeviceArray<Fr>& to, const uint8_t* rows, gpu::PhaseTimer& timer) const {
    timer.measure("upload", uploads_,
                  [&] { gpu::upload(to.data(), rows, rows_ * sizeof(Fr), uploads_); });
  }

  void pad(const gpu::DeviceArray<Fr>& values) const {
    if (rows_ == size_) return;
    gpu::check(cudaMemsetAsync(values.data() + rows_, 0, (size_ - rows_) * sizeof(Fr), stream_));
  }

  void to_coset(const gpu::DeviceArray<Fr>& from, const gpu::DeviceArray<Fr>& to) const {
    tables_.ntt.interpolate(from.data(), to.data(), stream_);
    tables_.ntt.evaluate(to.data(), &tables_.onto_coset.view(), stream_);
  }

  const QuotientTables<C>& tables_;
  size_t size_, rows_ = 0;
  gpu::Stream uploads_, stream_;
  gpu::DeviceArray<Fr> a_, b_, result_;
  gpu::Event a_ready_, rows_free_;
};

}  // namespace g16
