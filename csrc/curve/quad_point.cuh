// An addition shared by four threads (or pairs), for sums too narrow to fill the device.
//
// Each holds one coordinate, and the 14 products of add-2008-s take four steps:
//
//   holder of   x          y          zz          zzz
//   first       U1         S1         U2          S2
//   second      PP         RR         ZZ1 * ZZ2   ZZZ1 * ZZZ2
//   third       Q          PPP        ZZ3         PPP
//   fourth      R(Q - X3)  S1 * PPP               ZZZ3
//
// That is under a third of a lone thread's wait, for a quarter more work.
#pragma once

#include "curve/warp_point.cuh"

namespace g16 {

template <class F>
class Quad {
  using H = Held<F>;
  enum Role { kX, kY, kZz, kZzz };

 public:
  static constexpr unsigned kThreads = 4 * Lanes<F>::kCount, kInBlock = kPointThreads / kThreads;

  static __device__ __forceinline__ unsigned index() { return threadIdx.x / kThreads; }

  // *sum = *a + *b, where `sum` may be either. All of a warp calls; idle quads pass nulls.
  static __device__ __forceinline__ void add(Xyzz<F>* sum, const Xyzz<F>* a, const Xyzz<F>* b) {
    if (!__any_sync(kWholeWarp, sum != nullptr)) return;
    const H own = coordinate(a, role()), opposite = coordinate(b, role() ^ 2);
    const bool no_a = of(kZz, own.is_zero()), no_b = of(kX, opposite.is_zero());
    H result = swapped(opposite, 2);
    if (__any_sync(kWholeWarp, !no_a && !no_b)) {
      const H finite_sum = add_finite(own, opposite, result, !no_a && !no_b);
      if (!no_a) result = finite_sum;
    }
    if (no_b) result = own;
    __syncwarp();  // The others have read what this thread overwrites.
    if (sum != nullptr) Lanes<F>::store(reinterpret_cast<F*>(sum)[role()], result);
  }

 private:
  static __device__ __forceinline__ unsigned role() { return threadIdx.x / Lanes<F>::kCount % 4; }

  static __device__ __forceinline__ H coordinate(const Xyzz<F>* point, unsigned which) {
    return point ? Lanes<F>::load(reinterpret_cast<const F*>(point)[which]) : H::zero();
  }

  static __device__ __forceinline__ unsigned thread_of(unsigned holder) {
    return holder * Lanes<F>::kCount + threadIdx.x % Lanes<F>::kCount;
  }
  static __device__ __forceinline__ bool of(unsigned holder, bool value) {
    return __shfl_sync(kWholeWarp, value, thread_of(holder), kThreads);
  }
  static __device__ __forceinline__ H of(unsigned holder, const H& value) {
    return shuffled(value, thread_of(holder), kThreads);
  }
  static __device__ __forceinline__ H swapped(const H& value, unsigned roles) {
    return of(role() ^ roles, value);
  }

  // `opposite` is b's coordinate two places on. The result is garbage unless `wanted`.
  static __device__ __forceinline__ H add_finite(const H& a, const H& opposite, const H& b,
                                                 bool wanted) {
    const bool holds_z = role() >= kZz, is_odd = role() % 2;
    const H first = a * opposite, across = swapped(first, 2);
    const H difference = choose(holds_z, first, across) - choose(holds_z, across, first);  // P, R
    const H other_difference = swapped(difference, 1);
    const H second = choose(holds_z, a, difference) * choose(holds_z, b, difference);
    const H kept = choose(holds_z, second, first);
    const H third = choose(is_odd, other_difference, kept) * of(kX, second);
    const H x = of(kY, second - third) - third - third;
    const H fourth = choose(is_odd, kept, other_difference) * choose(is_odd, third, third - x);
    const H y = of(kX, fourth) - fourth;
    H sum = choose(holds_z, choose(is_odd, fourth, third), choose(is_odd, y, x));

    const bool agree = difference.is_zero();
    const bool equal = of(kX, agree) & of(kY, agree) & wanted;
    if (__any_sync(kWholeWarp, equal)) {
      const Xyzz<H> twice = warp_doubled<H>({of(kX, a), of(kY, a), of(kZz, a), of(kZzz, a)});
      if (equal)
        sum =
            choose(holds_z, choose(is_odd, twice.zzz, twice.zz), choose(is_odd, twice.y, twice.x));
    }
    return sum;
  }
};

}  // namespace g16
