// Reads JSON into a tree. Numbers stay text, so that none is rounded.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"

namespace g16 {

// A view into the text that it was read from.
struct Json {
  enum Kind { kWord, kString, kList, kObject } kind = kWord;
  std::string_view name;   // As a member of an object.
  std::string_view value;  // Of a number, true, false or null; or a string's, with escapes left in.
  std::vector<Json> items;

  // The last of that name, as in JavaScript; null if there is none.
  const Json* member(std::string_view wanted) const {
    const Json* found = nullptr;
    for (const Json& item : items) found = item.name == wanted ? &item : found;
    return found;
  }
};

class JsonReader {
 public:
  // `subject` names the text in errors.
  static Json read(const char* text, const char* subject) {
    JsonReader reader(text, subject);
    const Json document = reader.value(0);
    reader.skip_space();
    if (*reader.at_ != '\0') reader.fail();
    return document;
  }

 private:
  static constexpr int kMaxDepth = 64;

  JsonReader(const char* text, const char* subject) : start_(text), at_(text), subject_(subject) {}

  Json value(int depth) {
    if (depth > kMaxDepth) fail();
    Json result;
    if (take('[')) {
      result.kind = Json::kList;
      for (bool first = true; more(']', first); first = false)
        result.items.push_back(value(depth + 1));
    } else if (take('{')) {
      result.kind = Json::kObject;
      for (bool first = true; more('}', first); first = false) {
        expect('"');
        const std::string_view name = rest_of_string();
        expect(':');
        result.items.push_back(value(depth + 1));
        result.items.back().name = name;
      }
    } else if (take('"')) {
      result.kind = Json::kString;
      result.value = rest_of_string();
    } else {
      result.value = word();
    }
    return result;
  }

  std::string_view word() {
    size_t size = std::strchr("-0123456789", *at_) ? std::strspn(at_, "0123456789+-.eE") : 0;
    for (const std::string_view known : {"true", "false", "null"})
      if (std::strncmp(at_, known.data(), known.size()) == 0) size = known.size();
    if (size == 0) fail();
    at_ += size;
    return {at_ - size, size};
  }

  std::string_view rest_of_string() {
    const char* const first = at_;
    for (; *at_ != '"'; ++at_) {
      if (*at_ == '\\') ++at_;
      if (*at_ == '\0') fail();
    }
    return {first, size_t(at_++ - first)};
  }

  bool more(char closing, bool first) {
    if (take(closing)) return false;
    if (!first) expect(',');
    return true;
  }

  void skip_space() { at_ += std::strspn(at_, " \t\r\n"); }

  bool take(char wanted) {
    skip_space();
    return *at_ == wanted && *at_++;
  }

  void expect(char wanted) {
    if (!take(wanted)) fail();
  }

  [[noreturn]] void fail() const {
    throw bad_input(subject_, text("it is not valid JSON, at byte ", at_ - start_),
                    "pass the whole text of the file, in UTF-8 with no byte-order mark");
  }

  const char *start_, *at_, *subject_;
};

}  // namespace g16
