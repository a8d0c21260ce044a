// The C API's errors, memory and self-description.
#include <buildkit_fingerprint.h>

#include <array>
#include <cstdlib>

#include "api/boundary.hpp"
#include "gpu/devices.hpp"
#include "support/parallel.hpp"

namespace g16 {
namespace {

constexpr g16_error kOutOfMemory{"", "the host is out of memory",
                                 "free some memory, or use a machine with more"};

thread_local std::array<std::string, 3> last_text;
thread_local g16_error last_error{"", "", ""};

g16_status remember(const Error& error) {
  last_text = {error.subject, error.cause, error.fix};
  last_error = {last_text[0].c_str(), last_text[1].c_str(), last_text[2].c_str()};
  return error.status;
}

}  // namespace

g16_status guarded(const std::function<void()>& work) noexcept try {
  try {
    work();
    return G16_OK;
  } catch (const Error& error) {
    return remember(error);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return remember(
        {G16_FAULT, "", error.what(), "check the limits on threads and memory (ulimit -a)"});
  }
} catch (...) {  // Reported without allocating.
  last_error = kOutOfMemory;
  return G16_OUT_OF_MEMORY;
}

const g16_array& required_array(const g16_array* array, const char* name) {
  if (required(array, name)->count != 0) required(array->data, name);
  if (array->on_device && reinterpret_cast<uintptr_t>(array->data) % 16 != 0) {
    throw bad_input("", text("`", name, "` is not aligned to 16 bytes on the GPU"),
                    "copy it to a new array");
  }
  return *array;
}

char* export_json(const JsonObject& report) {
  char* const copy = strdup(report.str().c_str());
  if (copy == nullptr) throw std::bad_alloc();
  return copy;
}

}  // namespace g16

using namespace g16;

uint32_t g16_api_version(void) { return G16_API_VERSION; }

const g16_error* g16_last_error(void) { return &last_error; }

const char* g16_fingerprint(void) {
  static const auto hex = [] {
    std::array<char, 65> digits{};
    buildkit_fingerprint(digits.data());
    return digits;
  }();
  return hex.data();
}

g16_status g16_info(char** json) {
  return guarded([&] { *required(json, "json") = export_json(describe_machine()); });
}

uint32_t g16_device_lost(void) { return device_lost(); }

void g16_string_free(char* text) { std::free(text); }

void g16_set_threads(uint32_t count) { set_thread_limit(count); }

g16_status g16_host_alloc(uint64_t size, void** memory) {
  return guarded([&] {
    required(memory, "memory");
    *memory = allocate_host(size);
  });
}

void g16_host_free(void* memory) { free_host(memory); }
