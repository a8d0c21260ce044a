// Copies from global to shared memory that run beside the thread. Before compute capability 8.0
// the thread makes them itself.
#pragma once

#include <cstdint>

namespace g16::gpu {

// Unless `present`, writes zeros and reads nothing.
__device__ __forceinline__ void copy_async(uint4* shared, const uint4* global,
                                           bool present = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                   uint32_t(__cvta_generic_to_shared(shared))),
               "l"(__cvta_generic_to_global(global)), "r"(present ? 16 : 0)
               : "memory");
#else
  *shared = present ? *global : uint4{};
#endif
}

// This thread's own. Others see them only after a barrier.
__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

}  // namespace g16::gpu
