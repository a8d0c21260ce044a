// Adds the spills of accumulate.cuh to their buckets.
//
// A bucket's spills are in the slices that follow the one where it starts. Within a block they form
// a binary tree, whose root is the bucket or else the block's first spill. The next launch takes
// those first spills alone. Whatever the scalars, each spill is added once, in a logarithmic depth.
#pragma once

#include "curve/quad_point.cuh"
#include "msm/accumulate.cuh"

namespace g16 {

// Launch: a thread for every `stride`-th slice.
template <class F>
__global__ void __launch_bounds__(kPointThreads, kAdditionBlocks<F>)
    merge_spills(const __grid_constant__ Slices<F> slices, uint32_t stride) {
  struct Addition {
    Xyzz<F>*sum, *term;
  };
  __shared__ Addition additions[kPointThreads];
  __shared__ uint32_t listed;
  if (threadIdx.x == 0) listed = 0;

  // A spill goes to the one that is its distance's lowest bit nearer the root.
  const uint32_t own = gpu::thread_index(), first = blockIdx.x * kPointThreads;
  const uint32_t bucket = own * stride < slices.count ? slices.spill_buckets[own * stride] : kNone;
  uint32_t step = 0;
  Addition addition{};
  if (bucket != kNone) {
    const uint32_t owner = slices.start_of(bucket) / slices.length() / stride;
    const uint32_t distance = own - max(owner, first);
    step = distance & -distance;
    addition = {
        own - step == owner ? &slices.buckets[bucket] : &slices.spills[(own - step) * stride],
        &slices.spills[own * stride]};
  }

  G16_NO_UNROLL
  for (uint32_t level = 1, done = 0; __syncthreads_or(step >= level); level *= 2) {
    if (step == level) additions[atomicAdd(&listed, 1u)] = addition;
    __syncthreads();
    const uint32_t end = listed;
    G16_NO_UNROLL
    for (; done < end; done = min(end, done + Quad<F>::kInBlock)) {
      const uint32_t i = done + Quad<F>::index();
      const Addition next = i < end ? additions[i] : Addition{};
      Quad<F>::add(next.sum, next.sum, next.term);
    }
  }
}

template <class F>
void launch_spill_merging(const Slices<F>& slices, cudaStream_t stream) {
  for (uint32_t stride = 1; stride < slices.count; stride *= kPointThreads) {
    gpu::launch(merge_spills<F>,
                gpu::Grid::covering(gpu::divide_up(slices.count, stride), kPointThreads), stream,
                slices, stride);
  }
}

}  // namespace g16
