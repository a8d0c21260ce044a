// Reads a file's bytes in order, never past their end.
#pragma once

#include <cstring>
#include <string>

#include "support/error.hpp"
#include "support/files.hpp"

namespace g16 {

class Reader {
 public:
  // `part` says in errors which part of the file these bytes are.
  Reader(std::string file, std::string part, const uint8_t* data, uint64_t size)
      : file_(std::move(file)), part_(std::move(part)), data_(data), left_(size) {}

  const uint8_t* position() const { return data_; }
  uint64_t left() const { return left_; }

  // The next `count` items of `size` bytes.
  const uint8_t* take(uint64_t count, uint64_t size) {
    if (count > left_ / size) {
      throw CutShort{bad_input(file_,
                               text(part_, " is cut short: it needs ", count * size,
                                    " more bytes and has ", left_),
                               "the file is incomplete: fetch or generate it again"),
                     data_ + left_, count * size - left_};
    }
    const uint8_t* const taken = data_;
    data_ += count * size;
    left_ -= count * size;
    return taken;
  }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(1, sizeof value), sizeof value);
    return value;
  }

  void rename(std::string part) { part_ = std::move(part); }

  void expect_end() const {
    if (left_ != 0) throw damaged(text("has ", left_, " bytes more than its counts explain"));
  }

  Error damaged(const std::string& problem) const {
    return bad_input(file_, part_ + " " + problem,
                     "the file is damaged: fetch or generate it again");
  }

 private:
  std::string file_, part_;
  const uint8_t* data_;
  uint64_t left_;
};

// map_file, with a pipe refused as soon as `parse` refuses what has arrived.
template <class Parse>
Source map_file_for(const std::string& path, const Parse& parse) {
  return map_file(path, [&](const Source& arrived) { return parse(arrived), true; });
}

bool starts_with(const Source& source, const std::string& prefix);

// Says what the file is instead of `wanted`, such as "a proving key".
Error wrong_kind(const Source& source, const std::string& wanted);

}  // namespace g16
