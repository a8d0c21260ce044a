// Preloaded under CMake and its commands, to let the driver answer from the store. go_between.py is
// the other end.
//
// A question is one packet: 'p' and the path of a program that has just started, or 's' and
// the path of a download script that it is about to read. The answer is any number of packets for
// standard output ('1') and error ('2'), then 'x' and a status. No answer means "carry on".

#undef _FILE_OFFSET_BITS
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

// The recorder must not take any of this for the step's own doing, hence the raw calls.
static const char* variable(const char* name_and_equals) {
  size_t length = strlen(name_and_equals);
  for (char** each = environ; each && *each; ++each) {
    if (strncmp(*each, name_and_equals, length) == 0) return *each + length;
  }
  return NULL;
}

static void write_all(int fd, const char* data, long size) {
  while (size > 0) {
    long written = write(fd, data, (size_t)size);
    if (written < 0 && errno != EINTR) return;
    if (written > 0) data += written, size -= written;
  }
}

// Returns the status, or -1 if there was no answer.
static int ask(char kind, const char* path) {
  static char packet[1 << 15];
  struct sockaddr_un address = {AF_UNIX, ""};
  const char* socket_path = variable("BUILDKIT_GO_BETWEEN=");
  if (!socket_path || strlen(socket_path) >= sizeof address.sun_path) return -1;
  strcpy(address.sun_path, socket_path);
  int status = -1, driver = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (driver < 0) return -1;
  if (strlen(path) < PATH_MAX && syscall(SYS_connect, driver, &address, sizeof address) == 0) {
    write_all(driver, packet, snprintf(packet, sizeof packet, "%c%s", kind, path));
    long size;
    while ((size = read(driver, packet, sizeof packet)) > 0 || (size < 0 && errno == EINTR)) {
      if (size < 0) continue;
      if (packet[0] == 'x') {
        status = (unsigned char)packet[1];
        break;
      }
      write_all(packet[0] - '0', packet + 1, size - 1);
    }
  }
  close(driver);
  return status;
}

__attribute__((constructor)) static void on_start(void) {
  const char* program = (const char*)getauxval(AT_EXECFN);
  int saved = errno;
  int asks = program && (variable("BUILDKIT_PROBES=") || strcmp(basename(program), "git") == 0);
  int status = asks ? ask('p', program) : -1;
  if (status >= 0) _exit(status);
  errno = saved;
}

static int is_download_script(const char* path) {
  const char* leaf = strrchr(path, '/');
  const char* suffix = strrchr(path, '.');
  if (!leaf || !suffix || strcmp(suffix, ".cmake") != 0) return 0;
  return strstr(leaf, "-gitclone.") || strstr(leaf, "/download-") || strstr(leaf, "/verify-") ||
         strstr(leaf, "/extract-");
}

// If the driver has done the script's work, CMake gets an empty one.
FILE* fopen(const char* path, const char* mode) {
  static FILE* (*next)(const char*, const char*);
  if (!next) *(void**)&next = dlsym(RTLD_NEXT, "fopen64");
  FILE* stream = next(path, mode);
  if (!stream || mode[0] != 'r' || strcmp(program_invocation_short_name, "cmake") != 0) {
    return stream;
  }
  if (!is_download_script(path) || ask('s', path) != 0) return stream;
  fclose(stream);
  return next("/dev/null", mode);
}
FILE* fopen64(const char* path, const char* mode) __attribute__((alias("fopen")));
