#include "support/parallel.hpp"

#include <sched.h>

#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "support/cpu_quota.hpp"

namespace g16 {
namespace {

std::atomic<unsigned> thread_limit{0};

}  // namespace

unsigned thread_count() {
  cpu_set_t allowed;
  const unsigned cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? CPU_COUNT(&allowed)
                             : std::max(1u, std::thread::hardware_concurrency());
  static const unsigned quota = cpu_quota();
  const unsigned limit = thread_limit;
  return std::min({cores, quota ? quota : cores, limit ? limit : cores});
}

void set_thread_limit(unsigned count) { thread_limit = count; }

void parallel_tasks(size_t count, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next{0};
  std::mutex failure_mutex;
  std::exception_ptr failure;
  size_t failed_task = count;

  const auto drain = [&] {
    for (size_t i; (i = next++) < count;) {
      try {
        task(i);
      } catch (...) {
        next = count;  // Every lower task has been taken already.
        const std::lock_guard lock(failure_mutex);
        if (i < failed_task) {
          failed_task = i;
          failure = std::current_exception();
        }
      }
    }
  };

  const size_t wanted = count < 2 ? count : std::min<size_t>(count, thread_count());
  std::vector<std::thread> helpers;
  helpers.reserve(wanted);
  try {
    while (helpers.size() + 1 < wanted) helpers.emplace_back(drain);
  } catch (const std::system_error&) {  // Out of threads: those that we have do the work.
  }
  drain();
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace g16
