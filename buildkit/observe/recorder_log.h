// The recorder's log, and the looks at files that fill it. observer.py reads it.
//
// An event is one append to the file named by BUILDKIT_RECORD: a kind letter, then a path or a
// name, then a NUL. Kinds r, d, t and x put "inode ctime " before the path, as seen at that time.
//
//   r  file read       d  folder listed      t  program or library loaded
//   a  path absent     D  folder present     f  file present, asked by CMake (F: by another)
//   w  path written    m  folder made        l  link resolved
//   e  variable read   x  program started    n  program sought on PATH     o  we lose sight here
//   c  shell argument  s  file read by a shell                             E  any variable read
//   v  program started without us                O  as o, in a program that the tracer leaves to us
//   u  mode or date set: the file's inode, and its ctime before and after
//
// Nothing is buffered, so the log is right across fork, vfork, exec and kill. If an event cannot
// be written the log is deleted: a log with a hole in it would pass for a complete one.

#pragma once

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "recorder_kernel.h"

static char log_path[PATH_MAX];
static int log_fd = -1;
static int is_shell, is_tracer, is_vouched_for;
static size_t scratch_length;  // The log's folder holds the step's temporary files.

static const char* lookup(char* const* environment, const char* name) {
  size_t length = strlen(name);
  for (; environment && *environment; ++environment) {
    if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=') {
      return *environment + length + 1;
    }
  }
  return NULL;
}

static int recording(void) {
  if (!log_path[0]) {
    const char* path = lookup(environ, "BUILDKIT_RECORD");
    if (!path || path[0] != '/' || strlen(path) >= sizeof log_path) return 0;
    scratch_length = (size_t)(strrchr(path, '/') - path) + 1;
    strcpy(log_path, path);
  }
  return 1;
}

static int is_scratch(const char* path) { return strncmp(path, log_path, scratch_length) == 0; }

static int raw_stat(int folder, const char* path, void* status, int flags) {
  return (int)KERNEL(SYS_newfstatat, folder, path, status, flags);
}

static long open_log(void) {
  return KERNEL(SYS_openat, AT_FDCWD, log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
}

static void emit(char kind, const struct stat* seen, const char* folder, const char* text) {
  if (!recording() || (is_tracer && !strchr("xna", kind))) return;
  if (kind == 'o' && is_vouched_for) kind = 'O';
  int saved = errno;
  size_t room = strlen(folder) + strlen(text) + 64;
  char event[room];
  int length =
      seen ? snprintf(event, room, "%c%llu %lld%09ld %s%s", kind, (unsigned long long)seen->st_ino,
                      (long long)seen->st_ctim.tv_sec, seen->st_ctim.tv_nsec, folder, text)
           : snprintf(event, room, "%c%s%s", kind, folder, text);
  errno = 0;
  if (KERNEL(SYS_write, log_fd, event, length + 1) != length + 1) {
    // Either the disk is full, or the program has closed our descriptor.
    long log = errno == EBADF ? open_log() : -1;
    if (log < 0 || KERNEL(SYS_write, log, event, length + 1) != length + 1) {
      KERNEL(SYS_unlinkat, AT_FDCWD, log_path, 0);
    }
    if (log >= 0) KERNEL(SYS_close, log);
  }
  errno = saved;
}

static void emit_path(char kind, const struct stat* seen, int folder, const char* path) {
  if (!path || !path[0] || !recording() || is_scratch(path)) return;
  int saved = errno;
  char base[PATH_MAX + 2] = "";
  if (path[0] != '/') {
    long length;
    if (folder == AT_FDCWD) {
      length = KERNEL(SYS_getcwd, base, PATH_MAX) - 1;
    } else {
      char link[32];
      snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
      length = KERNEL(SYS_readlinkat, AT_FDCWD, link, base, PATH_MAX);
    }
    if (length <= 0) {
      kind = 'o', seen = NULL, path = "it used a folder that has no name";
    } else {
      strcpy(base + length, "/");
    }
  }
  emit(kind, seen, base, path);
  errno = saved;
}

static void missed(int folder, const char* path) {
  int saved = errno;
  if (saved == ENOENT) emit_path('a', NULL, folder, path);
  if (saved != ENOTDIR) return;
  // A file that is opened as a folder, or named with a last slash, is there all the same.
  struct stat status;
  char* bare = strdupa(path);
  for (size_t end = strlen(bare); end > 1 && bare[end - 1] == '/';) bare[--end] = 0;
  emit_path(raw_stat(folder, bare, &status, 0) == 0 ? 'f' : 'a', NULL, folder, bare);
  errno = saved;
}

// A write in the same clock tick as the last one would leave ctime as it is. Waiting the tick out
// before the caller reads makes every later write visible.
static void await_next_tick(const struct stat* status) {
  for (int tries = 0; tries < 12; ++tries) {
    struct timespec now, pause = {0, 1000000};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (now.tv_sec != status->st_ctim.tv_sec || now.tv_nsec > status->st_ctim.tv_nsec) return;
    nanosleep(&pause, NULL);
  }
}

static int opened(int fd, int folder, const char* path, int writes) {
  int saved = errno;
  struct stat status;
  if (fd < 0) {
    if (!writes) missed(folder, path);
  } else if (writes) {
    emit_path('w', NULL, folder, path);
  } else if (path && recording() && !is_scratch(path) &&
             raw_stat(fd, "", &status, AT_EMPTY_PATH) == 0) {
    if (S_ISDIR(status.st_mode)) emit_path('D', NULL, folder, path);
    if (S_ISREG(status.st_mode)) {
      if (strncmp(path, "/proc/", 6) != 0) await_next_tick(&status);
      emit_path('r', &status, folder, path);
      if (is_shell) emit_path('s', NULL, folder, path);
    }
  }
  errno = saved;
  return fd;
}

static void probed(int folder, const char* path) {
  int saved = errno;
  struct stat status;
  if (!path || !path[0] || is_tracer) return;
  if (raw_stat(folder, path, &status, 0) != 0) {
    missed(folder, path);
  } else if (S_ISDIR(status.st_mode)) {
    emit_path('D', NULL, folder, path);
  } else {
    emit_path(strcmp(program_invocation_short_name, "cmake") ? 'F' : 'f', NULL, folder, path);
  }
  errno = saved;
}

static void seen_as(char kind, int folder, const char* path) {
  int saved = errno;
  struct stat status;
  if (raw_stat(folder, path, &status, 0) == 0) {
    emit_path(kind, &status, folder, path);
  } else {
    missed(folder, path);
  }
  errno = saved;
}
