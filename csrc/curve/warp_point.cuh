// The group law in kernels. F is the coordinate as stored; a point is held by Lanes<F>::kCount
// threads. Loads and stores may diverge, but all 32 threads of a warp must reach the arithmetic
// together: special cases are chosen by a vote, never by a lone branch.
#pragma once

#include "curve/formulas.hpp"
#include "field/lanes.cuh"
#include "gpu/launch.cuh"

namespace g16 {

constexpr unsigned kPointThreads = 128;
static_assert(kPointThreads <= device_limbs::kMatrixThreads);

// The point that this thread works on, counted across the grid.
template <class F>
__device__ __forceinline__ size_t point_index() {
  return gpu::thread_index() / Lanes<F>::kCount;
}

template <class F>
__device__ __forceinline__ Affine<Held<F>> load(const Affine<F>& p) {
  return {Lanes<F>::load(p.x), Lanes<F>::load(p.y)};
}

template <class F>
__device__ __forceinline__ Xyzz<Held<F>> load(const Xyzz<F>& p) {
  return {Lanes<F>::load(p.x), Lanes<F>::load(p.y), Lanes<F>::load(p.zz), Lanes<F>::load(p.zzz)};
}

template <class F>
__device__ __forceinline__ void store(Affine<F>& to, const Affine<Held<F>>& p) {
  Lanes<F>::store(to.x, p.x);
  Lanes<F>::store(to.y, p.y);
}

template <class F>
__device__ __forceinline__ void store(Xyzz<F>& to, const Xyzz<Held<F>>& p) {
  Lanes<F>::store(to.x, p.x);
  Lanes<F>::store(to.y, p.y);
  Lanes<F>::store(to.zz, p.zz);
  Lanes<F>::store(to.zzz, p.zzz);
}

// For divergent code, where a pair cannot ask each other. `held` is this thread's load of `stored`.
template <class F>
__device__ __forceinline__ bool is_stored_zero(const F& stored, const Held<F>& held) {
  return Lanes<F>::part(held).is_zero() && stored.is_zero();
}

// A call, not inline: it is rare, or alone in its loop.
template <class H>
__device__ __noinline__ Xyzz<H> warp_doubled(Xyzz<H> p) {
  return formulas::doubled(p);
}

}  // namespace g16
