#include "gpu/runtime.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <optional>

#include "gpu/devices.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)  // NVIDIA's wheels keep it in a package of its own.
#include <nvtx3/nvToolsExt.h>
#else
static void nvtxRangePushA(const char*) {}
static void nvtxRangePop() {}
#endif

namespace g16 {
namespace {

std::mutex usage_mutex;
DeviceUsage usage;
size_t live_bytes = 0;

// While device_busy_ms runs: when it began, and the phases since, in milliseconds from then.
std::optional<gpu::Event> busy_origin;
std::vector<std::pair<float, float>> busy_spans;

float elapsed_ms(cudaEvent_t from, cudaEvent_t to) {
  float ms = 0;
  gpu::check(cudaEventElapsedTime(&ms, from, to));
  return ms;
}

}  // namespace

DeviceUsage device_usage() {
  const std::lock_guard lock(usage_mutex);
  return usage;
}

void reset_device_peak() {
  const std::lock_guard lock(usage_mutex);
  usage.peak_bytes = live_bytes;
}

double device_busy_ms(uint32_t device, const std::function<void()>& work) {
  const gpu::DeviceScope scope(device);
  struct Recording {
    Recording() {
      const std::lock_guard lock(usage_mutex);
      busy_spans.clear();
      busy_origin.emplace(cudaEventDefault).record(nullptr);
    }
    ~Recording() {
      const std::lock_guard lock(usage_mutex);
      busy_origin.reset();
    }
  } recording;
  work();
  const std::lock_guard lock(usage_mutex);
  std::sort(busy_spans.begin(), busy_spans.end());
  float busy = 0, reached = 0;
  for (const auto& [begin, end] : busy_spans) {
    busy += std::max(0.0f, end - std::max(begin, reached));
    reached = std::max(reached, end);
  }
  return busy;
}

void copy_from_device(uint32_t device, void* host, const void* source, size_t bytes, void* stream) {
  const gpu::DeviceScope scope(device);
  cudaPointerAttributes where{};
  if (!gpu::succeeded(cudaPointerGetAttributes(&where, source)) ||
      where.type == cudaMemoryTypeUnregistered) {
    throw bad_input("", "an array marked as on the GPU is not", "clear `on_device`");
  }
  const auto producer = static_cast<cudaStream_t>(stream);
  gpu::check(cudaMemcpyAsync(host, source, bytes, cudaMemcpyDefault, producer));
  gpu::check(cudaStreamSynchronize(producer));
}

namespace gpu {

bool succeeded(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
  return status == cudaSuccess;
}

void check(cudaError_t status) {
  if (succeeded(status)) return;
  if (status == cudaErrorMemoryAllocation) {
    throw Error(
        G16_OUT_OF_MEMORY, "the GPU", "an allocation failed",
        "stop other programs on it, set a smaller device memory budget, or use `--backend cpu`");
  }
  throw Error(G16_FAULT, "the GPU",
              text(cudaGetErrorName(status), ": ", cudaGetErrorString(status)),
              "start the process again; if it recurs, check `nvidia-smi` or use `--backend cpu`");
}

int attribute(cudaDeviceAttr which) {
  int device = 0, value = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

size_t usable_memory(size_t budget) {
  size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total));
  constexpr size_t kForTheDriver = 256 << 20;  // Kernels' code and stacks come later.
  const size_t available = free - std::min(free, kForTheDriver);
  return budget != 0 ? std::min(budget, available) : available / 10 * 9;
}

DeviceScope::DeviceScope(int device) {
  int current = 0;
  check(cudaGetDevice(&current));
  check(cudaSetDevice(device));
  if (current != device) previous_ = current;
}

DeviceScope::~DeviceScope() {
  if (previous_ >= 0) succeeded(cudaSetDevice(previous_));
}

std::shared_ptr<void> allocate_device(size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, std::max<size_t>(bytes, 1)));
  {
    const std::lock_guard lock(usage_mutex);
    live_bytes += bytes;
    usage.peak_bytes = std::max(usage.peak_bytes, live_bytes);
    ++usage.allocations;
  }
  return {memory, [bytes](void* allocated) {
            succeeded(cudaFree(allocated));
            const std::lock_guard lock(usage_mutex);
            live_bytes -= bytes;
          }};
}

void* allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaHostAlloc(&memory, bytes, cudaHostAllocPortable);
  if (!succeeded(status) && status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  check(status);
  const std::lock_guard lock(usage_mutex);
  ++usage.allocations;
  return memory;
}

void count_upload(size_t bytes) {
  const std::lock_guard lock(usage_mutex);
  usage.uploaded_bytes += bytes;
}

Event::Event(unsigned flags) {
  cudaEvent_t event;
  check(cudaEventCreateWithFlags(&event, flags));
  event_.reset(event);
}

Stream::Stream(Priority priority) {
  check(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking, priority));
}

Stream::~Stream() {
  succeeded(cudaStreamSynchronize(stream_));
  succeeded(cudaStreamDestroy(stream_));
}

void Stream::follow(cudaStream_t other) const {
  followed_.record(other);
  followed_.hold(stream_);
}

PhaseTimer::Range::Range(const char* name) { nvtxRangePushA(name); }
PhaseTimer::Range::~Range() { nvtxRangePop(); }

Timings PhaseTimer::collect() {
  Timings timings;
  for (size_t i = 0; i < used_; ++i) {
    const Span& span = spans_[i];
    span.end.wait();
    timings.add(span.name, elapsed_ms(span.begin, span.end));
    const std::lock_guard lock(usage_mutex);
    if (busy_origin && std::strcmp(span.name, "upload") != 0) {
      busy_spans.emplace_back(elapsed_ms(*busy_origin, span.begin),
                              elapsed_ms(*busy_origin, span.end));
    }
  }
  clear();
  return timings;
}

}  // namespace gpu
}  // namespace g16
