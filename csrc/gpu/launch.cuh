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

// An empty grid does nothing.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Grid grid, cudaStream_t stream, Arguments... arguments) {
  if (grid.blocks == 0) return;
  if (grid.shared_bytes > 32 << 10) {
    // Always the same limit, since other threads launch this kernel too. A KiB is left for its
    // static shared memory.
    const int limit = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - 1024;
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit));
  }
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
size_t resident_blocks(Kernel kernel, unsigned threads) {
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0));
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
