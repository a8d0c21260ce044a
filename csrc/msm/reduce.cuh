// From buckets and spills to a few points per bucket set, in three stages of plain sums.
//
// Spills   A bucket's spills are in consecutive slices. For each stride 1, 4, 16..., every fourth
//          one left takes in the next three; the pass that leaves only one adds the bucket.
// Lines    A set's buckets are laid out as a matrix, so that the weight b + 1 is
//          row * columns + column + 1. Its rows and its columns are summed.
// Bits     For each bit of b, the lines that have it are summed; and last, all columns.
//
// One kernel serves all three, since its addition is most of this project's compile time.
#pragma once

#include "msm/accumulate.cuh"

namespace g16 {

// Terms first[0], first[stride] and so on.
template <class F>
struct TermList {
  const Xyzz<F>* first;
  uint32_t count, stride;
  Xyzz<F>* result;           // Null for no sum.
  uint32_t bit;              // If not 0, only the terms whose number has this bit.
  const uint32_t* offsets;   // For buckets: those of the first, to skip the empty ones.
  const Xyzz<F>* last_term;  // If not null, takes the last one's place.
};

template <class F>
struct Reduction {
  enum Stage { kSpills, kLines, kBits };
  static constexpr uint32_t kRadix = 4;

  Stage stage;
  uint32_t stride;  // Of kSpills.
  Slices<F> slices;
  int row_bits, column_bits;
  Xyzz<F>* lines;  // Each set's rows, then its columns.
  Xyzz<F>* partial_sums;

  G16_HD uint32_t rows() const { return 1u << row_bits; }
  G16_HD uint32_t columns() const { return 1u << column_bits; }
  G16_HD uint32_t width() const { return row_bits + column_bits + 1; }

  G16_HD uint32_t sum_count() const {
    const uint32_t sets = slices.digits.buckets >> (row_bits + column_bits);
    return stage == kSpills ? slices.count
                            : sets * (stage == kLines ? rows() + columns() : width());
  }

  __device__ TermList<F> terms(uint32_t sum) const {
    if (sum >= sum_count()) return {};
    return stage == kSpills ? spill_terms(sum) : stage == kLines ? line_terms(sum) : bit_terms(sum);
  }

  __device__ TermList<F> spill_terms(uint32_t slice) const {
    const uint32_t bucket = slices.spill_buckets[slice];
    if (bucket == kNone) return {};
    const uint32_t first = slices.start_of(bucket) / slices.length() + 1;
    const uint32_t last = (slices.start_of(bucket + 1) - 1) / slices.length();
    const uint32_t count = min(kRadix, (last - slice) / stride + 1);
    const bool is_last_pass = last - first < kRadix * stride;
    if ((slice - first) % (kRadix * stride) != 0 || (count == 1 && !(is_last_pass && stride == 1)))
      return {};
    Xyzz<F>*const own = &slices.spills[slice], *const whole = &slices.buckets[bucket];
    if (is_last_pass) return {own, count + 1, stride, whole, 0, nullptr, whole};
    return {own, count, stride, own, 0, nullptr, nullptr};
  }

  __device__ TermList<F> line_terms(uint32_t sum) const {
    const uint32_t set = sum / (rows() + columns()), line = sum % (rows() + columns());
    const bool is_row = line < rows();
    const uint32_t bucket = set * rows() * columns() + (is_row ? line * columns() : line - rows());
    return {&slices.buckets[bucket],
            is_row ? columns() : rows(),
            is_row ? 1 : columns(),
            &lines[sum],
            0,
            &slices.digits.offsets[bucket],
            nullptr};
  }

  __device__ TermList<F> bit_terms(uint32_t sum) const {
    const Xyzz<F>* const set_rows = &lines[sum / width() * (rows() + columns())];
    const uint32_t bit = 1u << sum % width();
    TermList<F> list{set_rows + rows(), columns(), 1, &partial_sums[sum], 0, nullptr, nullptr};
    if (bit < columns()) {
      list.count /= 2, list.bit = bit;
    } else if (bit < rows() * columns()) {
      list.first = set_rows, list.count = rows() / 2, list.bit = bit / columns();
    }
    return list;
  }
};

// One run: every `step`-th term of a list, from term `next`.
template <class F>
struct ListWalk {
  using Term = Xyzz<Held<F>>;

  TermList<F> list;
  uint32_t next, step;
  Xyzz<F>* target;
  const Xyzz<F>* current;

  __device__ bool advance() {
    while (next < list.count) {
      const uint32_t below = list.bit - 1;  // With no bit, all of them.
      const uint32_t place = (2 * (next & ~below) + list.bit + (next & below)) * list.stride;
      current =
          list.last_term != nullptr && next + 1 == list.count ? list.last_term : list.first + place;
      next += step;
      if (list.offsets == nullptr || list.offsets[place] != list.offsets[place + 1]) return true;
    }
    Lanes<F>::meet();  // The sum may go where one of a pair is still reading.
    return false;
  }

  __device__ void next_run() { target = nullptr; }

  __device__ bool load_finite(Term& term) const {
    term = load(*current);
    return !is_stored_zero(current->zz, term.zz);
  }
};

// Each sum is shared by `team` threads (or pairs), a power of two within a block. The teams of a
// block are interleaved, so whole warps retire as their trees narrow.
template <class F>
__global__ void __launch_bounds__(kPointThreads, sizeof(F) == 32  ? 4
                                                 : sizeof(F) < 96 ? 3
                                                                  : 2)
    reduce(const __grid_constant__ Reduction<F> reduction, uint32_t team) {
  constexpr uint32_t kSlots = kPointThreads / Lanes<F>::kCount;
  __shared__ Xyzz<F> shares[kSlots];
  const uint32_t slot = threadIdx.x / Lanes<F>::kCount, teams = kSlots / team;
  ListWalk<F> walk{reduction.terms(blockIdx.x * teams + slot % teams), slot / teams, team, nullptr,
                   nullptr};
  Xyzz<F>* const result = walk.list.result;

  G16_NO_UNROLL
  for (uint32_t working = kSlots; working >= teams; working /= 2) {
    if (slot < working) walk.target = working == teams ? result : &shares[slot];
    sum_runs<F>(walk);  // It ends with a barrier.
    walk = {{&shares[slot], 2, working / 2, result, 0, nullptr, nullptr}, 0, 1, nullptr, nullptr};
  }
}

template <class F>
void launch_reduction(Reduction<F> reduction, cudaStream_t stream) {
  constexpr uint32_t kSlots = kPointThreads / Lanes<F>::kCount;
  const auto launch = [&](uint32_t team) {
    gpu::launch(reduce<F>, grid_for_points<F>(size_t{reduction.sum_count()} * team), stream,
                reduction, team);
  };
  reduction.stage = reduction.kSpills;
  for (reduction.stride = 1; reduction.stride < reduction.slices.count;
       reduction.stride *= reduction.kRadix)
    launch(1);

  // The smallest teams that about fill the device.
  const size_t wave = gpu::resident_blocks(reduce<F>, kPointThreads) * kSlots;
  for (const bool lines : {true, false}) {
    reduction.stage = lines ? reduction.kLines : reduction.kBits;
    uint32_t team = 1;
    while (team < kSlots && 2 * team < reduction.rows() &&
           reduction.sum_count() * team < wave * 9 / 10)
      team *= 2;
    launch(team);
  }
}

}  // namespace g16
