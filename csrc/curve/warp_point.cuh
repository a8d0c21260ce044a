// The group law in kernels. F is the coordinate as stored; a point is held by Lanes<F>::kCount
// threads. Loads and stores may diverge, but all 32 threads of a warp must reach the arithmetic
// together: special cases are chosen by a vote, never by a lone branch.
#pragma once

#include "curve/formulas.hpp"
#include "field/lanes.cuh"
#include "gpu/launch.cuh"

namespace g16 {

template <class F>
using Held = typename Lanes<F>::Held;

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

// For divergent code, where a pair cannot ask each other. `held` is load(stored). No point of
// either subgroup has y = 0.
template <class F>
__device__ __forceinline__ bool stored_is_infinity(const Affine<F>& stored,
                                                   const Affine<Held<F>>& held) {
  return Lanes<F>::part(held.y).is_zero() && Lanes<F>::stored_is_zero(stored.y);
}

template <class H>
__device__ __forceinline__ Xyzz<H> lifted(const Affine<H>& p) {
  const H z = p.y.is_zero() ? H::zero() : H::one();
  return {p.x, p.y, z, z};
}

// Both are calls, not inline, to keep the code and its compile time small.
template <class H>
__device__ __noinline__ Xyzz<H> warp_doubled(Xyzz<H> p) {
  return formulas::doubled(p);
}

template <class H>
__device__ __noinline__ Xyzz<H> warp_sum(Xyzz<H> a, Xyzz<H> b) {
  const bool no_a = a.zz.is_zero(), no_b = b.zz.is_zero(), is_b = no_a || no_b;
  if (no_b) b = a;
  if (__all_sync(kWholeWarp, is_b)) return b;
  formulas::add(a, b);
  const bool same_x = a.zz.is_zero(), same_y = a.x.is_zero(), equal = same_x && same_y && !is_b;
  if (is_b) a = b;
  if (__any_sync(kWholeWarp, equal)) {
    b = warp_doubled(b);
    if (equal) a = b;
  }
  return a;
}

}  // namespace g16
