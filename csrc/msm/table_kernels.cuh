// Kernels that make and check points. Each takes a thread (or pair) per point, and lets those past
// the end work on the last point unseen, so that warps stay whole.
#pragma once

#include <algorithm>

#include "curve/sum_runs.cuh"
#include "msm/group_kernels.hpp"

namespace g16 {

template <class F>
__global__ void decode_points(Affine<F>* points, size_t count, Encoding encoding, F b,
                              uint32_t first_index, uint32_t* first_bad) {
  const size_t i = point_index<F>();
  constexpr unsigned kLanes = Lanes<F>::kCount;
  const unsigned half = (threadIdx.x + (encoding == Encoding::kBellman)) % kLanes;
  typename F::Base x{}, y{};
  if (i < count) {
    const auto* parts = reinterpret_cast<const typename F::Base*>(&points[i]);
    x = parts[half];
    y = parts[kLanes + half];
  }
  const bool x_in_range = decode_coordinate(x, encoding),
             y_in_range = decode_coordinate(y, encoding);
  const Affine<Held<F>> p{{Lanes<typename F::Base>::load(x)}, {Lanes<typename F::Base>::load(y)}};
  const bool on_curve = (p.y.squared() - p.x.squared() * p.x - Lanes<F>::load(b)).is_zero();
  const bool no_x = p.x.is_zero(), no_y = p.y.is_zero();
  __syncwarp();  // A pair may have read each other's halves.
  if (i >= count) return;
  if (!x_in_range || !y_in_range || !(on_curve || (no_x && no_y))) {
    atomicMin(first_bad, uint32_t(first_index + i));
  }
  if (encoding != Encoding::kMontgomery) store(points[i], p);
}

// In the subgroup no step meets equal x, since the scalar is below r. Where one does, zz is zero
// from then on.
template <class G, class F = typename G::Field>
__global__ void __launch_bounds__(kPointThreads)
    test_subgroup(const Affine<F>* points, size_t count,
                  const __grid_constant__ SubgroupTest<G> test, int top_bit, uint32_t first_index,
                  uint32_t* first_bad) {
  using H = Held<F>;
  const size_t i = point_index<F>();
  const Affine<H> p = load(points[i < count ? i : count - 1]);
  Xyzz<H> product = as_xyzz(p);
  G16_NO_UNROLL
  for (int bit = top_bit - 1; bit >= 0; --bit) {
    product = warp_doubled(product);
    if (test.scalar.bits(bit, 1)) formulas::add(product, p);
  }
  const Affine<H> factors = load(test.factors);
  const bool same_x = (Lanes<F>::conjugate(p.x) * factors.x * product.zz - product.x).is_zero();
  const bool same_y = (Lanes<F>::conjugate(p.y) * factors.y * product.zzz - product.y).is_zero();
  const bool degenerate = product.zz.is_zero(), no_x = p.x.is_zero(), no_y = p.y.is_zero();
  if (i < count && !(no_x && no_y) && (degenerate || !same_x || !same_y))
    atomicMin(first_bad, uint32_t(first_index + i));
}

// One run: the table's entry for each window of a logarithm.
template <class G, class F = typename G::Field>
struct WindowWalk {
  using Term = Affine<Held<F>>;

  GeneratorTable<G> table;
  const Scalar* logarithm;
  Xyzz<F>* target;
  int window;

  __device__ bool advance() { return ++window < table.windows; }
  __device__ void next_run() { target = nullptr; }

  __device__ bool load_finite(Term& term) const {
    const uint32_t digit = logarithm->bits(window * table.width, table.width);
    term = load(table.points[(window << table.width) + digit]);
    return digit != 0;
  }
};

template <class G, class F = typename G::Field>
__global__ void __launch_bounds__(kPointThreads)
    sum_windows(GeneratorTable<G> table, const Scalar* logarithms, size_t count, Xyzz<F>* sums) {
  const size_t i = point_index<F>();
  WindowWalk<G> walk{table, logarithms + i, i < count ? sums + i : nullptr, -1};
  sum_runs<F>(walk);
}

template <class F>
__global__ void __launch_bounds__(kPointThreads)
    double_points(const Affine<F>* points, size_t count, int times, Xyzz<F>* result) {
  const size_t i = point_index<F>();
  Xyzz<Held<F>> p =
      as_xyzz(load(points[i < count ? i : count - 1]));  // Infinity doubles to zz = 0.
  for (int done = 0; done < times; ++done) p = warp_doubled(p);
  if (i < count) store(result[i], p);
}

// Each thread takes `each` points, a grid apart, and shares one inversion among them. The running
// products wait in the results' x.
template <class F>
__global__ void __launch_bounds__(kPointThreads)
    make_affine(const Xyzz<F>* points, size_t count, int each, Affine<F>* result) {
  using H = Held<F>;
  const size_t first = point_index<F>(),
               step = size_t{gridDim.x} * kPointThreads / Lanes<F>::kCount;
  const auto denominator = [&](size_t i) {
    const H zzz = i < count ? Lanes<F>::load(points[i].zzz) : H::zero();
    return zzz.is_zero() ? H::one() : zzz;
  };

  H product = H::one();
  G16_NO_UNROLL
  for (int k = 0; k < each; ++k) {
    const size_t i = first + k * step;
    if (i < count) Lanes<F>::store(result[i].x, product);
    product = product * denominator(i);
  }
  H inverse = product.inverse();
  G16_NO_UNROLL
  for (int k = each - 1; k >= 0; --k) {
    const size_t i = first + k * step;
    const H inverse_zzz = inverse * (i < count ? Lanes<F>::load(result[i].x) : H::zero());
    inverse = inverse * denominator(i);
    const Xyzz<H> p = load(points[i < count ? i : count - 1]);
    Affine<H> affine{p.x * (p.zz * inverse_zzz).squared(), p.y * inverse_zzz};
    if (p.zz.is_zero()) affine = {};
    if (i < count) store(result[i], affine);
  }
}

template <class F>
void launch_make_affine(const Xyzz<F>* points, size_t count, Affine<F>* result,
                        cudaStream_t stream) {
  const int each = std::clamp<size_t>(count >> 15, 1, 64);
  gpu::launch(make_affine<F>, grid_for_points<F>(gpu::divide_up(count, each)), stream, points,
              count, each, result);
}

template <class G>
void TableKernels<G>::decode(Point* points, size_t count, Encoding encoding, uint32_t first_index,
                             uint32_t* first_bad, cudaStream_t stream) {
  using F = typename G::Field;
  gpu::launch(decode_points<F>, grid_for_points<F>(count), stream, points, count, encoding, G::b(),
              first_index, first_bad);
}

template <class G>
void TableKernels<G>::check_subgroup(const Point* points, size_t count, uint32_t first_index,
                                     uint32_t* first_bad, cudaStream_t stream) {
  if constexpr (!kWholeCurveIsSubgroup<G>) {
    const SubgroupTest<G>& test = subgroup_test<G>();
    gpu::launch(test_subgroup<G>, grid_for_points<typename G::Field>(count), stream, points, count,
                test, test.scalar.bit_length() - 1, first_index, first_bad);
  }
}

template <class G>
void TableKernels<G>::multiply_generator(const GeneratorTable<G>& table, const Scalar* logarithms,
                                         size_t count, Sum* scratch, Point* result,
                                         cudaStream_t stream) {
  gpu::launch(sum_windows<G>, grid_for_points<typename G::Field>(count), stream, table, logarithms,
              count, scratch);
  launch_make_affine(scratch, count, result, stream);
}

template <class G>
void TableKernels<G>::times_power_of_two(const Point* points, size_t count, int exponent,
                                         Sum* scratch, Point* result, cudaStream_t stream) {
  using F = typename G::Field;
  gpu::launch(double_points<F>, grid_for_points<F>(count), stream, points, count, exponent,
              scratch);
  launch_make_affine(scratch, count, result, stream);
}

}  // namespace g16
