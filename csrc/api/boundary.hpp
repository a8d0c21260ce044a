// What every function of the C API shares: no exception leaves it, and no NULL is followed.
#pragma once

#include <cstring>
#include <functional>

#include "groth16.h"
#include "groth16/prover.hpp"
#include "support/error.hpp"
#include "support/json.hpp"

struct g16_vk {
  std::shared_ptr<const g16::VerifyingKey> key;
};

struct g16_circuit {
  std::shared_ptr<const g16::Matrices> matrices;
};

struct g16_key {
  std::shared_ptr<g16::Prover> prover;
  g16_vk vk;
};

namespace g16 {

// Runs `work`, and turns what it throws into a status and this thread's last error.
g16_status guarded(const std::function<void()>& work) noexcept;

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) throw bad_input("", text("`", name, "` is NULL"), "pass a valid pointer");
  return pointer;
}

const g16_array& required_array(const g16_array* array, const char* name);

// A caller's struct, perhaps from an older header: the fields that it lacks are zero.
template <class T>
T versioned(const T* given, const char* name) {
  T copy{};
  if (given == nullptr) return copy;
  if (given->struct_size < 2 * sizeof given->struct_size || given->struct_size > sizeof copy) {
    throw bad_input(
        "",
        text("`", name, "` has a struct_size of ", given->struct_size, ", and ours is ",
             sizeof copy),
        "set it to the struct's sizeof, and use the header of this library or an older one");
  }
  std::memcpy(&copy, given, given->struct_size);
  return copy;
}

inline const VerifyingKey* trusted_key(const g16_options& options) {
  return options.trusted_vk ? options.trusted_vk->key.get() : nullptr;
}

inline g16_key* load_key(KeyData key, const g16_options& options) {
  const auto prover = Prover::load(std::move(key), options, trusted_key(options),
                                   options.circuit ? options.circuit->matrices : nullptr);
  return new g16_key{prover, {prover->vk()}};
}

// For g16_string_free.
char* export_json(const JsonObject& report);

}  // namespace g16
