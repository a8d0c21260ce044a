#include "gpu/probe.hpp"

namespace g16::gpu {
namespace {

__global__ void do_nothing() {}

__global__ void write_to(int* address) { *address = 1; }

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

cudaError_t provoke_fault() {
  write_to<<<1, 1>>>(nullptr);
  return cudaDeviceSynchronize();
}

}  // namespace g16::gpu
