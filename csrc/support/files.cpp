#include "support/files.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>
#include <vector>

#include "support/error.hpp"

namespace g16 {
namespace {

std::string system_message() { return std::generic_category().message(errno); }

Error unreadable(const std::string& path) {
  return bad_input(path, "cannot be read: " + system_message(),
                   "check the path and its permissions");
}

Source read_stream(const std::string& path, FILE* file) {
  const auto bytes = std::make_shared<std::vector<uint8_t>>();
  uint8_t piece[1 << 16];
  while (const size_t count = std::fread(piece, 1, sizeof piece, file)) {
    bytes->insert(bytes->end(), piece, piece + count);
  }
  if (std::ferror(file)) throw unreadable(path);
  return {path, bytes->data(), bytes->size(), bytes};
}

}  // namespace

Source map_file(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  struct stat status;
  if (!file || fstat(fileno(file.get()), &status) != 0) throw unreadable(path);
  if (S_ISFIFO(status.st_mode)) return read_stream(path, file.get());
  if (!S_ISREG(status.st_mode)) {
    throw bad_input(path, S_ISDIR(status.st_mode) ? "is a folder" : "is a device", "name a file");
  }

  const uint64_t size = status.st_size;
  if (size == 0) return {path, nullptr, 0, nullptr};
  void* const address = mmap(nullptr, size, PROT_READ, MAP_SHARED, fileno(file.get()), 0);
  if (address == MAP_FAILED) {
    if (errno != ENOMEM) throw unreadable(path);
    throw Error(G16_OUT_OF_MEMORY, path,
                text("no address space is left to map its ", size, " bytes"),
                "raise the limit on virtual memory (ulimit -v)");
  }
  const std::shared_ptr<void> owner(address, [size](void* mapped) { munmap(mapped, size); });
  return {path, static_cast<const uint8_t*>(address), size, owner, true};
}

void release_pages(const Source& source) {
  if (source.is_mapped) madvise(const_cast<uint8_t*>(source.data), source.size, MADV_DONTNEED);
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
