// The tracer's log, and the looks into a stopped process that fill it. trace.py reads it.
//
// An event is a kind letter, a process id, a space, a text and a NUL. Paths are absolute.
//
//   P  forked; the text is its parent    X  started this program      A  one of its arguments
//   C  its folder                        E  its environment's number  V  a variable, at first use
//   Q  ended with this status            o  we lose sight of it       Z  the log is complete
//   r  file read         w  file written      n  file created         t  file emptied
//   F  path present      a  path absent       d  folder listed        l  link read
//   m  folder made       u  path removed      s  link made            c  dates or mode changed
//   <  source of the next event               >  renamed to           h  hard link made
//   i  pipe read         p  pipe written      1  pipe that is its standard output
//   k  local server asked                     q  named pipe made

#pragma once

#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { kPathRoom = 2 * PATH_MAX + 2 };

static FILE* log_file;

static void emit(char kind, pid_t pid, const char* text) {
  fprintf(log_file, "%c%d %s%c", kind, (int)pid, text, 0);
}

static void emit_number(char kind, pid_t pid, unsigned long long number) {
  fprintf(log_file, "%c%d %llu%c", kind, (int)pid, number, 0);
}

static void* need(void* memory) {
  if (!memory) perror("buildkit"), _exit(125);
  return memory;
}

// A set of 64-bit hashes of texts.
struct Set {
  uint64_t* slots;
  size_t room, count;
};

static uint64_t hash_of(const char* data, size_t size) {
  uint64_t hash = 14695981039346656037u;
  while (size--) hash = (hash ^ (unsigned char)*data++) * 1099511628211u;
  return hash ? hash : 1;
}

static uint64_t* slot_for(const struct Set* set, uint64_t hash) {
  size_t at = (size_t)(hash >> 16) % set->room;
  while (set->slots[at] && set->slots[at] != hash) at = (at + 1) % set->room;
  return set->slots + at;
}

static int has(const struct Set* set, uint64_t hash) { return set->room && *slot_for(set, hash); }

static void add(struct Set* set, uint64_t hash) {
  if (2 * set->count >= set->room) {
    struct Set larger = {NULL, 4 * set->room + 1021, set->count};
    larger.slots = need(calloc(larger.room, sizeof hash));
    for (size_t i = 0; i < set->room; ++i) {
      if (set->slots[i]) *slot_for(&larger, set->slots[i]) = set->slots[i];
    }
    free(set->slots);
    *set = larger;
  }
  set->count += !has(set, hash);
  *slot_for(set, hash) = hash;
}

// The whole of a file, with a NUL after it. The caller frees it.
static char* read_whole(const char* path, size_t* size) {
  size_t room = 16384;
  char* data = need(malloc(room + 1));
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  *size = 0;
  for (ssize_t got; fd >= 0 && (got = read(fd, data + *size, room - *size)) > 0;) {
    if ((*size += (size_t)got) == room) data = need(realloc(data, (room *= 2) + 1));
  }
  if (fd >= 0) close(fd);
  data[*size] = 0;
  return data;
}

static int peek(pid_t tid, uint64_t address, void* out, size_t size) {
  struct iovec here = {out, size}, there = {(void*)(uintptr_t)address, size};
  return process_vm_readv(tid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

static int peek_text(pid_t tid, uint64_t address, char* out) {
  // In pieces that end on a boundary, since the next page may not be there.
  for (size_t done = 0; done < PATH_MAX;) {
    size_t piece = 512 - (address + done) % 512;
    if (piece > PATH_MAX - done) piece = PATH_MAX - done;
    if (!peek(tid, address + done, out + done, piece)) return 0;
    if (memchr(out + done, 0, piece)) return 1;
    done += piece;
  }
  return 0;
}

// What /proc/TID/NAME leads to. Empty if that cannot be told.
static size_t link_in_proc(pid_t tid, const char* name, char* out) {
  char link[64];
  snprintf(link, sizeof link, "/proc/%d/%s", (int)tid, name);
  ssize_t length = readlink(link, out, PATH_MAX);
  out[length = length < 0 ? 0 : length] = 0;
  return (size_t)length;
}

static size_t path_of_fd(pid_t tid, int fd, char* out) {
  char name[32];
  snprintf(name, sizeof name, "fd/%d", fd);
  return link_in_proc(tid, fd == AT_FDCWD ? "cwd" : name, out);
}

// The path at `address`, made absolute. Empty if the call names a descriptor and no path.
// Returns 0 if the process's memory is closed to us.
static int path_at(pid_t tid, int folder, uint64_t address, char* out) {
  char given[PATH_MAX + 1];
  const char* rest = given;
  int fd;
  out[0] = 0;
  if (!address) return 1;
  if (!peek_text(tid, address, given)) return 0;
  if (sscanf(given, "/proc/self/fd/%d", &fd) == 1 || sscanf(given, "/dev/fd/%d", &fd) == 1 ||
      (fd = 0, !strcmp(given, "/dev/stdin"))) {
    if (!strchr(given + 9 + 5 * (given[1] == 'p'), '/')) return path_of_fd(tid, fd, out), 1;
  }
  if (given[0] == '/' || !given[0]) return strcpy(out, given), 1;
  size_t length = path_of_fd(tid, folder, out);
  if (!length) return 0;
  while (rest[0] == '.' && rest[1] == '/') rest += 2;
  sprintf(out + length, "/%s", rest);
  return 1;
}
