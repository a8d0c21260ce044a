// Kernel launches that report their failure.
#pragma once

#include <cuda_runtime.h>

#include "gpu/runtime.hpp"

namespace g16::gpu {

struct Grid {
  size_t blocks;
  unsigned threads;
  size_t shared_bytes = 0;

  static Grid covering(size_t count, unsigned threads = 256) {
    return {divide_up(count, threads), threads};
  }
};

// By default a block has 48 KiB of shared memory, of which ours take up to half statically. The
// limit is set once and for all, since other threads launch the kernel too.
template <class Kernel>
void allow_shared_memory(Kernel kernel, size_t dynamic_bytes) {
  if (dynamic_bytes <= 24 << 10) return;
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));
  const int limit = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - attributes.sharedSizeBytes;
  if (attributes.maxDynamicSharedSizeBytes != limit)
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit));
}

// An empty grid does nothing.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Grid grid, cudaStream_t stream, Arguments... arguments) {
  if (grid.blocks == 0) return;
  allow_shared_memory(kernel, grid.shared_bytes);
  cudaLaunchConfig_t config{};
  config.gridDim.x = unsigned(grid.blocks);
  config.blockDim.x = grid.threads;
  config.gridDim.y = config.gridDim.z = config.blockDim.y = config.blockDim.z = 1;
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// The blocks of this kernel that the whole device runs at once.
template <class Kernel>
size_t resident_blocks(Kernel kernel, unsigned threads, size_t shared_bytes = 0) {
  allow_shared_memory(kernel, shared_bytes);
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes));
  return size_t(blocks) * attribute(cudaDevAttrMultiProcessorCount);
}

__device__ __forceinline__ void* dynamic_shared_memory() {
  extern __shared__ uint4 dynamic_shared[];
  return dynamic_shared;
}

__device__ __forceinline__ size_t thread_index() {
  return size_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

}  // namespace g16::gpu
