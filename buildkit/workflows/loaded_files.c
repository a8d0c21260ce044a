// An LD_AUDIT library: appends the path of each program and library that a process loads to the
// file named by BUILDKIT_LOADED, each ended by a NUL. It watches no calls, so it slows none.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

unsigned la_objopen(struct link_map* map, Lmid_t name_space, uintptr_t* cookie) {
  (void)name_space;
  (void)cookie;
  char path[PATH_MAX];
  const char* log = getenv("BUILDKIT_LOADED");
  if (!log || !realpath(map->l_name[0] ? map->l_name : "/proc/self/exe", path)) return 0;
  int descriptor = open(log, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (descriptor >= 0) {
    ssize_t written = write(descriptor, path, strlen(path) + 1);
    (void)written;  // A lost line makes the run count as not having used the build.
    close(descriptor);
  }
  return 0;
}
