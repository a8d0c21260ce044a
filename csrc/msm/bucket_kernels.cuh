// From sorted digits to a few points per bucket set.
//
// 1. The sorted entries are cut into equal slices, a thread to each, with no regard for where
//    buckets end: no distribution of scalars can unbalance that. A bucket belongs to the slice in
//    which it starts. A slice that starts inside one leaves its share as a spill.
// 2. Spills are merged into their buckets.
// 3. A set's buckets are laid out as a matrix, so that the weight b + 1 is
//    row * columns + column + 1. Rows and columns are summed, then for each bit of the row and
//    column numbers those lines that have it. These are all plain sums, of logarithmic depth.
#pragma once

#include "msm/table_kernels.cuh"

namespace g16 {

// Blocks per multiprocessor: as many as the additions' registers allow without spilling.
template <class F>
constexpr int kResidentBlocks = (sizeof(typename F::Base) == 32 ? 5 : 4) - Lanes<F>::kCount;

template <class F>
struct Slices {
  SortedDigits digits;
  uint32_t count;
  Xyzz<F>* buckets;
  Xyzz<F>* spills;
  uint32_t* spill_buckets;  // kNone for a slice with no spill.

  __device__ uint32_t entries() const { return digits.offsets[digits.buckets]; }
  __device__ uint32_t length() const { return (entries() + count - 1) / count; }

  // The bucket that holds entry `place`, which is `first` or a later one.
  __device__ uint32_t bucket_of(uint32_t place, uint32_t first) const {
    uint32_t step = 1;
    const auto starts_by_then = [&] {
      return first + step < digits.buckets && digits.offsets[first + step] <= place;
    };
    for (; starts_by_then(); step *= 2) first += step;
    while ((step /= 2) > 0) first += starts_by_then() ? step : 0;
    return first;
  }
};

__device__ __forceinline__ void prefetch(const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#else
  (void)address;
#endif
}

// Step 1. Launch: a thread (or pair) per slice, in whole warps. Writes every bucket that has
// entries, and no other.
template <class F>
__global__ void __launch_bounds__(kPointThreads, kResidentBlocks<F>)
    accumulate(Slices<F> slices, const Affine<F>* __restrict__ table) {
  using H = Held<F>;
  constexpr uint32_t kPlace = 0x7fffffff;
  const uint32_t* __restrict__ entries = slices.digits.entries;
  const uint32_t* __restrict__ offsets = slices.digits.offsets;
  const uint32_t slice = point_index<F>(), length = slices.length();
  uint32_t place = slice < slices.count ? slice * length : kNone;
  const uint32_t end = slice < slices.count ? min(place + length, slices.entries()) : 0;

  Xyzz<F>* target = nullptr;
  uint32_t bucket = 0, bucket_end = 0, upcoming = 0;
  if (place < end) {
    bucket = slices.bucket_of(place, 0);
    bucket_end = offsets[bucket + 1];
    target = offsets[bucket] == place ? &slices.buckets[bucket] : &slices.spills[slice];
    upcoming = entries[place];
  }
  if (slice < slices.count)
    slices.spill_buckets[slice] = target == &slices.spills[slice] ? bucket : kNone;

  const auto signed_point = [&](uint32_t entry) {
    Affine<H> point = load(table[entry & kPlace]);
    if (entry > kPlace) point.y = -point.y;
    return point;
  };

  Xyzz<H> sum{};
  bool empty = true;  // Then sum.zz is zero.
  for (;;) {
    // Each thread goes its own way until it has an addition to make, or is done.
    Affine<H> point{};
    uint32_t entry = 0;
    bool adding = false;
    while (!adding && target != nullptr) {
      if (place == bucket_end || place == end) {
        store(*target, sum);
        if (place == end) {
          target = nullptr;
          break;
        }
        bucket = slices.bucket_of(place, bucket + 1);
        bucket_end = offsets[bucket + 1];
        target = &slices.buckets[bucket];
        sum.zz = H::zero();
        empty = true;
      }
      entry = upcoming;
      if (++place < end) upcoming = entries[place];
      point = signed_point(entry);
      if (stored_is_infinity(table[entry & kPlace], point)) continue;
      adding = !empty;
      if (empty) sum = {point.x, point.y, H::one(), H::one()};
      empty = false;
    }
    if (!__any_sync(kWholeWarp, adding)) break;

    const Affine<F>& next = table[upcoming & kPlace];
    prefetch(&next);
    prefetch(reinterpret_cast<const char*>(&next + 1) - 1);
    formulas::add(sum, point);

    const bool same_x = sum.zz.is_zero() && adding;
    if (__any_sync(kWholeWarp, same_x)) {
      const bool equal = sum.x.is_zero() && same_x;
      const Xyzz<H> twice = warp_doubled(lifted(signed_point(entry)));
      if (equal) sum = twice;
      empty = same_x && !equal;
    }
  }
}

constexpr uint32_t kMergeRadix = 4;

// Step 2, for each `stride` 1, 4, 16... A bucket's spills are in consecutive slices. Every fourth
// one left takes in the next three, and the pass that leaves only one adds it to the bucket.
// Launch: as accumulate.
template <class F>
__global__ void __launch_bounds__(kPointThreads) merge_spills(Slices<F> slices, uint32_t stride) {
  const uint32_t slice = point_index<F>();
  const uint32_t bucket = slice < slices.count ? slices.spill_buckets[slice] : kNone;
  uint32_t others = 0;
  bool is_last_pass = false;
  if (bucket != kNone) {
    const uint32_t first = slices.digits.offsets[bucket] / slices.length() + 1;
    const uint32_t last = (slices.digits.offsets[bucket + 1] - 1) / slices.length();
    if ((slice - first) % (kMergeRadix * stride) == 0) {
      others = min(kMergeRadix - 1, (last - slice) / stride);
      is_last_pass = last - first < kMergeRadix * stride && (others > 0 || stride == 1);
    }
  }
  const uint32_t additions = others + is_last_pass;
  if (!__any_sync(kWholeWarp, additions > 0)) return;

  Xyzz<Held<F>> sum{};
  if (additions > 0) sum = load(slices.spills[slice]);
  for (uint32_t k = 1; __any_sync(kWholeWarp, k <= additions); ++k) {
    Xyzz<Held<F>> term{};
    if (k <= additions)
      term = load(k <= others ? slices.spills[slice + k * stride] : slices.buckets[bucket]);
    sum = warp_sum(sum, term);
  }
  if (additions > 0) store(is_last_pass ? slices.buckets[bucket] : slices.spills[slice], sum);
}

// A set's buckets as a matrix. Its lines are its rows, then its columns.
struct BucketMatrix {
  int row_bits, column_bits;

  G16_HD uint32_t rows() const { return 1u << row_bits; }
  G16_HD uint32_t columns() const { return 1u << column_bits; }
  G16_HD uint32_t lines() const { return rows() + columns(); }
};

// Sum number `line` is a row or column of the buckets.
struct LineTerms {
  BucketMatrix matrix;
  const uint32_t* offsets;

  __device__ uint32_t count(uint32_t line) const {
    return line % matrix.lines() < matrix.rows() ? matrix.columns() : matrix.rows();
  }

  // Term k's place, or kNone for a bucket with no entries.
  __device__ uint32_t place(uint32_t line, uint32_t k) const {
    const uint32_t set = line / matrix.lines(), local = line % matrix.lines();
    const bool is_row = local < matrix.rows();
    const uint32_t row = is_row ? local : k, column = is_row ? k : local - matrix.rows();
    const uint32_t bucket = (set * matrix.rows() + row) * matrix.columns() + column;
    return offsets[bucket] == offsets[bucket + 1] ? kNone : bucket;
  }
};

// A set's sum number j is of the lines that have bit j of a bucket's number; its last is of all
// columns.
struct BitTerms {
  BucketMatrix matrix;

  __device__ int width() const { return matrix.row_bits + matrix.column_bits + 1; }

  __device__ uint32_t count(uint32_t sum) const {
    const int bit = sum % width();
    return bit == width() - 1         ? matrix.columns()
           : bit < matrix.column_bits ? matrix.columns() / 2
                                      : matrix.rows() / 2;
  }

  __device__ uint32_t place(uint32_t sum, uint32_t k) const {
    const uint32_t rows = sum / width() * matrix.lines(), columns = rows + matrix.rows();
    const auto with_bit = [&](int bit) {
      return (2 * (k >> bit) + 1) << bit | (k & ((1u << bit) - 1));
    };
    const int bit = sum % width();
    if (bit == width() - 1) return columns + k;
    return bit < matrix.column_bits ? columns + with_bit(bit)
                                    : rows + with_bit(bit - matrix.column_bits);
  }
};

// Step 3: `count` sums, each shared by `team` threads (or pairs), a power of two within a block.
// The teams of a block are interleaved, so whole warps retire as the trees narrow.
template <class F, class Terms>
__global__ void __launch_bounds__(kPointThreads)
    sum_terms(Terms terms, const Xyzz<F>* points, uint32_t count, uint32_t team, Xyzz<F>* sums) {
  constexpr uint32_t kSlots = kPointThreads / Lanes<F>::kCount;
  __shared__ Xyzz<F> passed[kSlots / 2];
  const uint32_t slot = threadIdx.x / Lanes<F>::kCount, teams = kSlots / team;
  const uint32_t index = blockIdx.x * teams + slot % teams;
  const uint32_t term_count = index < count ? terms.count(index) : 0;

  Xyzz<Held<F>> sum{};
  for (uint32_t k = slot / teams;;) {
    uint32_t place = kNone;
    for (; place == kNone && k < term_count; k += team) place = terms.place(index, k);
    if (!__any_sync(kWholeWarp, place != kNone)) break;
    Xyzz<Held<F>> term{};
    if (place != kNone) term = load(points[place]);
    sum = warp_sum(sum, term);
  }

  for (uint32_t half = kSlots / 2; half >= teams; half /= 2) {
    if (slot >= half && slot < 2 * half) store(passed[slot - half], sum);
    __syncthreads();
    Xyzz<Held<F>> term{};
    if (slot < half) term = load(passed[slot]);
    __syncthreads();
    sum = warp_sum(sum, term);
  }
  if (slot < teams && index < count) store(sums[index], sum);
}

// Takes the smallest teams that still give the device two waves.
template <class F, class Terms>
void launch_sums(Terms terms, const Xyzz<F>* points, uint32_t count, uint32_t longest,
                 Xyzz<F>* sums, cudaStream_t stream) {
  constexpr uint32_t kSlots = kPointThreads / Lanes<F>::kCount;
  const size_t wave = gpu::resident_blocks(sum_terms<F, Terms>, kPointThreads) * kSlots;
  uint32_t team = 1;
  while (team < kSlots && 2 * team < longest && count * team < 2 * wave) team *= 2;
  gpu::launch(sum_terms<F, Terms>, grid_for_points<F>(size_t{count} * team), stream, terms, points,
              count, team, sums);
}

// Whole waves, so that none runs part empty; several, where slices stay long enough for their
// spills not to matter, so that another stream's kernels get a turn.
template <class F>
uint32_t slice_count(size_t entries, size_t most) {
  constexpr size_t kLongSlice = 256;
  const size_t wave =
      gpu::resident_blocks(accumulate<F>, kPointThreads) * kPointThreads / Lanes<F>::kCount;
  if (most < wave) return most;
  return wave * std::clamp<size_t>(entries / (wave * kLongSlice), 1, most / wave);
}

template <class G>
void GroupKernels<G>::sum_buckets(const SortedDigits& digits, const Round& round,
                                  const Point* table, void* scratch, Sum* partial_sums,
                                  gpu::PhaseTimer& timer, const char* phase, cudaStream_t stream) {
  using F = typename G::Field;
  const BucketLayout layout({round.entries, digits.buckets});
  Sum* const buckets = static_cast<Sum*>(scratch);
  Sum* const spills = buckets + layout.buckets;
  Sum* const lines = spills + layout.slices;
  const Slices<F> slices{digits, slice_count<F>(round.entries, layout.slices), buckets, spills,
                         reinterpret_cast<uint32_t*>(lines + layout.lines)};
  const gpu::Grid grid = grid_for_points<F>(slices.count);
  timer.measure(phase, stream, [&] { gpu::launch(accumulate<F>, grid, stream, slices, table); });

  timer.measure("reduce", stream, [&] {
    for (uint32_t stride = 1; stride < slices.count; stride *= kMergeRadix) {
      gpu::launch(merge_spills<F>, grid, stream, slices, stride);
    }
    const BucketMatrix matrix{round.width / 2, (round.width - 1) / 2};
    launch_sums(LineTerms{matrix, digits.offsets}, buckets, round.sets * matrix.lines(),
                matrix.rows(), lines, stream);
    launch_sums(BitTerms{matrix}, lines, round.sets * round.width, matrix.rows(), partial_sums,
                stream);
  });
}

}  // namespace g16
