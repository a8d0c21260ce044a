// The kernels of one group. Calls queue work on their stream and return; pointers are the device's.
#pragma once

#include "curve/encoding.hpp"
#include "msm/sort.hpp"

namespace g16 {

// A FixedBase's table.
template <class G>
struct GeneratorTable {
  const AffineOf<G>* points;
  int width, windows;
};

template <class G>
struct TableKernels {
  using Point = AffineOf<G>;
  using Sum = XyzzOf<G>;

  // In place. Lowers *first_bad to the index, counted from `first_index`, of any point that is out
  // of range or off the curve.
  static void decode(Point* points, size_t count, Encoding encoding, uint32_t first_index,
                     uint32_t* first_bad, cudaStream_t stream);

  // Does the same for a decoded point outside the prime-order subgroup.
  static void check_subgroup(const Point* points, size_t count, uint32_t first_index,
                             uint32_t* first_bad, cudaStream_t stream);

  // Both need `count` points of scratch.
  static void multiply_generator(const GeneratorTable<G>& table, const Scalar* logarithms,
                                 size_t count, Sum* scratch, Point* result, cudaStream_t stream);
  static void times_power_of_two(const Point* points, size_t count, int exponent, Sum* scratch,
                                 Point* result, cudaStream_t stream);
};

template <class G>
struct GroupKernels {
  using Point = AffineOf<G>;
  using Sum = XyzzOf<G>;

  // Writes round.width points per set. The set's sum is the last of them, plus 2^j times each
  // earlier one j.
  static void sum_buckets(const SortedDigits& digits, const Round& round, const Point* table,
                          void* scratch, Sum* partial_sums, gpu::PhaseTimer& timer,
                          const char* phase, cudaStream_t stream);
};

}  // namespace g16
