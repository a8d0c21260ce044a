// Two mutations beside libFuzzer's own. One nudges a byte, which finds bounds that are off by one.
// The other changes one section of an iden3 container and corrects its length, since a blind change
// of size rarely gets past the list of sections.
#include <cstdint>
#include <cstring>
#include <random>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

constexpr size_t kHeaderBytes = 12;  // Of the file, and of each section.

struct Payload {
  size_t at;
  uint64_t size;
};

std::vector<Payload> payloads_in(const uint8_t* data, size_t size) {
  std::vector<Payload> found;
  for (size_t at = 2 * kHeaderBytes; at <= size;) {
    uint64_t length;
    std::memcpy(&length, data + at - sizeof length, sizeof length);
    if (length > size - at) break;
    found.push_back({at, length});
    at += length + kHeaderBytes;
  }
  return found;
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::mt19937 draw(seed);
  if (size != 0 && draw() % 3 == 0) {
    uint8_t& byte = data[draw() % size];
    const int choices[] = {byte + 1, byte - 1, byte ^ 1 << draw() % 8};
    byte = choices[draw() % 3];
    return size;
  }
  const std::vector<Payload> payloads = payloads_in(data, size);
  if (payloads.empty() || size >= max_size || draw() % 2) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  const Payload old = payloads[draw() % payloads.size()];
  const std::vector<uint8_t> rest(data + old.at + old.size, data + size);
  const uint64_t length = LLVMFuzzerMutate(data + old.at, old.size, max_size - size + old.size);
  std::memcpy(data + old.at - sizeof length, &length, sizeof length);
  std::copy(rest.begin(), rest.end(), data + old.at + length);
  return old.at + length + rest.size();
}
