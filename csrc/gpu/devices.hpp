// What code outside the CUDA backend may ask of the GPUs. It works in a build without CUDA too.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "groth16.h"
#include "support/json.hpp"

namespace g16 {

constexpr bool kCudaCompiled = GROTH16_CUDA;

struct BackendChoice {
  bool cuda = false;
  std::string reason;
  bool for_speed = false;  // The CPU, although a GPU may be there.

  const char* name() const { return cuda ? "cuda" : "cpu"; }
};

// Throws G16_UNAVAILABLE if CUDA was demanded and cannot run.
BackendChoice choose_backend(const g16_options& options);

// For work that the CPU would do in `cpu_ms`: AUTO takes it if CUDA would take longer to start.
BackendChoice choose_backend(const g16_options& options, double cpu_ms);

// Whether any call has met an error that ends this process's use of CUDA.
bool device_lost();

// Throws what follows when a kernel writes to an illegal address.
[[noreturn]] void provoke_device_fault(uint32_t device);

// Throws unless CUDA was chosen, for data that `what` names and that lies on a GPU.
void require_cuda(const BackendChoice& choice, const char* what);

// What g16_info reports.
JsonObject describe_machine();

// Waits for `stream` first.
void copy_from_device(uint32_t device, void* host, const void* source, size_t bytes, void* stream);

// Pinned where there is a GPU.
void* allocate_host(size_t bytes);
void free_host(void* memory);

// This process's use of the GPUs, since it started or since the peak was last reset.
struct DeviceUsage {
  size_t peak_bytes = 0;
  size_t allocations = 0;  // Device or pinned.
  size_t uploaded_bytes = 0;
};

DeviceUsage device_usage();
void reset_device_peak();

// For benchmarks, one at a time: the milliseconds between the two calls during which some phase of
// a finished proof had kernels on the device.
void start_busy_clock(uint32_t device);
double stop_busy_clock();

}  // namespace g16
