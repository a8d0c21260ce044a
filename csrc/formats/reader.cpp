#include "formats/reader.hpp"

#include <utility>

namespace g16 {

bool starts_with(const Source& source, const std::string& prefix) {
  return source.size >= prefix.size() &&
         std::memcmp(source.data, prefix.data(), prefix.size()) == 0;
}

Error wrong_kind(const Source& source, const std::string& wanted) {
  const auto error = [&](const char* found, const char* fix) {
    return bad_input(source.name, text("is ", found, ", not ", wanted), fix);
  };
  if (source.size == 0) return error("empty", "fetch or generate it again");
  if (starts_with(source, "version https://git-lfs")) {
    return error("a Git LFS pointer", "run `git lfs pull`");
  }
  if (starts_with(source, "<")) return error("a web page", "its download failed: fetch it again");
  if (starts_with(source, "\x1f\x8b") || starts_with(source, "PK\x03\x04") ||
      starts_with(source, "\x28\xb5\x2f\xfd")) {
    return error("compressed", "unpack it first");
  }
  const std::pair<std::string, const char*> kinds[] = {
      {"zkey", "a proving key (.zkey)"},
      {"wtns", "a witness (.wtns)"},
      {"r1cs", "a circuit (.r1cs)"},
      {"ptau", "a ceremony (.ptau)"},
      {{"\0asm", 4}, "a witness generator (.wasm)"},
      {"{", "JSON"},
      {"[", "JSON"}};
  for (const auto& [magic, kind] : kinds) {
    if (starts_with(source, magic)) return error(kind, "check the order of the arguments");
  }
  return error("in a format that we do not know", "check the path and the order of the arguments");
}

}  // namespace g16
