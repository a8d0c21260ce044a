// One step of a radix sort, for one block's tile of entries.
#pragma once

#include "field/lanes.cuh"
#include "msm/sort.hpp"

namespace g16 {

constexpr unsigned kSortThreads = 512;
constexpr int kMaxItems = 16;  // Entries per thread.
constexpr int kMaxCountersPerThread = 8;

struct alignas(8) KeyedEntry {
  uint32_t bucket;  // kNone for no entry.
  uint32_t entry;
};

// The sum of `value` over the block's lower threads. All threads call; it synchronises.
__device__ __forceinline__ uint32_t block_prefix_sum(uint32_t value, uint32_t& total) {
  __shared__ uint32_t warp_totals[kSortThreads / 32];
  const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  uint32_t inclusive = value;
  G16_UNROLL
  for (unsigned distance = 1; distance < 32; distance *= 2) {
    const uint32_t lower = __shfl_up_sync(kWholeWarp, inclusive, distance);
    if (lane >= distance) inclusive += lower;
  }
  if (lane == 31) warp_totals[warp] = inclusive;
  __syncthreads();
  uint32_t before = 0;
  total = 0;
  G16_UNROLL
  for (unsigned i = 0; i < kSortThreads / 32; ++i) {
    if (i == warp) before = total;
    total += warp_totals[i];
  }
  __syncthreads();
  return before + inclusive - value;
}

// Increments counters[key] and returns its old value. All of a warp calls, some with kNone. Equal
// keys would queue on one counter, so a warp that has only one takes a single turn.
__device__ __forceinline__ uint32_t take_ticket(uint32_t* counters, uint32_t key) {
  if (__all_sync(kWholeWarp, key == __shfl_sync(kWholeWarp, key, 0))) {
    const unsigned lane = threadIdx.x % 32;
    const uint32_t first = lane == 0 && key != kNone ? atomicAdd(&counters[key], 32u) : 0;
    return __shfl_sync(kWholeWarp, first, 0) + lane;
  }
  return key == kNone ? 0 : atomicAdd(&counters[key], 1u);
}

// Dynamic shared memory: a tile of entries, and two counters a key.
struct TileMemory {
  KeyedEntry* staged;
  uint32_t* counters;
  uint32_t* moves;  // From a place in `staged` to the place in the output.

  static size_t bytes(int items, uint32_t keys) { return (items * kSortThreads + keys) * 8; }

  __device__ TileMemory(void* memory, int items, uint32_t keys)
      : staged(static_cast<KeyedEntry*>(memory)),
        counters(reinterpret_cast<uint32_t*>(staged + items * kSortThreads)),
        moves(counters + keys) {}
};

// Groups the block's entries by key_of(bucket), takes room for each group from `cursors`, and
// calls write(place, entry) in an order that keeps the writes contiguous.
//
// Bounds: keys <= kSortThreads * kMaxCountersPerThread. The caller has zeroed the counters and
//         synchronised; it may still be reading `staged`.
template <class KeyOf, class Write>
__device__ __forceinline__ void scatter_tile(const KeyedEntry (&held)[kMaxItems], uint32_t keys,
                                             uint32_t* cursors, const TileMemory& memory,
                                             const KeyOf& key_of, const Write& write) {
  G16_UNROLL
  for (int i = 0; i < kMaxItems; ++i) {
    if (held[i].bucket != kNone) atomicAdd(&memory.counters[key_of(held[i].bucket)], 1u);
  }
  __syncthreads();

  // Groups need no order within the tile, so each thread places its own keys side by side.
  uint32_t own = 0, total, reserved[kMaxCountersPerThread];
  G16_UNROLL
  for (int i = 0; i < kMaxCountersPerThread; ++i) {
    const uint32_t key = threadIdx.x + i * kSortThreads;
    const uint32_t count = key < keys ? memory.counters[key] : 0;
    reserved[i] = count == 0 ? 0 : atomicAdd(&cursors[key], count);
    own += count;
  }
  uint32_t start = block_prefix_sum(own, total);
  G16_UNROLL
  for (int i = 0; i < kMaxCountersPerThread; ++i) {
    const uint32_t key = threadIdx.x + i * kSortThreads;
    if (key >= keys) break;
    const uint32_t count = memory.counters[key];
    memory.counters[key] = start;
    memory.moves[key] = reserved[i] - start;
    start += count;
  }
  __syncthreads();

  G16_UNROLL
  for (int i = 0; i < kMaxItems; ++i) {
    const bool present = held[i].bucket != kNone;
    const uint32_t place = take_ticket(memory.counters, present ? key_of(held[i].bucket) : kNone);
    if (present) memory.staged[place] = held[i];
  }
  __syncthreads();

  for (uint32_t i = threadIdx.x; i < total; i += kSortThreads) {
    const KeyedEntry entry = memory.staged[i];
    write(memory.moves[key_of(entry.bucket)] + i, entry);
  }
}

}  // namespace g16
