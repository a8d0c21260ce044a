#include "support/mapping.hpp"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <system_error>

#include "support/error.hpp"

namespace g16 {

// Watches are reused and never freed, so that the handler can walk them without a lock.
struct Mapping::Watch {
  std::atomic<uintptr_t> begin{0}, size{0};
  std::atomic<bool> taken{true}, cut_short{false};
  Watch* next = nullptr;
};

namespace {

std::atomic<Mapping::Watch*> watches{nullptr};
struct sigaction earlier_action;

bool replace_with_zeros(uintptr_t address) {
  for (Mapping::Watch* watch = watches; watch != nullptr; watch = watch->next) {
    const uintptr_t begin = watch->begin, size = watch->size;
    if (begin == 0 || begin != watch->begin || address - begin >= size) continue;
    watch->cut_short = true;
    return mmap(reinterpret_cast<void*>(begin), size, PROT_READ,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED;
  }
  return false;
}

void on_bus_error(int number, siginfo_t* details, void* context) {
  const int saved_errno = errno;
  const bool is_fault = details->si_code > 0;  // Else some process sent it.
  const bool mended = is_fault && replace_with_zeros(uintptr_t(details->si_addr));
  errno = saved_errno;
  if (mended || (earlier_action.sa_handler == SIG_IGN && !is_fault)) return;
  if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
    signal(number, SIG_DFL);
    raise(number);
  } else if (earlier_action.sa_flags & SA_SIGINFO) {
    earlier_action.sa_sigaction(number, details, context);
  } else {
    earlier_action.sa_handler(number);
  }
}

Mapping::Watch* take_watch() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action{};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    sigaction(SIGBUS, &action, &earlier_action);
  });
  for (Mapping::Watch* watch = watches; watch != nullptr; watch = watch->next) {
    if (!watch->taken.exchange(true)) return watch;
  }
  auto* const watch = new Mapping::Watch;
  watch->next = watches;
  while (!watches.compare_exchange_weak(watch->next, watch)) {
  }
  return watch;
}

}  // namespace

Mapping::Mapping(const std::string& path, int descriptor, const struct stat& status)
    : descriptor_(descriptor),
      status_(status),
      watch_(take_watch()),
      address_(mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, descriptor, 0)) {
  if (address_ == MAP_FAILED) {
    const int cause = errno;
    watch_->taken = false;
    close(descriptor);
    if (cause != ENOMEM) {
      throw bad_input(path, "cannot be read: " + std::generic_category().message(cause),
                      "check the path and its permissions");
    }
    throw Error(G16_OUT_OF_MEMORY, path,
                text("no address space is left to map its ", status.st_size, " bytes"),
                "raise the limit on virtual memory (ulimit -v)");
  }
  watch_->cut_short = false;
  watch_->size = status.st_size;
  watch_->begin = uintptr_t(address_);
}

Mapping::~Mapping() {
  watch_->begin = 0;
  watch_->taken = false;
  munmap(address_, status_.st_size);
  close(descriptor_);
}

bool Mapping::has_changed() const {
  struct stat now;
  return watch_->cut_short || fstat(descriptor_, &now) != 0 || now.st_size != status_.st_size ||
         now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec;
}

void Mapping::release_pages() const { madvise(address_, status_.st_size, MADV_DONTNEED); }

}  // namespace g16
