// Whole files: mapped for reading, buffered for writing.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>

namespace g16 {

// Bytes, and the name that errors about them carry.
struct Source {
  std::string name;
  const uint8_t* data = nullptr;
  uint64_t size = 0;
  std::shared_ptr<const void> owner;  // Empty where the caller keeps the bytes alive.
  bool is_mapped = false;
};

// Pipes, which cannot be mapped, are read into memory.
Source map_file(const std::string& path);

// Stops counting a mapped file against this process's memory. Its bytes can still be read.
void release_pages(const Source& source);

class OutputFile {
 public:
  explicit OutputFile(std::string path);

  void write(const void* bytes, uint64_t size);

  template <class... Values>
  void put(const Values&... values) {
    (write(&values, sizeof values), ...);
  }

  // Reports what the last writes could not.
  void close();

 private:
  [[noreturn]] void fail() const;

  std::string path_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_;
};

}  // namespace g16
