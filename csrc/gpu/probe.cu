#include "gpu/probe.hpp"

namespace g16::gpu {
namespace {

__global__ void do_nothing() {}

}  // namespace

std::vector<int> compiled_archs() {
  std::vector<int> archs{__CUDA_ARCH_LIST__};
  for (int& arch : archs) arch /= 10;
  return archs;
}

cudaError_t probe_kernel_image() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, do_nothing);
}

}  // namespace g16::gpu
