// What each system call says about files, pipes and servers.

#pragma once

#include <errno.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "tracer_log.h"

enum { kTrackedFds = 256 };

struct Process {
  pid_t pid;
  int threads, is_leaving, is_recorded, asks_nothing, needs_no_ring;
  // A descriptor is logged at its first read, and at its first write after each new input.
  unsigned inputs, written_at[kTrackedFds];
  char was_read[kTrackedFds];
};

struct Call {
  long number;
  uint64_t arguments[6];
  char kind;  // The event that success gives, or 0.
  int flags, existed;
  char path[kPathRoom], source[kPathRoom];
};

// Before a build looks at a file that is not `settled`, buildkit may withdraw it.
static int questions = -1;
static struct Set settled;
static const char* settled_folders[4];  // Wherever they stand in a path.

static void ask_about(struct Process* process, const char* path) {
  char text[kPathRoom + 16], answer = 0;
  struct stat status;
  if (questions < 0 || process->asks_nothing) return;
  for (const char** folder = settled_folders; *folder; ++folder) {
    if (strstr(path, *folder)) return;
  }
  uint64_t hash = hash_of(path, strlen(path));
  if (has(&settled, hash) || lstat(path, &status) != 0 || S_ISDIR(status.st_mode)) return;
  int length = snprintf(text, sizeof text, "%d %s", (int)process->pid, path);
  fflush(log_file);  // The answer may rest on all that has happened so far.
  ssize_t got = send(questions, text, (size_t)length, MSG_NOSIGNAL);
  while (got >= 0 && (got = read(questions, &answer, 1)) < 0 && errno == EINTR) got = 0;
  if (got <= 0) questions = -1;
  if (answer == 'f') add(&settled, hash);
  process->asks_nothing = answer == 'p';
}

static void took(struct Process* process, char kind, const char* path) {
  ++process->inputs;
  if (path[0] == '/') emit(kind, process->pid, path);
}

static void forget_fd(struct Process* process, uint64_t fd) {
  if (fd < kTrackedFds) process->was_read[fd] = 0, process->written_at[fd] = 0;
}

static int is_pipe(const char* path) { return strncmp(path, "pipe:", 5) == 0; }

static void reads_fd(struct Process* process, pid_t tid, int fd, char kind) {
  char path[kPathRoom];
  if (fd < 0 || (fd < kTrackedFds && process->was_read[fd])) return;
  if (fd < kTrackedFds) process->was_read[fd] = 1;
  path_of_fd(tid, fd, path);
  if (is_pipe(path)) emit('i', process->pid, path);
  took(process, kind, path);
}

static void writes_fd(struct Process* process, pid_t tid, int fd, uint64_t size) {
  char path[kPathRoom];
  if (fd < 0 || (fd < kTrackedFds && process->written_at[fd] == process->inputs + 1)) return;
  path_of_fd(tid, fd, path);
  if (is_pipe(path) && fd > 2 && size == 1) return;  // A jobserver's token, or a wake-up.
  if (fd < kTrackedFds) process->written_at[fd] = process->inputs + 1;
  if (path[0] == '/' || is_pipe(path)) emit(is_pipe(path) ? 'p' : 'w', process->pid, path);
}

static void names(struct Process* process, pid_t tid, int folder, uint64_t address, char* out) {
  if (!path_at(tid, folder, address, out) && errno != EFAULT && errno != ESRCH && errno != ENOENT) {
    emit('o', process->pid, "its memory cannot be read");
  }
}

// libuv would do its work in a ring that no tracer sees. Unknown flags make it do without.
static void sets_up_ring(struct Process* process, pid_t tid, uint64_t parameters) {
  if (!process->needs_no_ring ||
      ptrace(PTRACE_POKEDATA, tid, (void*)(parameters + 8), (void*)-1L)) {
    emit('o', process->pid, "it uses io_uring");
  }
}

static void connects(pid_t tid, struct Call* call) {
  struct sockaddr_un address = {0};
  size_t size = call->arguments[2] < sizeof address ? call->arguments[2] : sizeof address - 1;
  if (!peek(tid, call->arguments[1], &address, size)) return;
  if (address.sun_family == AF_UNIX) {
    call->kind = 'k';
    strcpy(call->path, address.sun_path + !address.sun_path[0]);
  }
}

static void on_entry(struct Process* process, pid_t tid, struct Call* call) {
  const uint64_t* a = call->arguments;
  struct stat status;
#define PATH(event, folder, address) \
  (call->kind = event, names(process, tid, (int)(folder), address, call->path))
#define SOURCE(folder, address) names(process, tid, (int)(folder), address, call->source)
  call->kind = 0;
  // clang-format off
  switch (call->number) {
    case SYS_read: case SYS_readv: case SYS_pread64: case SYS_preadv: case SYS_preadv2:
      reads_fd(process, tid, (int)a[0], 'r'); break;
    case SYS_getdents64: reads_fd(process, tid, (int)a[0], 'd'); break;
    case SYS_write: writes_fd(process, tid, (int)a[0], a[2]); break;
    case SYS_writev: case SYS_pwrite64: case SYS_pwritev: case SYS_pwritev2: case SYS_ftruncate:
    case SYS_fallocate: case SYS_vmsplice: writes_fd(process, tid, (int)a[0], 0); break;
    case SYS_sendfile:
      reads_fd(process, tid, (int)a[1], 'r'), writes_fd(process, tid, (int)a[0], 0); break;
    case SYS_copy_file_range: case SYS_splice:
      reads_fd(process, tid, (int)a[0], 'r'), writes_fd(process, tid, (int)a[2], 0); break;
    case SYS_ioctl:  // FICLONE
      if ((unsigned)a[1] != 0x40049409) break;
      reads_fd(process, tid, (int)a[2], 'r'), writes_fd(process, tid, (int)a[0], 0); break;
    case SYS_mmap:
      if (a[3] & MAP_ANONYMOUS) break;
      reads_fd(process, tid, (int)a[4], 'r');
      if (a[3] & MAP_SHARED && a[2] & PROT_WRITE) writes_fd(process, tid, (int)a[4], 0);
      break;
    case SYS_close: forget_fd(process, a[0]); break;
    case SYS_dup3: forget_fd(process, a[1]); break;
    case 436:  // close_range
      for (uint64_t fd = a[0]; fd < kTrackedFds; ++fd) forget_fd(process, fd);
      break;
    case SYS_openat: PATH('O', a[0], a[1]), call->flags = (int)a[2]; break;
    case 437: PATH('O', a[0], a[1]), peek(tid, a[2], &call->flags, sizeof(int)); break;  // openat2
    case SYS_newfstatat: case SYS_statx: case SYS_faccessat: case 439:  // faccessat2
      PATH('F', a[0], a[1]); break;
    case SYS_chdir: PATH('F', AT_FDCWD, a[0]); break;
    case SYS_readlinkat: PATH('l', a[0], a[1]); break;
    case SYS_execve: PATH('X', AT_FDCWD, a[0]); break;
    case SYS_execveat: PATH('X', a[0], a[1]); break;
    case SYS_mkdirat: PATH('m', a[0], a[1]); break;
    case SYS_mknodat: PATH('q', a[0], a[1]); break;
    case SYS_unlinkat: PATH('u', a[0], a[1]); break;
    case SYS_symlinkat: PATH('s', a[1], a[2]); break;
    case SYS_truncate: PATH('w', AT_FDCWD, a[0]); break;
    case SYS_renameat: case SYS_renameat2: SOURCE(a[0], a[1]), PATH('>', a[2], a[3]); break;
    case SYS_linkat: SOURCE(a[0], a[1]), PATH('h', a[2], a[3]); break;
    case SYS_utimensat: case SYS_fchmodat: case SYS_fchownat:
      PATH('c', a[0], a[1]);
      if (!call->path[0]) path_of_fd(tid, (int)a[0], call->path);
      break;
    case SYS_fchmod: call->kind = 'c', path_of_fd(tid, (int)a[0], call->path); break;
    case SYS_connect: connects(tid, call); break;
    case 425: sets_up_ring(process, tid, a[1]); break;  // io_uring_setup
    case SYS_chroot: case SYS_pivot_root: case SYS_mount: case SYS_setns:
    case SYS_open_by_handle_at: call->kind = 'o', strcpy(call->path, "it sees other folders"); break;
#ifdef SYS_open
    case SYS_open: PATH('O', AT_FDCWD, a[0]), call->flags = (int)a[1]; break;
    case SYS_creat: PATH('O', AT_FDCWD, a[0]), call->flags = O_CREAT | O_WRONLY | O_TRUNC; break;
    case SYS_stat: case SYS_lstat: case SYS_access: PATH('F', AT_FDCWD, a[0]); break;
    case SYS_getdents: reads_fd(process, tid, (int)a[0], 'd'); break;
    case SYS_dup2: forget_fd(process, a[1]); break;
    case SYS_readlink: PATH('l', AT_FDCWD, a[0]); break;
    case SYS_mkdir: PATH('m', AT_FDCWD, a[0]); break;
    case SYS_mknod: PATH('q', AT_FDCWD, a[0]); break;
    case SYS_unlink: case SYS_rmdir: PATH('u', AT_FDCWD, a[0]); break;
    case SYS_symlink: PATH('s', AT_FDCWD, a[1]); break;
    case SYS_rename: SOURCE(AT_FDCWD, a[0]), PATH('>', AT_FDCWD, a[1]); break;
    case SYS_link: SOURCE(AT_FDCWD, a[0]), PATH('h', AT_FDCWD, a[1]); break;
    case SYS_chmod: case SYS_utime: case SYS_utimes: PATH('c', AT_FDCWD, a[0]); break;
#endif
  }
  // clang-format on
  if (!call->kind || !call->path[0]) {
    call->kind = 0;
  } else if (call->kind == 'F') {
    ask_about(process, call->path);
  } else if (call->kind == 'O') {
    call->existed = !(call->flags & O_CREAT) || stat(call->path, &status) == 0;
  } else if (call->kind == '>') {
    call->existed = lstat(call->path, &status) == 0;
  }
}

static void opened(struct Process* process, struct Call* call, long fd) {
  int mode = call->flags & O_ACCMODE;
  forget_fd(process, (uint64_t)fd);
  if (call->path[0] != '/' || (call->flags & O_TMPFILE) == O_TMPFILE) return;
  if (!call->existed || (call->flags & O_TRUNC && mode != O_RDONLY)) {
    emit(call->existed ? 't' : 'n', process->pid, call->path);
  } else {
    // The read itself is logged too, for the process that makes it and by the file's real path.
    took(process, mode == O_RDONLY && !(call->flags & (O_PATH | O_DIRECTORY)) ? 'r' : 'F',
         call->path);
  }
}

// A file that is opened as a folder, or named with a last slash, fails as a missing one does.
static int is_there_as_file(char* path) {
  size_t length = strlen(path);
  if (length > 2 && strcmp(path + length - 2, "/.") == 0) path[--length] = 0;
  while (length > 1 && path[length - 1] == '/') path[--length] = 0;
  return access(path, F_OK) == 0;
}

static void on_return(struct Process* process, struct Call* call, long result) {
  char kind = call->kind;
  int looks = kind && strchr("OFlX", kind);
  if (kind == 'l' && result == -EINVAL) kind = 'F', result = 0;
  if (looks && result == -ENOTDIR && is_there_as_file(call->path)) kind = 'F', result = 0;
  if (result < 0 || !kind || kind == 'X') {
    if (looks && (result == -ENOENT || result == -ENOTDIR)) took(process, 'a', call->path);
  } else if (kind == 'O') {
    opened(process, call, result);
  } else if (looks) {
    took(process, kind, call->path);
  } else {
    if (kind == '>' && call->existed) emit('t', process->pid, call->path);
    if (kind == '>' || kind == 'h') emit('<', process->pid, call->source);
    emit(kind, process->pid, call->path);
  }
  call->kind = 0;
}
