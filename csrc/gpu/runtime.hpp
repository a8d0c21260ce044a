// Owners for the CUDA runtime's objects. Failures are thrown as Error.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "support/error.hpp"
#include "support/timings.hpp"

namespace g16::gpu {

// False for a failure, which is also cleared so that no later launch reports it.
bool succeeded(cudaError_t status);
void check(cudaError_t status);

// Of the current device.
int attribute(cudaDeviceAttr which);

// What may still be allocated on the current device.
size_t free_memory();

// `budget` if it is set and free, and else most of what is free.
size_t usable_memory(size_t budget);

inline size_t divide_up(size_t count, size_t size) { return (count + size - 1) / size; }

// Makes a device current, and gives the caller's back.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int previous_ = -1;
};

std::shared_ptr<void> allocate_device(size_t bytes);
void* allocate_pinned(size_t bytes);

// Pins fresh pages of an anonymous mapping, until the last copy of the result is dropped.
std::shared_ptr<void> pin(std::shared_ptr<void> mapping, size_t bytes);

void count_upload(size_t bytes);

// Uninitialised. Copies share the memory.
template <class T>
class DeviceArray {
 public:
  DeviceArray() = default;
  explicit DeviceArray(size_t count) : memory_(allocate_device(count * sizeof(T))) {}

  T* data() const { return static_cast<T*>(memory_.get()); }

 private:
  std::shared_ptr<void> memory_;
};

// Host memory that kernels can also write.
template <class T>
class PinnedArray {
 public:
  explicit PinnedArray(size_t count) : memory_(allocate_pinned(count * sizeof(T)), cudaFreeHost) {}

  T* data() const { return static_cast<T*>(memory_.get()); }

 private:
  std::unique_ptr<void, cudaError_t (*)(void*)> memory_;
};

class Event {
 public:
  // wait() sleeps, which frees a core and wakes a little later than spinning does.
  static constexpr unsigned kSleeping = cudaEventDisableTiming | cudaEventBlockingSync;

  explicit Event(unsigned flags = cudaEventDisableTiming);

  operator cudaEvent_t() const { return event_.get(); }
  void record(cudaStream_t stream) const { check(cudaEventRecord(*this, stream)); }

  // Both pass at once if the event was never recorded.
  void hold(cudaStream_t stream) const { check(cudaStreamWaitEvent(stream, *this, 0)); }
  void wait() const { check(cudaEventSynchronize(*this)); }

 private:
  std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> event_{nullptr, cudaEventDestroy};
};

// Independent of the default stream. Copies are the same stream, and the last waits for its work.
class Stream {
 public:
  enum Priority { kNormal = 0, kHigh = -1, kUrgent = -2 };

  explicit Stream(Priority priority = kNormal);

  operator cudaStream_t() const { return stream_.get(); }
  void wait() const { check(cudaStreamSynchronize(*this)); }

  // Later work here waits for all that is queued on `other` now.
  void follow(cudaStream_t other) const;

 private:
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<Event> followed_ = std::make_shared<Event>();
};

// Times phases on the device, and marks them for profilers as NVTX ranges.
class PhaseTimer {
 public:
  template <class Enqueue>
  void measure(const char* name, cudaStream_t stream, const Enqueue& enqueue) {
    const Range range(name);
    if (used_ == spans_.size()) spans_.emplace_back();
    Span& span = spans_[used_++];
    span.name = name;
    span.begin.record(stream);
    enqueue();
    span.end.record(stream);
  }

  // Waits for every phase, and starts afresh.
  Timings collect();
  void clear() { used_ = 0; }

 private:
  struct Range {
    explicit Range(const char* name);
    ~Range();
  };

  struct Span {
    const char* name = nullptr;
    Event begin{cudaEventDefault}, end{cudaEventDefault};
  };

  std::vector<Span> spans_;
  size_t used_ = 0;
};

}  // namespace g16::gpu
