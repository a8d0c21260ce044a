// A two-step radix sort that makes its keys from the scalars as it goes, and drops zero digits.
//
// The first step sends entries to bins, by the top bits of their bucket. The second cuts each bin
// into tiles and sends those to their buckets. A bin of any size is just more tiles, so skewed
// scalars cost no more than uniform ones. The order within a bucket varies; its sum does not.
#include <algorithm>

#include "curve/curves.hpp"
#include "gpu/launch.cuh"
#include "msm/tile_scatter.cuh"

namespace g16 {
namespace {

constexpr uint32_t kMaxBins = 2048;
constexpr uint32_t kMaxBucketsPerBin = kSortThreads * kMaxCountersPerThread;
static_assert(kMaxBins * kMaxBucketsPerBin >> kLogMaxBuckets == 1);
static_assert(kSortBinWords == 3 * (kMaxBins + 1));

struct Bins {
  uint32_t count;
  int shift;              // From a bucket to its bin.
  int items;              // Entries per thread in a tile.
  uint32_t* cursors;      // First each bin's size, then its next free place.
  uint32_t* starts;       // count + 1 of these,
  uint32_t* first_tiles;  // and of these.

  __host__ __device__ uint32_t tile_size() const { return items * kSortThreads; }
  __host__ __device__ uint32_t buckets_each() const { return 1u << shift; }
};

// The lesser of a scalar and its negation.
template <class Fr>
struct Magnitude {
  uint32_t word[8];
  bool negated;

  explicit __device__ Magnitude(const Fr& value) {
    const Fr opposite = -value;
    negated = false;
    G16_UNROLL
    for (int i = 0; i < Fr::kLimbs; ++i) {
      negated = opposite.limb[i] < value.limb[i] || (opposite.limb[i] == value.limb[i] && negated);
    }
    Fr chosen;
    G16_UNROLL
    for (int i = 0; i < Fr::kLimbs; ++i)
      chosen.limb[i] = negated ? opposite.limb[i] : value.limb[i];
    memcpy(word, &chosen, sizeof word);
  }

  __device__ int bit_length() const {
    int length = 0;
    G16_UNROLL
    for (int i = 0; i < 8; ++i) length = word[i] ? 32 * i + 32 - __clz(word[i]) : length;
    return length;
  }

  // Word i of twice the magnitude, in which every window has a bit below it.
  __device__ uint32_t doubled_word(int i) const {
    return i == 8 ? 0 : __funnelshift_l(i == 0 ? 0 : word[i - 1], word[i], 1);
  }
};

// Calls visit(window's place in the round, keyed entry) for each non-zero digit of scalar i.
template <class Fr, class Visit>
__device__ __forceinline__ void for_each_digit(const DeviceScalars& scalars, uint32_t i,
                                               const Round& round, const Visit& visit) {
  uint32_t point = i;
  if (scalars.members != nullptr) {
    const uint64_t upward = scalars.members[i / 64] << (63 - i % 64);
    if (!(upward >> 63)) return;
    point = scalars.ranks[i / 64] - scalars.first_rank + __popcll(upward) - 1;
  }
  const Magnitude<Fr> magnitude(reinterpret_cast<const Fr*>(scalars.values)[i]);
  const int length = magnitude.bit_length();

  int next = 0;
  G16_UNROLL
  for (int word = 0; word < 8; ++word) {  // Outermost, so that the words stay in registers.
    const int last_start = min(length, 32 * word + 31);
    G16_NO_UNROLL
    for (; next < round.window_count && round.windows[next].start <= last_start; ++next) {
      const Window window = round.windows[next];
      const uint32_t bits = __funnelshift_r(magnitude.doubled_word(word),
                                            magnitude.doubled_word(word + 1), window.start);
      const int32_t digit = signed_digit(bits, window.width);
      if (digit == 0) continue;
      const uint32_t sign = (digit < 0) != magnitude.negated ? kSubtract : 0;
      visit(next, KeyedEntry{(uint32_t(window.set) << (round.width - 1)) + abs(digit) - 1,
                             sign | (window.level * scalars.level_size + point)});
    }
  }
}

__device__ void clear_counters(uint32_t* counters, uint32_t count) {
  for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) counters[i] = 0;
}

// Synchronises, then adds the block's counters to the grid's.
__device__ void publish_counters(const uint32_t* counters, uint32_t count, uint32_t* totals) {
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
    if (counters[i] != 0) atomicAdd(&totals[i], counters[i]);
  }
}

template <class Fr>
__global__ void survey_scalars(Fr* scalars, size_t count, bool montgomery, Survey* result) {
  __shared__ uint32_t lengths[256];
  clear_counters(lengths, 256);
  __syncthreads();
  for (size_t i = gpu::thread_index(); i < count; i += size_t{gridDim.x} * blockDim.x) {
    Fr value = scalars[i];
    if (!value.is_reduced()) {
      atomicMin(&result->first_out_of_range, uint32_t(i));
      continue;
    }
    if (montgomery) scalars[i] = value = value.over_r();
    atomicAdd(&lengths[Magnitude<Fr>(value).bit_length()], 1u);
  }
  publish_counters(lengths, 256, result->lengths.count);
}

template <class Fr>
__global__ void __launch_bounds__(kSortThreads)
    count_bins(DeviceScalars scalars, const __grid_constant__ Round round, Bins bins) {
  __shared__ uint32_t counters[kMaxBins];
  clear_counters(counters, bins.count);
  __syncthreads();
  for (size_t i = gpu::thread_index(); i < scalars.count; i += size_t{gridDim.x} * blockDim.x) {
    for_each_digit<Fr>(scalars, i, round, [&](int, KeyedEntry keyed) {
      atomicAdd(&counters[keyed.bucket >> bins.shift], 1u);
    });
  }
  publish_counters(counters, bins.count, bins.cursors);
}

// Launch: one block.
__global__ void __launch_bounds__(kSortThreads) place_bins(Bins bins) {
  uint32_t entries = 0, tiles = 0;
  for (uint32_t first = 0; first <= bins.count; first += kSortThreads) {
    const uint32_t bin = first + threadIdx.x, size = bin < bins.count ? bins.cursors[bin] : 0;
    uint32_t more_entries, more_tiles;
    const uint32_t start = entries + block_prefix_sum(size, more_entries);
    const uint32_t tile =
        tiles + block_prefix_sum((size + bins.tile_size() - 1) / bins.tile_size(), more_tiles);
    if (bin <= bins.count) {
      bins.starts[bin] = bins.cursors[bin] = start;
      bins.first_tiles[bin] = tile;
    }
    entries += more_entries;
    tiles += more_tiles;
  }
}

// Sends on the first `count` staged entries. All threads call, after synchronising.
__device__ __forceinline__ void send_staged(const TileMemory& memory, uint32_t count,
                                            const Bins& bins, KeyedEntry* binned) {
  KeyedEntry held[kMaxItems];
  G16_UNROLL
  for (int i = 0; i < kMaxItems; ++i) {
    const uint32_t local = threadIdx.x + i * kSortThreads;
    held[i] = local < count ? memory.staged[local] : KeyedEntry{kNone, 0};
  }
  scatter_tile(
      held, bins.count, bins.cursors, memory, [&](uint32_t bucket) { return bucket >> bins.shift; },
      [&](uint32_t place, KeyedEntry keyed) { binned[place] = keyed; });
}

// Launch: a block per `scalars_each` scalars, whose digits must fit a tile.
template <class Fr>
__global__ void __launch_bounds__(kSortThreads, 2)
    send_to_bins(DeviceScalars scalars, const __grid_constant__ Round round, Bins bins,
                 uint32_t scalars_each, KeyedEntry* binned) {
  const TileMemory memory(gpu::dynamic_shared_memory(), bins.items, bins.count);
  clear_counters(memory.counters, bins.count);
  for (uint32_t i = threadIdx.x; i < bins.tile_size(); i += kSortThreads)
    memory.staged[i] = {kNone, 0};
  __syncthreads();

  const uint32_t first = blockIdx.x * scalars_each,
                 count = min(scalars_each, scalars.count - first);
  for (uint32_t i = threadIdx.x; i < count; i += kSortThreads) {
    for_each_digit<Fr>(scalars, first + i, round, [&](int window, KeyedEntry keyed) {
      memory.staged[window * scalars_each + i] = keyed;
    });
  }
  __syncthreads();
  send_staged(memory, bins.tile_size(), bins, binned);
}

// The same for scalars with few digits, which would leave those tiles nearly empty. Each takes
// just the places that it needs, and waits for the block's next tile if this one is full.
template <class Fr>
__global__ void __launch_bounds__(kSortThreads, 2)
    send_sparse_to_bins(DeviceScalars scalars, const __grid_constant__ Round round, Bins bins,
                        uint32_t scalars_each, KeyedEntry* binned) {
  __shared__ uint32_t taken;
  const TileMemory memory(gpu::dynamic_shared_memory(), bins.items, bins.count);
  const uint32_t first = blockIdx.x * scalars_each,
                 count = min(scalars_each, scalars.count - first);
  uint32_t i = threadIdx.x;
  do {
    clear_counters(memory.counters, bins.count);
    if (threadIdx.x == 0) taken = 0;
    __syncthreads();
    for (; i < count; i += kSortThreads) {
      uint32_t digits = 0;
      KeyedEntry last{};
      for_each_digit<Fr>(scalars, first + i, round,
                         [&](int, KeyedEntry keyed) { ++digits, last = keyed; });
      if (digits == 0) continue;
      uint32_t place = atomicAdd(&taken, digits);
      if (place + digits > bins.tile_size()) {
        for (; place < bins.tile_size(); ++place) memory.staged[place] = {kNone, 0};
        break;
      }
      if (digits == 1) {
        memory.staged[place] = last;
      } else {
        for_each_digit<Fr>(scalars, first + i, round,
                           [&](int, KeyedEntry keyed) { memory.staged[place++] = keyed; });
      }
    }
    __syncthreads();
    send_staged(memory, min(taken, bins.tile_size()), bins, binned);
  } while (__syncthreads_or(i < count));
}

// Loads the block's tile and returns its bin's first bucket, or kNone past the last tile.
__device__ __forceinline__ uint32_t load_tile(const Bins& bins, const KeyedEntry* binned,
                                              KeyedEntry (&held)[kMaxItems]) {
  if (blockIdx.x >= bins.first_tiles[bins.count]) return kNone;
  uint32_t bin = 0;
  for (uint32_t step = kMaxBins / 2; step > 0; step /= 2) {
    if (bin + step < bins.count && bins.first_tiles[bin + step] <= blockIdx.x) bin += step;
  }
  const uint32_t begin = bins.starts[bin] + (blockIdx.x - bins.first_tiles[bin]) * bins.tile_size();
  const uint32_t size = min(bins.tile_size(), bins.starts[bin + 1] - begin);
  G16_UNROLL
  for (int i = 0; i < kMaxItems; ++i) {
    const uint32_t local = threadIdx.x + i * kSortThreads;
    held[i] = local < size ? binned[begin + local] : KeyedEntry{kNone, 0};
  }
  return bin << bins.shift;
}

// Launch: at least a block per tile.
__global__ void __launch_bounds__(kSortThreads)
    count_buckets(Bins bins, const KeyedEntry* binned, uint32_t* sizes) {
  __shared__ uint32_t counters[kMaxBucketsPerBin];
  KeyedEntry held[kMaxItems];
  const uint32_t first_bucket = load_tile(bins, binned, held);
  if (first_bucket == kNone) return;
  clear_counters(counters, bins.buckets_each());
  __syncthreads();
  G16_UNROLL
  for (int i = 0; i < kMaxItems; ++i) {
    if (held[i].bucket != kNone) atomicAdd(&counters[held[i].bucket - first_bucket], 1u);
  }
  publish_counters(counters, bins.buckets_each(), sizes + first_bucket);
}

__device__ uint32_t padding_for(uint32_t size, int halvings) {
  return -size & ((1u << halvings) - 1);
}

// The sum of term(i) for i below `count`. All threads call.
template <class Term>
__device__ uint32_t block_sum(uint32_t count, const Term& term) {
  uint32_t own = 0, total;
  for (uint32_t i = threadIdx.x; i < count; i += kSortThreads) own += term(i);
  block_prefix_sum(own, total);
  return total;
}

// Leaves each bin's padding in its cursor. Launch: a block per bin.
__global__ void __launch_bounds__(kSortThreads)
    count_padding(Bins bins, const uint32_t* sizes, int halvings) {
  const uint32_t total = block_sum(bins.buckets_each(), [&](uint32_t i) {
    return padding_for(sizes[(blockIdx.x << bins.shift) + i], halvings);
  });
  if (threadIdx.x == 0) bins.cursors[blockIdx.x] = total;
}

// Turns the cursors from sizes into starts, and writes the padding. Launch: a block per bin.
__global__ void __launch_bounds__(kSortThreads)
    place_buckets(Bins bins, SortBuffers buffers, int halvings) {
  const uint32_t end = (blockIdx.x + 1) << bins.shift;
  uint32_t entries = bins.starts[blockIdx.x], bare_entries = entries;
  if (halvings != 0)
    entries += block_sum(blockIdx.x, [&](uint32_t bin) { return bins.cursors[bin]; });
  for (uint32_t first = blockIdx.x << bins.shift; first < end; first += kSortThreads) {
    const uint32_t bucket = first + threadIdx.x, size = bucket < end ? buffers.cursors[bucket] : 0;
    const uint32_t padded = size + padding_for(size, halvings);
    uint32_t more;
    const uint32_t start = entries + block_prefix_sum(padded, more);
    if (bucket < end) buffers.offsets[bucket] = buffers.cursors[bucket] = start;
    for (uint32_t i = size; i < padded; ++i) buffers.entries[start + i] = kNone;
    entries += more;
    const uint32_t bare_start = halvings != 0 ? bare_entries + block_prefix_sum(size, more) : start;
    if (bucket < end) buffers.bare_offsets[bucket] = bare_start;
    bare_entries += more;
  }
  if (blockIdx.x + 1 == gridDim.x && threadIdx.x == 0)
    buffers.offsets[end] = entries, buffers.bare_offsets[end] = bare_entries;
}

// Launch: at least a block per tile.
__global__ void __launch_bounds__(kSortThreads, 2)
    send_to_buckets(Bins bins, const KeyedEntry* binned, uint32_t* cursors, uint32_t* entries) {
  KeyedEntry held[kMaxItems];
  const uint32_t first_bucket = load_tile(bins, binned, held);
  if (first_bucket == kNone) return;
  const TileMemory memory(gpu::dynamic_shared_memory(), bins.items, bins.buckets_each());
  clear_counters(memory.counters, bins.buckets_each());
  __syncthreads();
  scatter_tile(
      held, bins.buckets_each(), cursors + first_bucket, memory,
      [&](uint32_t bucket) { return bucket - first_bucket; },
      [&](uint32_t place, KeyedEntry keyed) { entries[place] = keyed.entry; });
}

gpu::Grid grid_stride(size_t count, unsigned threads) {
  const size_t enough = gpu::attribute(cudaDevAttrMultiProcessorCount) * (2048 / threads);
  return {std::min(enough, gpu::divide_up(count, threads)), threads};
}

Bins plan_bins(const Round& round, uint32_t* memory) {
  int shift = 0;
  while (uint64_t{1} << 2 * shift < round.buckets() && shift < round.width - 1) ++shift;
  const size_t shared_bytes = gpu::attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  int items = kMaxItems;
  while (TileMemory::bytes(items, kMaxBucketsPerBin) + 1024 > shared_bytes) --items;
  return {round.buckets() >> shift,   shift, items, memory, memory + kMaxBins + 1,
          memory + 2 * (kMaxBins + 1)};
}

}  // namespace

template <class Fr>
void DigitKernels<Fr>::survey(Scalar* scalars, size_t count, bool montgomery, Survey* result,
                              cudaStream_t stream) {
  gpu::check(cudaMemsetAsync(&result->lengths, 0, sizeof result->lengths, stream));
  gpu::check(cudaMemsetAsync(&result->first_out_of_range, 0xff, sizeof(uint32_t), stream));
  gpu::launch(survey_scalars<Fr>, grid_stride(count, 256), stream, reinterpret_cast<Fr*>(scalars),
              count, montgomery, result);
}

template <class Fr>
SortedDigits DigitKernels<Fr>::sort(const DeviceScalars& scalars, const Round& round,
                                    const SortBuffers& buffers, cudaStream_t stream) {
  const Bins bins = plan_bins(round, buffers.bins);
  auto* const binned = static_cast<KeyedEntry*>(buffers.scratch);
  gpu::check(cudaMemsetAsync(bins.cursors, 0, bins.count * sizeof(uint32_t), stream));
  gpu::check(cudaMemsetAsync(buffers.cursors, 0, round.buckets() * sizeof(uint32_t), stream));

  // Sparse: enough scalars to fill most of a tile, as long as there are blocks to fill the device.
  const uint32_t dense_each = bins.tile_size() / round.window_count;
  const uint32_t sparse_each =
      std::min<size_t>(size_t{scalars.count} * (bins.tile_size() / 8 * 7) / round.entries,
                       scalars.count / (2 * gpu::attribute(cudaDevAttrMultiProcessorCount)) + 1);
  const bool is_sparse = sparse_each > 2 * dense_each;
  const uint32_t scalars_each = is_sparse ? sparse_each : dense_each;
  gpu::launch(count_bins<Fr>, grid_stride(scalars.count, kSortThreads), stream, scalars, round,
              bins);
  gpu::launch(place_bins, {1, kSortThreads}, stream, bins);
  gpu::launch(is_sparse ? send_sparse_to_bins<Fr> : send_to_bins<Fr>,
              {gpu::divide_up(scalars.count, scalars_each), kSortThreads,
               TileMemory::bytes(bins.items, bins.count)},
              stream, scalars, round, bins, scalars_each, binned);

  const size_t tiles = round.entries / bins.tile_size() + bins.count;
  gpu::launch(count_buckets, {tiles, kSortThreads}, stream, bins, binned, buffers.cursors);
  if (round.halvings != 0) {
    gpu::launch(count_padding, {bins.count, kSortThreads}, stream, bins, buffers.cursors,
                round.halvings);
  }
  gpu::launch(place_buckets, {bins.count, kSortThreads}, stream, bins, buffers, round.halvings);
  gpu::launch(send_to_buckets,
              {tiles, kSortThreads, TileMemory::bytes(bins.items, bins.buckets_each())}, stream,
              bins, binned, buffers.cursors, buffers.entries);
  return {buffers.entries, buffers.offsets, buffers.bare_offsets, round.buckets(), round.halvings};
}

template struct DigitKernels<Bn254::Fr>;
template struct DigitKernels<Bls12381::Fr>;

}  // namespace g16
