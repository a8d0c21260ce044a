#include "gpu/upload.hpp"

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "support/parallel.hpp"

namespace g16::gpu {
namespace {

constexpr size_t kPieceBytes = 2 << 20;
constexpr size_t kWorkers = 12;

// Each worker fills one of its two pieces while the other is on the bus.
class StagingPool {
 public:
  static StagingPool& of(int device) {
    static std::mutex mutex;
    // Never destroyed: the runtime may be gone by then.
    static auto& pools = *new std::map<int, StagingPool>;
    const std::lock_guard lock(mutex);
    return pools[device];
  }

  void copy(int device, const std::vector<Transfer>& transfers, cudaStream_t stream) {
    std::vector<Transfer> pieces;
    for (const auto& [destination, source, bytes] : transfers) {
      for (size_t at = 0; at < bytes; at += kPieceBytes) {
        pieces.push_back({static_cast<uint8_t*>(destination) + at,
                          static_cast<const uint8_t*>(source) + at,
                          std::min(kPieceBytes, bytes - at)});
      }
    }
    const std::lock_guard lock(mutex_);
    std::atomic<size_t> next{0};
    parallel_tasks(std::min(kWorkers, pieces.size()), [&](size_t worker) {
      check(cudaSetDevice(device));
      for (size_t slot = 2 * worker, i; (i = next++) < pieces.size(); slot ^= 1) {
        const Transfer& piece = pieces[i];
        uint8_t* const pinned = memory_.data() + slot * kPieceBytes;
        sent_[slot].wait();
        std::memcpy(pinned, piece.source, piece.bytes);
        check(cudaMemcpyAsync(piece.destination, pinned, piece.bytes, cudaMemcpyHostToDevice,
                              stream));
        sent_[slot].record(stream);
      }
    });
  }

 private:
  std::mutex mutex_;
  PinnedArray<uint8_t> memory_{2 * kWorkers * kPieceBytes};
  Event sent_[2 * kWorkers];
};

cudaMemoryType memory_type(const void* address) {
  cudaPointerAttributes where{};
  return succeeded(cudaPointerGetAttributes(&where, address)) ? where.type
                                                              : cudaMemoryTypeUnregistered;
}

}  // namespace

bool uploads_in_background(const void* source) {
  return memory_type(source) != cudaMemoryTypeUnregistered;
}

void upload(void* destination, const void* source, size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return;
  const cudaMemoryType type = memory_type(source);
  if (type == cudaMemoryTypeUnregistered && bytes > kPieceBytes)
    return upload({{destination, source, bytes}}, stream);
  if (type != cudaMemoryTypeDevice) count_upload(bytes);
  check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, stream));
}

void upload(const std::vector<Transfer>& transfers, cudaStream_t stream) {
  for (const Transfer& transfer : transfers) count_upload(transfer.bytes);
  int device = 0;
  check(cudaGetDevice(&device));
  StagingPool::of(device).copy(device, transfers, stream);
}

void download(void* destination, const void* source, size_t bytes, cudaStream_t stream) {
  if (bytes != 0) check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, stream));
  check(cudaStreamSynchronize(stream));
}

}  // namespace g16::gpu
