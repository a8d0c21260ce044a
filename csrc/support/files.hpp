// Whole files: mapped for reading, buffered for writing.
#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <string>

#include "support/error.hpp"

namespace g16 {

class Mapping;

// Bytes, and the name that errors about them carry.
struct Source {
  std::string name;
  const uint8_t* data = nullptr;
  uint64_t size = 0;
  std::shared_ptr<const void> owner;  // Empty where the caller keeps the bytes alive.
  const Mapping* mapping = nullptr;
};

// A reader needed `missing` bytes more than it had before `end`.
struct CutShort : Error {
  CutShort(Error error, const uint8_t* end_, uint64_t missing_)
      : Error(std::move(error)), end(end_), missing(missing_) {}

  const uint8_t* end;
  uint64_t missing;
};

constexpr uint64_t kMaxPipeBytes = uint64_t{4} << 30;

// Pipes, which cannot be mapped, are read into memory. `is_whole` sees their bytes now and then as
// they arrive. It returns whether those are a whole file, or throws: CutShort if more may help.
Source map_file(const std::string& path, const std::function<bool(const Source&)>& is_whole = {});

// Stops counting a mapped file against this process's memory. Its bytes can still be read.
void release_pages(const Source& source);

// Throws if the file has been written to since it was mapped.
void expect_unchanged(const Source& source);

// Returns work(). If the file changes meanwhile, that is the error, whatever else went wrong.
template <class Work>
auto while_unchanged(const Source& source, const Work& work) {
  try {
    auto result = work();
    expect_unchanged(source);
    return result;
  } catch (const Error&) {
    expect_unchanged(source);
    throw;
  }
}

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
