// A zeroed array whose pages are first touched by whichever thread fills them. std::vector would
// touch gigabytes on one thread.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <type_traits>

namespace g16 {

template <class T>
class HostArray {
  static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= alignof(max_align_t));

 public:
  HostArray() = default;

  explicit HostArray(size_t count)
      : items_(static_cast<T*>(std::calloc(count + 1, sizeof(T)))), count_(count) {
    if (!items_) throw std::bad_alloc();
    constexpr uintptr_t kHugePage = 2 << 20;
    const uintptr_t first = (uintptr_t(data()) + kHugePage - 1) / kHugePage * kHugePage;
    const uintptr_t end = uintptr_t(data() + count);
    if (first + kHugePage < end)
      madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
  }

  T* data() const { return items_.get(); }
  uint8_t* bytes() const { return reinterpret_cast<uint8_t*>(data()); }
  size_t size() const { return count_; }
  T& operator[](size_t i) const { return data()[i]; }

 private:
  struct Free {
    void operator()(T* items) const { std::free(items); }
  };

  std::unique_ptr<T, Free> items_;
  size_t count_ = 0;
};

}  // namespace g16
