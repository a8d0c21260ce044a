#include <cstring>

#include "gpu/launch.cuh"
#include "groth16/unpack_kernels.hpp"

namespace g16 {
namespace {

// Both take a thread for each half of a scalar, so that a warp's accesses are contiguous.

__global__ void expand(const uint64_t* bits, size_t count, uint4 low, uint4 high, uint4* halves) {
  const size_t half = gpu::thread_index(), i = half / 2;
  if (i < count) halves[half] = !(bits[i / 64] >> i % 64 & 1) ? uint4{} : half % 2 ? high : low;
}

__global__ void scatter(const uint4* values, const uint32_t* positions, size_t count,
                        uint4* halves) {
  const size_t half = gpu::thread_index(), i = half / 2;
  if (i < count) halves[size_t{positions[i]} * 2 + half % 2] = values[half];
}

}  // namespace

void expand_bits(const uint64_t* bits, size_t count, const Scalar& one, Scalar* wires,
                 cudaStream_t stream) {
  uint4 halves[2];
  std::memcpy(halves, &one, sizeof one);
  gpu::launch(expand, gpu::Grid::covering(2 * count), stream, bits, count, halves[0], halves[1],
              reinterpret_cast<uint4*>(wires));
}

void scatter_values(const Scalar* values, const uint32_t* positions, size_t count, Scalar* wires,
                    cudaStream_t stream) {
  gpu::launch(scatter, gpu::Grid::covering(2 * count), stream,
              reinterpret_cast<const uint4*>(values), positions, count,
              reinterpret_cast<uint4*>(wires));
}

}  // namespace g16
