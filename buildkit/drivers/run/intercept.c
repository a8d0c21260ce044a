/* Preloaded into every process of a `buildkit run`. A process that turns out to be a compiler
 * offers its work to our launcher before its main() starts, and goes on only if that is declined.
 *
 * Unlike shims on PATH, this also catches a compiler that is named by its full path, and leaves no
 * path of ours behind in a CMake cache or a cargo fingerprint. launch_server.py is the other end.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum { kFds = 64, kDeclined = -1 };

/* Matches gcc, g++-12, x86_64-linux-gnu-gcc-12.2 and the like. */
static int is_compiler(const char* path) {
  static const char* const names[] = {"nvcc", "gcc", "g++", "cc", "c++", "clang", "clang++"};
  const char* slash = strrchr(path, '/');
  const char* name = slash ? slash + 1 : path;
  size_t end = strlen(name), start, i;
  for (i = end; i > 0 && strchr("0123456789.", name[i - 1]);) --i;
  if (i > 0 && i < end && name[i - 1] == '-') end = i - 1;
  for (start = end; start > 0 && name[start - 1] != '-';) --start;
  for (i = 0; i < sizeof names / sizeof *names; ++i) {
    if (strlen(names[i]) == end - start && !memcmp(name + start, names[i], end - start)) return 1;
  }
  return 0;
}

/* CMake's trial compiles are thrown away, and it parses what they print. */
static int is_trial(void) {
  char folder[PATH_MAX];
  return getcwd(folder, sizeof folder) && strstr(folder, "/CMakeFiles/");
}

/* Sends "FIRST-ARGUMENT UMASK FD... \0PROGRAM", and those descriptors. */
static int send_offer(int server, const char* program, int first) {
  struct pollfd open_ones[kFds];
  union {
    struct cmsghdr head;
    char bytes[CMSG_SPACE(kFds * sizeof(int))];
  } control = {{0, SOL_SOCKET, SCM_RIGHTS}};
  char text[16 * kFds];
  mode_t mask = umask(0);
  int length = sprintf(text, "%d %u ", first, (unsigned)mask), count = 0, fd;
  umask(mask);
  for (fd = 0; fd < kFds; ++fd) open_ones[fd] = (struct pollfd){fd, 0, 0};
  if (poll(open_ones, kFds, 0) < 0) return 0;
  for (fd = 0; fd < kFds; ++fd) {
    if (fd == server || open_ones[fd].revents & POLLNVAL) continue;
    memcpy(CMSG_DATA(&control.head) + count++ * sizeof fd, &fd, sizeof fd);
    length += sprintf(text + length, "%d ", fd);
  }
  control.head.cmsg_len = CMSG_LEN(count * sizeof fd);
  struct iovec parts[] = {{text, (size_t)length + 1}, {(void*)program, strlen(program)}};
  struct msghdr offer = {NULL, 0, parts, 2, &control, CMSG_SPACE(count * sizeof fd), 0};
  return sendmsg(server, &offer, MSG_NOSIGNAL) > 0;
}

/* The step's exit status, or kDeclined. */
static int offer(const char* name, const char* program, int first) {
  struct sockaddr_un address = {AF_UNIX, ""};
  int server = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), status = kDeclined;
  socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
  strncpy(address.sun_path + 1, name, sizeof address.sun_path - 2);
  if (connect(server, (struct sockaddr*)&address, size) == 0 &&
      send_offer(server, program, first)) {
    status = 137; /* If the launcher is killed. */
    while (recv(server, &status, sizeof status, 0) < 0 && errno == EINTR) continue;
  }
  close(server);
  return status;
}

/* Whether buildkit has taken a file out of this folder, to have it made again. */
static int was_emptied(const char* folder) {
  const char* list = getenv("BUILDKIT_WITHDRAWN");
  char real[PATH_MAX], *line = NULL;
  size_t room = 0;
  int found = 0;
  FILE* file = list && realpath(folder, real) ? fopen(list, "re") : NULL;
  while (file && !found && getdelim(&line, &room, 0, file) > 0) {
    found = !strncmp(line, real, strlen(real)) && line[strlen(real)] == '/';
  }
  if (file) fclose(file);
  free(line);
  return found;
}

/* A recipe with a plain `mkdir` works from nothing, so it must not fail when we have it run again.
 */
int mkdir(const char* path, mode_t mode) {
  if (mkdirat(AT_FDCWD, path, mode) == 0) return 0;
  if (errno != EEXIST || strcmp(program_invocation_short_name, "mkdir")) return -1;
  return was_emptied(path) ? 0 : (errno = EEXIST, -1);
}

/* Nor must a plain `ln -s`, whose link is still there when we have its file made again. */
int symlinkat(const char* target, int folder, const char* path) {
  char present[PATH_MAX];
  const char* list = getenv("BUILDKIT_WITHDRAWN");
  if (syscall(SYS_symlinkat, target, folder, path) == 0) return 0;
  if (errno != EEXIST || strcmp(program_invocation_short_name, "ln")) return -1;
  ssize_t length = list && !access(list, F_OK) ? readlinkat(folder, path, present, PATH_MAX) : -1;
  int is_same = length == (ssize_t)strlen(target) && !memcmp(present, target, (size_t)length);
  return is_same ? 0 : (errno = EEXIST, -1);
}

__attribute__((constructor)) static void intercept(int argc, char** argv) {
  char* program = (char*)getauxval(AT_EXECFN);
  char* server = getenv("BUILDKIT_ENTRY");
  int first = 1, status, i;
  if (!program || !server || !server[0] || getenv("BUILDKIT_INSIDE")) return;
  if (!is_compiler(program) || is_trial()) return;
  /* For a wrapper script, the kernel has put the interpreter and its one option in front. */
  if (argc > 0 && !is_compiler(argv[0])) {
    for (i = 1; i < argc && i < 3 && first == 1; ++i) {
      if (!strcmp(argv[i], program)) first = i + 1;
    }
  }
  if ((status = offer(server, program, first)) != kDeclined) _exit(status);
  server[0] = 0; /* The compilers that this one starts work on its temporary files. */
}
