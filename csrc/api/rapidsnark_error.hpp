// How rapidsnark's calls report an error: as one line in the caller's buffer.
#pragma once

#include <cstdio>

#include "groth16.h"

namespace g16 {

inline void write_last_error(char* buffer, size_t size) {
  const g16_error& last = *g16_last_error();
  if (buffer == nullptr) return;
  std::snprintf(buffer, size, "%s%s%s; %s", last.subject, *last.subject ? ": " : "", last.cause,
                last.fix);
}

}  // namespace g16
