// A file mapped for reading, which cannot kill the process when another program truncates it.
//
// Reading past a file's new end raises SIGBUS. A handler puts zeros in the mapping's place and
// notes that it did. Signals about other addresses go to the handler that was there before.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>

namespace g16 {

class Mapping {
 public:
  // Takes the descriptor, of a regular file that is not empty.
  Mapping(const std::string& path, int descriptor, const struct stat& status);
  Mapping(const Mapping&) = delete;
  ~Mapping();

  const uint8_t* data() const { return static_cast<const uint8_t*>(address_); }

  // Whether the file has been written to, so that some of what was read may be wrong.
  bool has_changed() const;

  // Stops counting the pages against this process's memory. They can still be read.
  void release_pages() const;

  struct Watch;

 private:
  int descriptor_;
  struct stat status_;
  Watch* watch_;
  void* address_;
};

}  // namespace g16
