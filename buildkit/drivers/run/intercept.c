/* Preloaded into every process of a `buildkit run`. A process that turns out to be a compiler is
 * replaced by our launcher before its main() starts.
 *
 * Unlike shims on PATH, this also catches a compiler that is named by its full path, and leaves no
 * path of ours behind in a CMake cache or a cargo fingerprint.
 */
#define _GNU_SOURCE
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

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

__attribute__((constructor)) static void intercept(int argc, char** argv, char** environment) {
  char* program = (char*)getauxval(AT_EXECFN);
  char* python = getenv("BUILDKIT_PYTHON");
  char* entry = getenv("BUILDKIT_ENTRY");
  char** command;
  int first = 1, i;
  if (!program || !python || !entry || getenv("BUILDKIT_INSIDE")) return;
  if (!is_compiler(program) || is_trial()) return;
  /* For a wrapper script, the kernel has put the interpreter and its one option in front. */
  if (argc > 0 && !is_compiler(argv[0])) {
    for (i = 1; i < argc && i < 3 && first == 1; ++i) {
      if (!strcmp(argv[i], program)) first = i + 1;
    }
  }
  command = (char**)calloc((size_t)argc + 5, sizeof *command);
  if (command) {
    command[0] = python;
    command[1] = (char*)"-IS";
    command[2] = entry;
    command[3] = program;
    for (i = first; i < argc; ++i) command[4 + i - first] = argv[i];
    execve(python, command, environment);
  }
  perror("buildkit: cannot start the launcher");
  _exit(127);
}
