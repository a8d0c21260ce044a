// The transforms of domain.hpp on the device. Every call queues work on its stream and returns.
#pragma once

#include "gpu/upload.hpp"
#include "ntt/domain.hpp"

namespace g16 {

namespace device_limbs {
template <int N>
struct ByteMatrix;
}

using TwiddleMatrix = device_limbs::ByteMatrix<8>;

template <class Fr>
class DevicePowers {
 public:
  DevicePowers(const ReversedPowers<Fr>& powers, const gpu::Stream& stream)
      : entries_(gpu::device_copy(powers.entries().data(), powers.entries().size(), stream)),
        view_(powers.view(entries_.data())) {}

  const PowersView<Fr>& view() const { return view_; }

 private:
  gpu::DeviceArray<Fr> entries_;
  PowersView<Fr> view_;
};

template <class Fr>
class CudaNtt {
 public:
  CudaNtt(const Domain<Fr>& domain, const gpu::Stream& stream);

  // On the current device.
  static size_t device_bytes(int log_size);

  // Of `input`, times `factors` if there are any. Either may be `values`.
  void interpolate(const Fr* input, Fr* values, cudaStream_t stream,
                   const Fr* factors = nullptr) const;

  // Multiplies each coefficient by its factor first, if there are `factors`.
  void evaluate(Fr* values, const PowersView<Fr>* factors, cudaStream_t stream) const;

  // Bit-reverses the order, and multiplies everything by `factor`.
  void reverse_order(Fr* values, const Fr& factor, cudaStream_t stream) const;

 private:
  int log_size_;
  uint32_t matrix_count_;
  gpu::DeviceArray<Fr> twiddles_;
  gpu::DeviceArray<TwiddleMatrix> matrices_;
};

}  // namespace g16
