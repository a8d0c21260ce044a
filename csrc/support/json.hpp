// Writes the JSON reports of the C API.
#pragma once

#include <charconv>
#include <string>
#include <type_traits>
#include <vector>

namespace g16 {

class JsonObject {
 public:
  // Takes strings, numbers, booleans, objects and vectors of those.
  template <class Value>
  JsonObject& set(const std::string& name, const Value& value) {
    members_ += (members_.empty() ? "" : ",") + encode(name) + ":" + encode(value);
    return *this;
  }

  std::string str() const { return "{" + members_ + "}"; }

  static std::string encode(const JsonObject& object) { return object.str(); }

  static std::string encode(const std::string& value) {
    std::string quoted = "\"";
    for (const unsigned char c : value) {
      if (c < 0x20 || c == '"' || c == '\\') {
        quoted += {'\\', 'u', '0', '0', char('0' + c / 16), "0123456789abcdef"[c % 16]};
      } else {
        quoted += char(c);
      }
    }
    return quoted + '"';
  }

  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  static std::string encode(Number value) {
    if constexpr (std::is_same_v<Number, bool>) {
      return value ? "true" : "false";
    } else {
      char digits[32];  // to_chars, because printf follows the host program's locale.
      return {digits, std::to_chars(digits, digits + sizeof digits, value).ptr};
    }
  }

  template <class Item>
  static std::string encode(const std::vector<Item>& items) {
    std::string joined;
    for (const Item& item : items) joined += (joined.empty() ? "" : ",") + encode(item);
    return "[" + joined + "]";
  }

 private:
  std::string members_;
};

}  // namespace g16
