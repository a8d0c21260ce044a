// Logs the calls that a program makes through syscall(), as Node and Rust do for statx.

#pragma once

#include "recorder_log.h"

// Linux gives its newer calls one number on every architecture; older headers lack the names.
enum { kIoUringSetup = 425, kOpenAt2 = 437, kAccessAt2 = 439 };

static int changed(long result, char kind, int folder, const char* path) {
  if (result >= 0) emit_path(kind, NULL, folder, path);
  return (int)result;
}

static int opened_with(int fd, int folder, const char* path, int flags) {
  if ((flags & O_TMPFILE) == O_TMPFILE) return fd;
  // Read-write without creation may only read: log both, and the reader sees what changed.
  if ((flags & O_ACCMODE) == O_RDWR && !(flags & (O_TRUNC | O_EXCL))) opened(fd, folder, path, 0);
  return opened(fd, folder, path, (flags & O_ACCMODE) != O_RDONLY);
}

static void starting(const char* program, int searches, char* const* environment) {
  const char* preload = lookup(environment, "LD_PRELOAD");
  const char* log = lookup(environment, "BUILDKIT_RECORD");
  if (!recording()) return;
  if (!preload || !strstr(preload, "recorder") || !log || strcmp(log, log_path) != 0) {
    emit('v', NULL, "", program);
  }
  if (searches && !strchr(program, '/')) {
    emit('n', NULL, "", program);
  } else {
    seen_as('x', AT_FDCWD, program);
  }
}

static void starting_at(int folder, const char* path, char* const* environment) {
  char link[32], program[PATH_MAX] = "";
  if (path[0] == '/' || folder == AT_FDCWD) return starting(path, 0, environment);
  snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
  if (path[0] || KERNEL(SYS_readlinkat, AT_FDCWD, link, program, sizeof program - 1) <= 0) {
    return emit('o', NULL, "it started a program through a descriptor", "");
  }
  starting(program, 0, environment);
}

#ifdef HOOKS_SYSCALL

// A call may be given no path or a bad one, to learn whether the kernel has it.
static void log_call(long number, const long* a, long result) {
  if (result < 0 && errno != ENOENT && errno != ENOTDIR) return;
#define AT(i) (int)a[i], (const char*)a[i + 1]
#define HERE(i) AT_FDCWD, (const char*)a[i]
  // clang-format off
  switch (number) {
    case SYS_statx: case SYS_newfstatat: case SYS_faccessat: case kAccessAt2: probed(AT(0)); break;
    case SYS_openat: opened_with((int)result, AT(0), (int)a[2]); break;
    case kOpenAt2: opened_with((int)result, AT(0), (int)*(const long*)a[2]); break;
    case SYS_getdents64: seen_as('d', (int)a[0], "."); break;
    case SYS_readlinkat: result < 0 ? missed(AT(0)) : emit_path('l', NULL, AT(0)); break;
    case SYS_mkdirat: changed(result, 'm', AT(0)); break;
    case SYS_unlinkat: changed(result, 'w', AT(0)); break;
    case SYS_truncate: changed(result, 'w', HERE(0)); break;
    case SYS_symlinkat: changed(result, 'w', AT(1)); break;
    case SYS_linkat: seen_as('r', AT(0)), changed(result, 'w', AT(2)); break;
    case SYS_renameat: case SYS_renameat2: changed(changed(result, 'w', AT(0)), 'w', AT(2)); break;
#ifdef SYS_open
    case SYS_stat: case SYS_lstat: case SYS_access: probed(HERE(0)); break;
    case SYS_open: opened_with((int)result, HERE(0), (int)a[1]); break;
    case SYS_getdents: seen_as('d', (int)a[0], "."); break;
    case SYS_readlink: result < 0 ? missed(HERE(0)) : emit_path('l', NULL, HERE(0)); break;
    case SYS_mkdir: changed(result, 'm', HERE(0)); break;
    case SYS_creat: case SYS_unlink: changed(result, 'w', HERE(0)); break;
    case SYS_symlink: changed(result, 'w', HERE(1)); break;
    case SYS_link: seen_as('r', HERE(0)), changed(result, 'w', HERE(1)); break;
    case SYS_rename: changed(changed(result, 'w', HERE(0)), 'w', HERE(1)); break;
#endif
  }
  // clang-format on
}

long hook_syscall(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");
long hook_syscall(long number, long a, long b, long c, long d, long e, long f) {
  const long arguments[] = {a, b, c, d};
  // Nothing can see into a ring. Many kernels refuse one, so programs know how to do without.
  if (number == kIoUringSetup && recording()) return errno = ENOSYS, -1;
  if (number == SYS_execve && a) starting((const char*)a, 0, (char* const*)c);
  if (number == SYS_execveat && b) starting_at((int)a, (const char*)b, (char* const*)d);
  long result = kernel_call(number, a, b, c, d, e, f);
  log_call(number, arguments, result);
  return result;
}

#endif
