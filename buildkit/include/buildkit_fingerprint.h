/* Lets a library or program report the fingerprint that `buildkit inspect` prints for it.
 *
 * The value is read at run time from the note that buildkit fills in after the link, so it cannot
 * be newer than the code around it. Header-only, for C99 and C++, on Linux.
 */
#ifndef BUILDKIT_FINGERPRINT_H_
#define BUILDKIT_FINGERPRINT_H_

#include <elf.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if UINTPTR_MAX > 0xffffffffu
typedef Elf64_Ehdr buildkit_elf_header_;
typedef Elf64_Phdr buildkit_elf_segment_;
#else
typedef Elf32_Ehdr buildkit_elf_header_;
typedef Elf32_Phdr buildkit_elf_segment_;
#endif

#ifdef __cplusplus
extern "C" {
#endif
/* The linker points this at the ELF header of whichever module the caller ends up in. */
extern const buildkit_elf_header_ buildkit_this_module_ __asm__("__ehdr_start")
    __attribute__((visibility("hidden")));
#ifdef __cplusplus
}
#endif

/* Finds the link note among `size` bytes of notes, and returns its 32 fingerprint bytes. */
static inline const unsigned char* buildkit_find_link_note_(const unsigned char* notes,
                                                            size_t size) {
  size_t at = 0;
  while (at + 12 <= size) {
    uint32_t head[3]; /* Name size, payload size, type. */
    size_t payload;
    memcpy(head, notes + at, sizeof head);
    if (head[0] > size || head[1] > size) break;
    payload = at + 12 + ((head[0] + 3u) & ~3u);
    if (payload + head[1] > size) break;
    /* The payload of every version starts with a 4-byte version, then the fingerprint. */
    if (head[2] == 0x4b4e494cu && head[0] == 9 && head[1] >= 36 &&
        memcmp(notes + at + 12, "buildkit", 9) == 0) {
      return notes + payload + 4;
    }
    at = payload + ((head[1] + 3u) & ~3u);
  }
  return NULL;
}

/* Writes the fingerprint of the library or program that contains the caller, as 64 hex digits and
 * a NUL, and returns 1. If buildkit did not link it, writes an empty string and returns 0. */
static inline int buildkit_fingerprint(char hex[65]) {
  const buildkit_elf_header_* header = &buildkit_this_module_;
  const buildkit_elf_segment_* segments;
  uintptr_t bias;
  size_t i, byte;
  __asm__("" : "+r"(header)); /* The module extends past the header that the compiler knows of. */
  bias = (uintptr_t)header;
  segments = (const buildkit_elf_segment_*)(bias + header->e_phoff);
  hex[0] = '\0';
  for (i = 0; i < header->e_phnum; ++i) {
    if (segments[i].p_type == PT_LOAD) {
      bias -= segments[i].p_vaddr - segments[i].p_offset;
      break;
    }
  }
  for (i = 0; i < header->e_phnum; ++i) {
    const unsigned char* digest;
    unsigned filled = 0;
    if (segments[i].p_type != PT_NOTE || segments[i].p_align > 4) continue;
    digest = buildkit_find_link_note_((const unsigned char*)(bias + segments[i].p_vaddr),
                                      segments[i].p_memsz);
    if (!digest) continue;
    for (byte = 0; byte < 32; ++byte) {
      filled |= digest[byte];
      hex[2 * byte] = "0123456789abcdef"[digest[byte] >> 4];
      hex[2 * byte + 1] = "0123456789abcdef"[digest[byte] & 15];
    }
    hex[filled ? 64 : 0] = '\0';
    return filled != 0;
  }
  return 0;
}

#endif /* BUILDKIT_FINGERPRINT_H_ */
