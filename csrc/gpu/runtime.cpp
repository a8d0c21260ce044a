#include "gpu/runtime.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <optional>

#include "gpu/devices.hpp"
#include "support/parallel.hpp"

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

// While the busy clock runs: when it began, and the phases since, in milliseconds from then.
std::optional<gpu::Event> busy_origin;
std::vector<std::pair<float, float>> busy_spans;

std::atomic<bool> lost{false};

// The errors after which, as CUDA's manual has it, "the process must be terminated and relaunched".
bool is_sticky(cudaError_t status) {
  switch (status) {
    case cudaErrorIllegalAddress:
    case cudaErrorLaunchTimeout:
    case cudaErrorAssert:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorExternalDevice:
    case cudaErrorMpsClientTerminated:
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
#if CUDART_VERSION >= 12080
    case cudaErrorContained:
    case cudaErrorTensorMemoryLeak:
#endif
      return true;
    default:
      return false;
  }
}

float elapsed_ms(cudaEvent_t from, cudaEvent_t to) {
  float ms = 0;
  gpu::check(cudaEventElapsedTime(&ms, from, to));
  return ms;
}

}  // namespace

bool device_lost() { return lost; }

DeviceUsage device_usage() {
  const std::lock_guard lock(usage_mutex);
  return usage;
}

void reset_device_peak() {
  const std::lock_guard lock(usage_mutex);
  usage.peak_bytes = live_bytes;
}

void start_busy_clock(uint32_t device) {
  const gpu::DeviceScope scope(device);
  const std::lock_guard lock(usage_mutex);
  busy_spans.clear();
  busy_origin.emplace(cudaEventDefault).record(nullptr);
  busy_origin->wait();
}

double stop_busy_clock() {
  const std::lock_guard lock(usage_mutex);
  busy_origin.reset();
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
  const cudaError_t status = cudaPointerGetAttributes(&where, source);
  if (is_sticky(status)) gpu::check(status);
  if (!gpu::succeeded(status) || where.type == cudaMemoryTypeUnregistered) {
    throw bad_input("", "an array marked as on the GPU is not", "clear `on_device`");
  }
  const auto producer = static_cast<cudaStream_t>(stream);
  gpu::check(cudaMemcpyAsync(host, source, bytes, cudaMemcpyDefault, producer));
  gpu::check(cudaStreamSynchronize(producer));
}

namespace gpu {

bool succeeded(cudaError_t status) {
  if (status == cudaSuccess) return true;
  if (is_sticky(status)) lost = true;
  cudaGetLastError();
  return false;
}

void check(cudaError_t status) {
  if (succeeded(status)) return;
  if (status == cudaErrorMemoryAllocation) {
    throw Error(
        G16_OUT_OF_MEMORY, "the GPU", "an allocation failed",
        "stop other programs on it, set a smaller device memory budget, or use `--backend cpu`");
  }
  throw Error(G16_FAULT, "the GPU",
              text(cudaGetErrorName(status), ": ", cudaGetErrorString(status),
                   lost ? "; this process cannot use it again" : ""),
              "start the process again; if it recurs, check `nvidia-smi` or use `--backend cpu`");
}

int attribute(cudaDeviceAttr which) {
  int device = 0, value = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

size_t free_memory() {
  size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total));
  constexpr size_t kForTheDriver = 256 << 20;  // Kernels' code and stacks come later.
  return free - std::min(free, kForTheDriver);
}

size_t usable_memory(size_t budget) {
  const size_t available = free_memory();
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

static void count_pinning(cudaError_t status) {
  if (!succeeded(status) && status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  check(status);
  const std::lock_guard lock(usage_mutex);
  ++usage.allocations;
}

void* allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  count_pinning(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable));
  return memory;
}

// Most of cudaHostAlloc's time goes on faulting small pages, on one thread.
std::shared_ptr<void> pin(std::shared_ptr<void> mapping, size_t bytes) {
  constexpr size_t kPage = 4096, kWorthAThread = 32 << 20;
  auto* const memory = static_cast<uint8_t*>(mapping.get());
  madvise(memory, bytes, MADV_HUGEPAGE);
  madvise(memory, bytes, MADV_DONTFORK);  // A fork would copy every pinned page.
  parallel_ranges(bytes, kWorthAThread, [&](size_t begin, size_t end) {
    for (size_t at = begin; at < end; at += kPage) memory[at] = 0;
  });
  count_pinning(cudaHostRegister(memory, bytes, cudaHostRegisterPortable));
  return {memory, [mapping](void* pinned) { succeeded(cudaHostUnregister(pinned)); }};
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
  cudaStream_t stream;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority));
  stream_.reset(stream, [](cudaStream_t finished) {
    succeeded(cudaStreamSynchronize(finished));
    succeeded(cudaStreamDestroy(finished));
  });
}

void Stream::follow(cudaStream_t other) const {
  if (other == *this) return;
  followed_->record(other);
  followed_->hold(*this);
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
