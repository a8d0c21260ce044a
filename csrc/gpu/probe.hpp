// Kernels that try a GPU: whether it runs this build's code, and what follows a fault.
#pragma once

#include <cuda_runtime_api.h>

#include <vector>

namespace g16::gpu {

std::vector<int> compiled_archs();

// Fails if the build has no code for the current device.
cudaError_t probe_kernel_image();

// Runs a kernel that writes through a null pointer, and returns the error.
cudaError_t provoke_fault();

}  // namespace g16::gpu
