// Which GPUs this build's kernels can run on.
#pragma once

#include <cuda_runtime_api.h>

#include <vector>

namespace g16::gpu {

std::vector<int> compiled_archs();

// Fails if the build has no code for the current device.
cudaError_t probe_kernel_image();

}  // namespace g16::gpu
