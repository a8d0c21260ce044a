// Brings a warp's next 32 pairs of points into shared memory, while it works on the last.
//
// Neighbouring lanes fetch neighbouring 16 bytes of one point. A thread that loaded its own would
// make the L1 cache serve 32 lines for every instruction, which takes as long as the arithmetic.
#pragma once

#include "curve/formulas.hpp"
#include "field/whole.cuh"
#include "gpu/async_copy.cuh"
#include "gpu/launch.cuh"
#include "msm/sort.hpp"

namespace g16 {

// Points in an array of Affine, or with their x's and y's in an array each.
template <class F>
struct PointList {
  F* xs;
  uint32_t stride, to_y;  // In coordinates.

  static __device__ PointList of(const Affine<F>* points) {
    return {const_cast<F*>(&points->x), 2, 1};
  }

  __device__ Whole<F>* x(uint32_t i) const {
    return reinterpret_cast<Whole<F>*>(xs + size_t{i} * stride);
  }
  __device__ Whole<F>* y(uint32_t i) const { return x(i) + to_y; }
};

// All 32 threads of a warp make every call together. Each read() follows a wait(), and a release()
// comes before the next fetch.
template <class F>
class PairStage {
  static constexpr uint32_t kPieces = sizeof(F) / sizeof(uint4);

 public:
  enum Part { kX1, kX2, kY1, kY2, kParked, kPartCount };

  // Of dynamic shared memory.
  static constexpr size_t kBytesPerThread = kPartCount * sizeof(F);

  __device__ PairStage()
      : lane_(threadIdx.x % 32),
        memory_(static_cast<uint4*>(gpu::dynamic_shared_memory()) +
                threadIdx.x / 32 * kPartCount * 32 * kPieces) {}

  // `pair` has this thread's two entries. kNone gives zeros.
  template <bool kWithY>
  __device__ __forceinline__ void fetch(const PointList<F>& list, uint2 pair) const {
    constexpr uint32_t kTeam = kPieces <= 4 ? 4 : 8;  // The lanes that fetch one point.
    const uint32_t place = lane_ % kTeam;
    G16_UNROLL
    for (uint32_t step = 0; step < kTeam; ++step) {
      const uint32_t owner = step * (32 / kTeam) + lane_ / kTeam;
      G16_UNROLL
      for (int side = 0; side < 2; ++side) {
        const uint32_t entry = __shfl_sync(kWholeWarp, side ? pair.y : pair.x, owner);
        if (place >= kPieces) continue;
        const uint32_t point = entry & ~kSubtract, piece = swizzled(owner, place);
        gpu::copy_async(at(kX1 + side, owner, place), pieces_of(list.x(point)) + piece,
                        entry != kNone);
        if (kWithY) {
          gpu::copy_async(at(kY1 + side, owner, place), pieces_of(list.y(point)) + piece,
                          entry != kNone);
        }
      }
    }
  }

  // Keeps a coordinate's worth of bytes for each thread in `room`, which is the warp's own. They
  // lie in planes there, so that its accesses are contiguous.
  template <class T>
  __device__ __forceinline__ void park(const T& value, Whole<F>* room) const {
    static_assert(sizeof value == sizeof(F));
    uint4 pieces[kPieces];
    memcpy(pieces, &value, sizeof value);
    G16_UNROLL
    for (uint32_t i = 0; i < kPieces; ++i) pieces_of(room)[32 * i + lane_] = pieces[i];
  }

  __device__ __forceinline__ void fetch_parked(Whole<F>* room) const {
    G16_UNROLL
    for (uint32_t i = 0; i < kPieces; ++i)
      gpu::copy_async(at(kParked, lane_, swizzled(lane_, i)), &pieces_of(room)[32 * i + lane_]);
  }

  __device__ __forceinline__ void wait() const {
    gpu::wait_for_copies();
    __syncwarp();
  }

  template <class T = Whole<F>>
  __device__ __forceinline__ T read(Part part) const {
    uint4 pieces[kPieces];
    G16_UNROLL
    for (uint32_t i = 0; i < kPieces; ++i) pieces[i] = *at(part, lane_, swizzled(lane_, i));
    T value;
    memcpy(&value, pieces, sizeof value);
    return value;
  }

  __device__ __forceinline__ void release() const { __syncwarp(); }

 private:
  static __device__ __forceinline__ uint4* pieces_of(Whole<F>* value) {
    return reinterpret_cast<uint4*>(value);
  }

  // So that no eight neighbouring owners have one piece in the same banks. Its own inverse.
  static __device__ __forceinline__ uint32_t swizzled(uint32_t owner, uint32_t piece) {
    constexpr uint32_t kAlike = kPieces & -kPieces;
    return piece ^ (owner % 8 * kAlike / 8);
  }

  __device__ __forceinline__ uint4* at(int part, uint32_t owner, uint32_t place) const {
    return &memory_[(part * 32 + owner) * kPieces + place];
  }

  uint32_t lane_;
  uint4* memory_;
};

}  // namespace g16
