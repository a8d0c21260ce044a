// Spreads work over the CPU's cores.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

namespace g16 {

// The cores that we may run on, within any cgroup's quota and the limit below.
unsigned thread_count();

// 0 lifts the limit.
void set_thread_limit(unsigned count);

// Runs task(0) to task(count - 1). If some throw, rethrows the lowest one's exception, so an error
// always names the first bad element.
void parallel_tasks(size_t count, const std::function<void(size_t)>& task);

// Runs work(begin, end) over [0, count), in pieces of `grain`.
template <class Work>
void parallel_ranges(size_t count, size_t grain, const Work& work) {
  parallel_tasks((count + grain - 1) / grain,
                 [&](size_t piece) { work(piece * grain, std::min(count, (piece + 1) * grain)); });
}

// Runs work(i) for each i in [0, count), where each costs about a multiplication.
template <class Work>
void parallel_for(size_t count, const Work& work) {
  parallel_ranges(count, 1 << 13, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) work(i);
  });
}

}  // namespace g16
