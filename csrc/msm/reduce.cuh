// From buckets to a few points per bucket set, in two stages of plain sums.
//
// Lines    A set's buckets are laid out as a matrix, so that the weight b + 1 is
//          row * columns + column + 1. Its rows and its columns are summed.
// Bits     For each bit of b, the lines that have it are summed; and last, all columns.
//
// One kernel serves both, since its addition is slow to compile.
#pragma once

#include "curve/quad_point.cuh"
#include "msm/spills.cuh"
#include "msm/stages.cuh"

namespace g16 {

// Terms first[0], first[stride] and so on.
template <class F>
struct TermList {
  const Xyzz<F>* first;
  uint32_t count, stride;
  Xyzz<F>* result;          // Null for no sum.
  uint32_t bit;             // If not 0, only the terms whose number has this bit.
  const uint32_t* offsets;  // For buckets: those of the first, to skip the empty ones.
};

template <class F>
struct Reduction {
  enum Stage { kLines, kBits };

  Stage stage;
  SortedDigits digits;
  const Xyzz<F>* buckets;
  int row_bits, column_bits;
  Xyzz<F>* lines;  // Each set's rows, then its columns.
  Xyzz<F>* partial_sums;

  G16_HD uint32_t rows() const { return 1u << row_bits; }
  G16_HD uint32_t columns() const { return 1u << column_bits; }
  G16_HD uint32_t width() const { return row_bits + column_bits + 1; }

  G16_HD uint32_t sum_count() const {
    const uint32_t sets = digits.buckets >> (row_bits + column_bits);
    return sets * (stage == kLines ? rows() + columns() : width());
  }

  __device__ TermList<F> terms(uint32_t sum) const {
    if (sum >= sum_count()) return {};
    return stage == kLines ? line_terms(sum) : bit_terms(sum);
  }

  __device__ TermList<F> line_terms(uint32_t sum) const {
    const uint32_t set = sum / (rows() + columns()), line = sum % (rows() + columns());
    const bool is_row = line < rows();
    const uint32_t bucket = set * rows() * columns() + (is_row ? line * columns() : line - rows());
    return {
        &buckets[bucket],       is_row ? columns() : rows(), is_row ? 1 : columns(), &lines[sum], 0,
        &digits.offsets[bucket]};
  }

  __device__ TermList<F> bit_terms(uint32_t sum) const {
    const Xyzz<F>* const set_rows = &lines[sum / width() * (rows() + columns())];
    const uint32_t bit = 1u << sum % width();
    TermList<F> list{set_rows + rows(), columns(), 1, &partial_sums[sum], 0, nullptr};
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
      current = list.first + place;
      next += step;
      if (list.offsets == nullptr || list.offsets[place] != list.offsets[place + 1]) return true;
    }
    return false;
  }

  __device__ void next_run() { target = nullptr; }

  __device__ bool load_finite(Term& term) const {
    term = load(*current);
    return !is_stored_zero(current->zz, term.zz);
  }
};

// Each sum is shared by `team` threads (or pairs), a power of two within a block. Each adds up its
// own run, and quads then halve the shares. Teams are interleaved, so whole warps retire meanwhile.
template <class F>
__global__ void __launch_bounds__(kPointThreads, sizeof(F) == 32  ? 4
                                                 : sizeof(F) < 96 ? 3
                                                                  : 2)
    reduce(const __grid_constant__ Reduction<F> reduction, uint32_t team) {
  constexpr uint32_t kSlots = kPointThreads / Lanes<F>::kCount;
  __shared__ Xyzz<F> shares[kSlots];
  const uint32_t slot = threadIdx.x / Lanes<F>::kCount, teams = kSlots / team;
  ListWalk<F> walk{reduction.terms(blockIdx.x * teams + slot % teams), slot / teams, team,
                   &shares[slot], nullptr};
  sum_runs<F>(walk);
  __syncthreads();

  G16_NO_UNROLL
  for (uint32_t half = kSlots / 2; half >= teams; half /= 2) {
    G16_NO_UNROLL
    for (uint32_t first = 0; first < half; first += Quad<F>::kInBlock) {
      const uint32_t i = first + Quad<F>::index();
      Xyzz<F>* const share = i < half ? &shares[i] : nullptr;
      Quad<F>::add(share, share, share ? share + half : nullptr);
    }
    __syncthreads();
  }
  if (slot < teams && walk.list.result != nullptr) store(*walk.list.result, load(shares[slot]));
}

template <class F>
void Reducer<F>::launch(const Slices<F>& slices, int width, Xyzz<F>* line_sums,
                        Xyzz<F>* partial_sums, cudaStream_t stream) {
  launch_spill_merging(slices, stream);
  Reduction<F> reduction{{},        slices.digits, slices.buckets, width / 2, (width - 1) / 2,
                         line_sums, partial_sums};
  // The smallest teams that about fill the device.
  constexpr uint32_t kSlots = kPointThreads / Lanes<F>::kCount;
  const size_t wave = gpu::resident_blocks(reduce<F>, kPointThreads) * kSlots;
  for (const bool lines : {true, false}) {
    reduction.stage = lines ? reduction.kLines : reduction.kBits;
    uint32_t team = 1;
    while (team < kSlots && team < reduction.rows() && reduction.sum_count() * team < wave * 9 / 10)
      team *= 2;
    gpu::launch(reduce<F>, grid_for_points<F>(size_t{reduction.sum_count()} * team), stream,
                reduction, team);
  }
}

}  // namespace g16
