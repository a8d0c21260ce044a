// Stands between a process and the C library, to log what it reads, probes and writes. It is loaded
// with LD_PRELOAD.

#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "recorder_syscall.h"

// Defines `symbol` under a private C name, clear of the declarations in libc's headers.
#define HOOK(type, symbol, ...)                     \
  type hook_##symbol(__VA_ARGS__) __asm__(#symbol); \
  type hook_##symbol(__VA_ARGS__)
#define ALIAS(symbol, to) \
  extern __typeof__(hook_##to) hook_##symbol __asm__(#symbol) __attribute__((alias(#to)))
#define NEXT(symbol)                             \
  __extension__({                                \
    static void* next;                           \
    if (!next) next = dlsym(RTLD_NEXT, #symbol); \
    (__typeof__(&hook_##symbol))next;            \
  })

// Opening files.

static int open_file(int folder, const char* path, int flags, mode_t mode) {
  return opened_with((int)KERNEL(SYS_openat, folder, path, flags, mode), folder, path, flags);
}

#define MODE_ARGUMENT(flags)                \
  va_list rest;                             \
  va_start(rest, flags);                    \
  mode_t mode = va_arg(rest, unsigned int); \
  va_end(rest)

HOOK(int, open, const char* path, int flags, ...) {
  MODE_ARGUMENT(flags);
  return open_file(AT_FDCWD, path, flags, mode);
}
HOOK(int, openat, int folder, const char* path, int flags, ...) {
  MODE_ARGUMENT(flags);
  return open_file(folder, path, flags, mode);
}
HOOK(int, creat, const char* path, mode_t mode) {
  return open_file(AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode);
}
ALIAS(open64, open);
ALIAS(__open_2, open);
ALIAS(__open64_2, open);
ALIAS(openat64, openat);
ALIAS(__openat_2, openat);
ALIAS(__openat64_2, openat);
ALIAS(creat64, creat);

static FILE* opened_stream(FILE* stream, const char* path, const char* mode) {
  int fd = stream ? fileno(stream) : -1;
  if (mode[0] == 'r') opened(fd, AT_FDCWD, path, 0);
  if (mode[0] != 'r' || strchr(mode, '+')) opened(fd, AT_FDCWD, path, 1);
  return stream;
}
HOOK(FILE*, fopen, const char* path, const char* mode) {
  return opened_stream(NEXT(fopen)(path, mode), path, mode);
}
HOOK(FILE*, freopen, const char* path, const char* mode, FILE* stream) {
  return opened_stream(NEXT(freopen)(path, mode, stream), path, mode);
}
ALIAS(fopen64, fopen);
ALIAS(freopen64, freopen);

// Probing paths. Programs built against an older glibc call the __x variants.

HOOK(int, fstatat, int folder, const char* path, void* status, int flags) {
  probed(folder, path);
  return raw_stat(folder, path, status, flags);
}
HOOK(int, stat, const char* path, void* status) { return hook_fstatat(AT_FDCWD, path, status, 0); }
HOOK(int, lstat, const char* path, void* status) {
  return hook_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
HOOK(int, __xstat, int version, const char* path, void* status) {
  return (void)version, hook_stat(path, status);
}
HOOK(int, __lxstat, int version, const char* path, void* status) {
  return (void)version, hook_lstat(path, status);
}
HOOK(int, __fxstatat, int version, int folder, const char* path, void* status, int flags) {
  return (void)version, hook_fstatat(folder, path, status, flags);
}
HOOK(int, statx, int folder, const char* path, int flags, unsigned mask, void* status) {
  probed(folder, path);
  return NEXT(statx)(folder, path, flags, mask, status);
}
HOOK(int, faccessat, int folder, const char* path, int mode, int flags) {
  probed(folder, path);
  return NEXT(faccessat)(folder, path, mode, flags);
}
HOOK(int, access, const char* path, int mode) {
  probed(AT_FDCWD, path);
  return (int)KERNEL(SYS_faccessat, AT_FDCWD, path, mode);
}
HOOK(int, eaccess, const char* path, int mode) {
  return hook_faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}
ALIAS(fstatat64, fstatat);
ALIAS(stat64, stat);
ALIAS(lstat64, lstat);
ALIAS(__xstat64, __xstat);
ALIAS(__lxstat64, __lxstat);
ALIAS(__fxstatat64, __fxstatat);
ALIAS(euidaccess, eaccess);

// A program that resolves a link opens the target next, and the link itself would go unseen.

static int is_spelled_as(const char* path, const char* resolved) {
  char folder[PATH_MAX];
  if (path[0] == '/') return strcmp(path, resolved) == 0;
  long length = KERNEL(SYS_getcwd, folder, sizeof folder) - 1;
  return length > 0 && strncmp(resolved, folder, (size_t)length) == 0 && resolved[length] == '/' &&
         strcmp(resolved + length + 1, path) == 0;
}

HOOK(char*, realpath, const char* path, char* out) {
  char resolved[PATH_MAX];
  if (!NEXT(realpath)(path, resolved)) return missed(AT_FDCWD, path), NULL;
  if (!is_spelled_as(path, resolved)) emit_path('l', NULL, AT_FDCWD, path);
  return out ? strcpy(out, resolved) : strdup(resolved);
}
HOOK(char*, canonicalize_file_name, const char* path) { return hook_realpath(path, NULL); }
HOOK(ssize_t, readlinkat, int folder, const char* path, char* out, size_t size) {
  ssize_t length = KERNEL(SYS_readlinkat, folder, path, out, size);
  if (length >= 0) emit_path('l', NULL, folder, path);
  if (length < 0) missed(folder, path);
  return length;
}
HOOK(ssize_t, readlink, const char* path, char* out, size_t size) {
  return hook_readlinkat(AT_FDCWD, path, out, size);
}
HOOK(int, chdir, const char* path) {
  probed(AT_FDCWD, path);
  emit_path('l', NULL, AT_FDCWD, path);
  return (int)KERNEL(SYS_chdir, path);
}
ALIAS(__realpath_chk, realpath);
ALIAS(__readlink_chk, readlink);
ALIAS(__readlinkat_chk, readlinkat);

// Listing folders.

HOOK(DIR*, opendir, const char* path) {
  // A recursive glob of the sources must not find CMake's test programs in our work trees.
  const char* leaf = strrchr(path, '/');
  if (leaf && strcmp(leaf, "/.buildkit") == 0) return errno = ENOENT, NULL;
  seen_as('d', AT_FDCWD, path);
  return NEXT(opendir)(path);
}
HOOK(DIR*, fdopendir, int fd) {
  seen_as('d', fd, ".");
  return NEXT(fdopendir)(fd);
}
HOOK(int, scandir, const char* path, void* list, void* filter, void* order) {
  seen_as('d', AT_FDCWD, path);
  return NEXT(scandir)(path, list, filter, order);
}
HOOK(int, scandirat, int folder, const char* path, void* list, void* filter, void* order) {
  seen_as('d', folder, path);
  return NEXT(scandirat)(folder, path, list, filter, order);
}
HOOK(ssize_t, getdents64, int fd, void* entries, size_t size) {
  seen_as('d', fd, ".");
  return KERNEL(SYS_getdents64, fd, entries, size);
}
HOOK(ssize_t, getdirentries, int fd, void* entries, size_t size, void* position) {
  seen_as('d', fd, ".");
  return NEXT(getdirentries)(fd, entries, size, position);
}
HOOK(int, wordexp, const char* words, void* found, int flags) {
  if (strpbrk(words, "*?[$`~")) emit('o', NULL, "it expanded ", words);
  return NEXT(wordexp)(words, found, flags);
}
HOOK(int, glob, const char* pattern, int flags, void* on_error, void* found) {
  const char* wild = strpbrk(pattern, "*?[{");
  const char* slash = strrchr(pattern, '/');
  if (!wild) {
    probed(AT_FDCWD, pattern);
  } else if (slash && wild < slash) {
    emit('o', NULL, "it searched folders for ", pattern);
  } else {
    seen_as('d', AT_FDCWD, slash ? strndupa(pattern, (size_t)(slash - pattern) + 1) : ".");
  }
  return NEXT(glob)(pattern, flags, on_error, found);
}
HOOK(int, nftw, const char* path, void* visit, int descriptors, int flags) {
  emit('o', NULL, "it walked the folder ", path);
  return NEXT(nftw)(path, visit, descriptors, flags);
}
HOOK(int, ftw, const char* path, void* visit, int descriptors) {
  emit('o', NULL, "it walked the folder ", path);
  return NEXT(ftw)(path, visit, descriptors);
}
HOOK(void*, fts_open, char* const* paths, int options, void* order) {
  if (paths[0]) emit('o', NULL, "it walked the folder ", paths[0]);
  return NEXT(fts_open)(paths, options, order);
}
ALIAS(scandir64, scandir);
ALIAS(scandirat64, scandirat);
ALIAS(getdirentries64, getdirentries);
ALIAS(ftw64, ftw);
ALIAS(fts64_open, fts_open);
ALIAS(glob64, glob);
ALIAS(nftw64, nftw);

// Making, moving and removing paths.

HOOK(int, renameat2, int from_folder, const char* from, int folder, const char* to, int flags) {
  int result = flags ? NEXT(renameat2)(from_folder, from, folder, to, flags)
                     : (int)KERNEL(SYS_renameat, from_folder, from, folder, to);
  return changed(changed(result, 'w', from_folder, from), 'w', folder, to);
}
HOOK(int, renameat, int from_folder, const char* from, int folder, const char* to) {
  return hook_renameat2(from_folder, from, folder, to, 0);
}
HOOK(int, rename, const char* from, const char* to) {
  return hook_renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}
HOOK(int, linkat, int from_folder, const char* from, int folder, const char* to, int flags) {
  int result = (int)KERNEL(SYS_linkat, from_folder, from, folder, to, flags);
  if (result == 0) seen_as('r', from_folder, from);
  return changed(result, 'w', folder, to);
}
HOOK(int, link, const char* from, const char* to) {
  return hook_linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}
HOOK(int, symlinkat, const char* target, int folder, const char* path) {
  return changed((int)KERNEL(SYS_symlinkat, target, folder, path), 'w', folder, path);
}
HOOK(int, symlink, const char* target, const char* path) {
  return hook_symlinkat(target, AT_FDCWD, path);
}
HOOK(int, unlinkat, int folder, const char* path, int flags) {
  return changed((int)KERNEL(SYS_unlinkat, folder, path, flags), 'w', folder, path);
}
HOOK(int, unlink, const char* path) { return hook_unlinkat(AT_FDCWD, path, 0); }
HOOK(int, remove, const char* path) { return changed(NEXT(remove)(path), 'w', AT_FDCWD, path); }
HOOK(int, truncate, const char* path, off_t size) {
  return changed(KERNEL(SYS_truncate, path, size), 'w', AT_FDCWD, path);
}
ALIAS(truncate64, truncate);
HOOK(int, mkdirat, int folder, const char* path, mode_t mode) {
  return changed((int)KERNEL(SYS_mkdirat, folder, path, mode), 'm', folder, path);
}
HOOK(int, mkdir, const char* path, mode_t mode) { return hook_mkdirat(AT_FDCWD, path, mode); }
HOOK(int, mkostemps, char* name, int suffix, int flags) {
  return changed(NEXT(mkostemps)(name, suffix, flags), 'w', AT_FDCWD, name);
}
HOOK(int, mkostemp, char* name, int flags) { return hook_mkostemps(name, 0, flags); }
HOOK(int, mkstemps, char* name, int suffix) { return hook_mkostemps(name, suffix, 0); }
HOOK(int, mkstemp, char* name) { return hook_mkostemps(name, 0, 0); }
HOOK(char*, mkdtemp, char* name) {
  return changed(NEXT(mkdtemp)(name) ? 0 : -1, 'm', AT_FDCWD, name) == 0 ? name : NULL;
}
ALIAS(mkostemps64, mkostemps);
ALIAS(mkostemp64, mkostemp);
ALIAS(mkstemps64, mkstemps);
ALIAS(mkstemp64, mkstemp);

// Setting a mode or a date, as CMake does to files that it has read. It must not pass for an edit.

static int restamp(long call, int folder, const char* path, long value, int flags) {
  struct stat before, after;
  char text[96];
  int is_known = path && raw_stat(folder, path, &before, flags) == 0;
  int result = (int)KERNEL(call, folder, path, value, flags);
  if (result == 0 && is_known && raw_stat(folder, path, &after, flags) == 0) {
    snprintf(text, sizeof text, "%llu %lld%09ld %lld%09ld", (unsigned long long)before.st_ino,
             (long long)before.st_ctim.tv_sec, before.st_ctim.tv_nsec,
             (long long)after.st_ctim.tv_sec, after.st_ctim.tv_nsec);
    emit('u', NULL, "", text);
  }
  return result;
}
HOOK(int, chmod, const char* path, mode_t mode) {
  return restamp(SYS_fchmodat, AT_FDCWD, path, mode, 0);
}
HOOK(int, fchmodat, int folder, const char* path, mode_t mode, int flags) {
  if (flags) return NEXT(fchmodat)(folder, path, mode, flags);
  return restamp(SYS_fchmodat, folder, path, mode, 0);
}
HOOK(int, utimensat, int folder, const char* path, const void* dates, int flags) {
  return restamp(SYS_utimensat, folder, path, (long)dates, flags);
}

// The environment.

HOOK(char*, getenv, const char* name) {
  emit('e', NULL, "", name);
  return (char*)lookup(environ, name);
}
ALIAS(secure_getenv, getenv);

// Starting programs.

HOOK(int, execve, const char* path, char* const* argv, char* const* environment) {
  starting(path, 0, environment);
  return (int)KERNEL(SYS_execve, path, argv, environment);
}
HOOK(int, execveat, int folder, const char* path, char* const* argv, char* const* environment,
     int flags) {
  starting_at(folder, path, environment);
  return (int)KERNEL(SYS_execveat, folder, path, argv, environment, flags);
}
HOOK(int, fexecve, int fd, char* const* argv, char* const* environment) {
  return hook_execveat(fd, "", argv, environment, AT_EMPTY_PATH);
}
HOOK(int, execvpe, const char* name, char* const* argv, char* const* environment) {
  starting(name, 1, environment);
  return NEXT(execvpe)(name, argv, environment);
}
HOOK(int, execv, const char* path, char* const* argv) { return hook_execve(path, argv, environ); }
HOOK(int, execvp, const char* name, char* const* argv) { return hook_execvpe(name, argv, environ); }

#define LIST_ARGUMENTS(first)          \
  va_list rest;                        \
  size_t count = 1;                    \
  va_start(rest, first);               \
  while (va_arg(rest, char*)) ++count; \
  va_end(rest);                        \
  char* argv[count + 1];               \
  argv[0] = first;                     \
  va_start(rest, first);               \
  for (size_t i = 1; i <= count; ++i) argv[i] = va_arg(rest, char*)

HOOK(int, execl, const char* path, char* first, ...) {
  LIST_ARGUMENTS(first);
  va_end(rest);
  return hook_execv(path, argv);
}
HOOK(int, execle, const char* path, char* first, ...) {
  LIST_ARGUMENTS(first);
  char* const* environment = va_arg(rest, char* const*);
  va_end(rest);
  return hook_execve(path, argv, environment);
}
HOOK(int, execlp, const char* name, char* first, ...) {
  LIST_ARGUMENTS(first);
  va_end(rest);
  return hook_execvp(name, argv);
}
HOOK(int, system, const char* command) {
  starting("/bin/sh", 0, environ);
  return NEXT(system)(command);
}
HOOK(FILE*, popen, const char* command, const char* mode) {
  starting("/bin/sh", 0, environ);
  return NEXT(popen)(command, mode);
}
HOOK(int, posix_spawn, pid_t* pid, const char* path, const void* actions, const void* attributes,
     char* const* argv, char* const* environment) {
  starting(path, 0, environment);
  return NEXT(posix_spawn)(pid, path, actions, attributes, argv, environment);
}
HOOK(int, posix_spawnp, pid_t* pid, const char* name, const void* actions, const void* attributes,
     char* const* argv, char* const* environment) {
  starting(name, 1, environment);
  return NEXT(posix_spawnp)(pid, name, actions, attributes, argv, environment);
}
HOOK(int, posix_spawn_file_actions_addopen, void* actions, int fd, const char* path, int flags,
     mode_t mode) {
  if ((flags & O_ACCMODE) == O_RDONLY) {
    seen_as('r', AT_FDCWD, path);
  } else {
    emit_path('w', NULL, AT_FDCWD, path);
  }
  return NEXT(posix_spawn_file_actions_addopen)(actions, fd, path, flags, mode);
}

// The loader opens libraries by itself, so they are listed at the start, and again before any
// may be gone.

static int log_library(struct dl_phdr_info* library, size_t size, void* skipped) {
  (void)size;
  int* skip = skipped;
  if (--*skip < 0 && strchr(library->dlpi_name, '/')) seen_as('t', AT_FDCWD, library->dlpi_name);
  return 0;
}

static int libraries_at_start;

static void log_later_libraries(void) {
  int skip = libraries_at_start;
  dl_iterate_phdr(log_library, &skip);
}

HOOK(int, dlclose, void* library) {
  log_later_libraries();
  return NEXT(dlclose)(library);
}

static int is_among(const char* name, const char* const* names) {
  while (*names && strcmp(*names, name) != 0) ++names;
  return *names != NULL;
}

// A shell takes its variables without getenv, but the text that it runs has to name them.
static void log_shell(int argc, char** argv) {
  static const char* const shells[] = {"sh", "dash", "bash", "ksh", "zsh", NULL};
  const char* name = program_invocation_short_name;
  is_shell = is_among(name, shells);
  for (int i = 1; is_shell && i < argc; ++i) {
    if (strchr(argv[i], '$')) emit('c', NULL, "", argv[i]);
  }
  if (strcmp(name, "env") == 0 && (argc == 1 || argv[argc - 1][0] == '-')) emit('E', NULL, "", "");
}

// These make many calls, and all of them through the C library. Stopping them at each would make a
// configure or a nested build several times as slow, so a tracer above us is told not to.
static void vouch_for_program(const char* path) {
  static const char* const plain[] = {"cmake", "ninja",    "cc1", "cc1plus", "as",
                                      "ar",    "ranlib",   "ld",  "ld.bfd",  "cicc",
                                      "ptxas", "cudafe++", NULL};
  const char* dash = strrchr(basename(path), '-');
  const char* name = dash ? dash + 1 : basename(path);
  const char* tracer = lookup(environ, "BUILDKIT_TRACER");
  is_tracer = tracer && strcmp(tracer, path) == 0;
  is_vouched_for = tracer && log_fd >= 0 && is_among(name, plain);
  if (is_vouched_for) KERNEL(SYS_close, -777);  // tracer.c knows this number.
}

__attribute__((constructor)) static void on_start(int argc, char** argv) {
  int saved = errno, skip = 0;
  char program[PATH_MAX] = "";
  long log = recording() ? open_log() : -1;
  if (log >= 0) {  // Moved far from the numbers that programs and shells pick for themselves.
    log_fd = (int)KERNEL(SYS_fcntl, log, F_DUPFD_CLOEXEC, 777);
    KERNEL(SYS_close, log);
  }
  seen_as('x', AT_FDCWD, (const char*)getauxval(AT_EXECFN));
  if (KERNEL(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1) > 0) {
    seen_as('t', AT_FDCWD, program);
  }
  vouch_for_program(program);
  log_shell(argc, argv);
  dl_iterate_phdr(log_library, &skip);
  libraries_at_start = -skip;
  errno = saved;
}

__attribute__((destructor)) static void on_exit_(void) { log_later_libraries(); }
