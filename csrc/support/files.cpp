#include "support/files.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "support/mapping.hpp"

namespace g16 {
namespace {

std::string system_message() { return std::generic_category().message(errno); }

Error unreadable(const std::string& path) {
  return bad_input(path, "cannot be read: " + system_message(),
                   "check the path and its permissions");
}

Error too_long_for_a_pipe(const std::string& path) {
  return bad_input(path, text("is over ", kMaxPipeBytes >> 30, " GiB, the limit for pipes"),
                   "save it to a file, and name that");
}

Source read_pipe(const std::string& path, FILE* file,
                 const std::function<bool(const Source&)>& is_whole) {
  std::unique_ptr<void, void (*)(void*)> bytes(nullptr, std::free);
  Source source{path, nullptr, 0, nullptr};
  for (uint64_t wanted = 1 << 12;; wanted = std::min(2 * wanted, kMaxPipeBytes + 1)) {
    auto* const grown = static_cast<uint8_t*>(std::realloc(bytes.get(), wanted));
    if (grown == nullptr) throw std::bad_alloc();
    static_cast<void>(bytes.release());
    bytes.reset(grown);
    source.data = grown;
    source.size += std::fread(grown + source.size, 1, wanted - source.size, file);
    if (std::ferror(file)) throw unreadable(path);
    if (source.size > kMaxPipeBytes) throw too_long_for_a_pipe(path);
    try {
      if (source.size < wanted || (is_whole && is_whole(source))) break;
    } catch (const CutShort& cut) {
      if (cut.end != source.data + source.size) throw;  // Within a part that has all arrived.
      if (cut.missing > kMaxPipeBytes - source.size) throw too_long_for_a_pipe(path);
    }
  }
  source.owner = std::move(bytes);
  return source;
}

}  // namespace

Source map_file(const std::string& path, const std::function<bool(const Source&)>& is_whole) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  struct stat status;
  if (!file || fstat(fileno(file.get()), &status) != 0) throw unreadable(path);
  if (S_ISFIFO(status.st_mode)) return read_pipe(path, file.get(), is_whole);
  if (!S_ISREG(status.st_mode)) {
    throw bad_input(path, S_ISDIR(status.st_mode) ? "is a folder" : "is a device", "name a file");
  }
  if (status.st_size == 0) return {path, nullptr, 0, nullptr};
  const int descriptor = fcntl(fileno(file.get()), F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) throw unreadable(path);
  const auto mapping = std::make_shared<Mapping>(path, descriptor, status);
  return {path, mapping->data(), uint64_t(status.st_size), mapping, mapping.get()};
}

void release_pages(const Source& source) {
  if (source.mapping != nullptr) source.mapping->release_pages();
}

void expect_unchanged(const Source& source) {
  if (source.mapping == nullptr || !source.mapping->has_changed()) return;
  throw bad_input(source.name, "was overwritten or cut short while it was in use",
                  "load it again; to replace a file that is in use, rename a new one over it");
}

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "wbe"), std::fclose) {
  if (!file_) fail();
}

void OutputFile::write(const void* bytes, uint64_t size) {
  if (size != 0 && std::fwrite(bytes, 1, size, file_.get()) != size) fail();
}

void OutputFile::close() {
  if (std::fclose(file_.release()) != 0) fail();
}

void OutputFile::fail() const {
  throw Error(G16_FAULT, path_, "cannot be written: " + system_message(),
              "check the folder, its permissions and the free space");
}

}  // namespace g16
