// The one exception that we throw. The C API turns it into a status and g16_last_error().
#pragma once

#include <exception>
#include <string>
#include <type_traits>
#include <utility>

#include "groth16.h"

namespace g16 {

struct Error : std::exception {
  Error(g16_status status_, std::string subject_, std::string cause_, std::string fix_)
      : status(status_),
        subject(std::move(subject_)),
        cause(std::move(cause_)),
        fix(std::move(fix_)) {}

  const char* what() const noexcept override { return cause.c_str(); }

  g16_status status;
  std::string subject, cause, fix;
};

inline Error bad_input(std::string subject, std::string cause, std::string fix) {
  return {G16_BAD_INPUT, std::move(subject), std::move(cause), std::move(fix)};
}

inline Error rejected(std::string subject, std::string cause, std::string fix) {
  return {G16_REJECTED, std::move(subject), std::move(cause), std::move(fix)};
}

// Joins strings and integers.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  const auto append = [&](const auto& part) {
    if constexpr (std::is_integral_v<std::decay_t<decltype(part)>>) {
      joined += std::to_string(part);
    } else {
      joined += part;
    }
  };
  (append(parts), ...);
  return joined;
}

}  // namespace g16
