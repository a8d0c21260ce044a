// Copies to the device at full speed, wherever the bytes are.
#pragma once

#include "gpu/runtime.hpp"

namespace g16::gpu {

// Whether upload() returns at once for this source: pinned memory, or a GPU's.
bool uploads_in_background(const void* source);

// Queues the copy on `stream`. From pinned or device memory, the source must last until the stream
// gets there. Ordinary memory is free on return: threads move it through a small pinned pool, made
// once per device, which is several times as fast as the driver's own way.
void upload(void* destination, const void* source, size_t bytes, cudaStream_t stream);

struct Transfer {
  void* destination;
  const void* source;
  size_t bytes;
};

// Many copies from the host, through the pool together. The sources are free on return.
void upload(const std::vector<Transfer>& transfers, cudaStream_t stream);

// Waits for the stream and the copy.
void download(void* destination, const void* source, size_t bytes, cudaStream_t stream);

template <class T>
DeviceArray<T> device_copy(const T* values, size_t count, const Stream& stream) {
  DeviceArray<T> copy(count);
  upload(copy.data(), values, count * sizeof(T), stream);
  stream.wait();
  return copy;
}

}  // namespace g16::gpu
