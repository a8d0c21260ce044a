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

  void copy(int device, uint8_t* destination, const uint8_t* source, size_t bytes,
            cudaStream_t stream) {
    const std::lock_guard lock(mutex_);
    std::atomic<size_t> next{0};
    parallel_tasks(std::min(kWorkers, divide_up(bytes, kPieceBytes)), [&](size_t worker) {
      check(cudaSetDevice(device));
      size_t slot = 2 * worker;
      for (size_t at; (at = next.fetch_add(kPieceBytes)) < bytes; slot ^= 1) {
        const size_t size = std::min(kPieceBytes, bytes - at);
        uint8_t* const piece = memory_.data() + slot * kPieceBytes;
        sent_[slot].wait();
        std::memcpy(piece, source + at, size);
        check(cudaMemcpyAsync(destination + at, piece, size, cudaMemcpyHostToDevice, stream));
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
  if (type != cudaMemoryTypeDevice) count_upload(bytes);
  if (type != cudaMemoryTypeUnregistered || bytes <= kPieceBytes) {
    check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, stream));
    return;
  }
  int device = 0;
  check(cudaGetDevice(&device));
  StagingPool::of(device).copy(device, static_cast<uint8_t*>(destination),
                               static_cast<const uint8_t*>(source), bytes, stream);
}

void download(void* destination, const void* source, size_t bytes, cudaStream_t stream) {
  if (bytes != 0) check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, stream));
  check(cudaStreamSynchronize(stream));
}

}  // namespace g16::gpu
