#include "groth16/key_check.hpp"

#include "gpu/devices.hpp"
#include "groth16/assembly.hpp"
#include "groth16/matrices.hpp"
#include "support/parallel.hpp"

#if GROTH16_CUDA
#include "msm/cuda_bases.hpp"
#endif

namespace g16 {
namespace {

// A core takes about 50 microseconds for a point of 96 bytes, on average over a key.
double cpu_check_ms(const KeyData& key) { return key.file.size / 96 * 0.05 / thread_count(); }

template <class G>
void check_points(const StoredPoints& points, [[maybe_unused]] bool on_gpu,
                  [[maybe_unused]] uint32_t device) {
#if GROTH16_CUDA
  if (on_gpu && points.count > 1) return check_points_on_gpu<G>(points, device);
#endif
  parallel_ranges(points.count, 64, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      expect_in_subgroup<G>(points, i);
    }
  });
}

JsonObject check_on(const BackendChoice& backend, uint32_t device, const KeyData& key,
                    const VerifyingKey* trusted) {
  size_t count = 0;
  with_curve(key.curve, [&](auto curve) {
    KeyData::for_each_list<decltype(curve)>(key, [&](auto group, const StoredPoints& points) {
      check_points<decltype(group)>(points, backend.cuda, device);
      count += points.count;
    });
  });
  if (key.format.holds_matrices) Matrices{key};
  const auto vk = VerifyingKey::of(key);
  with_curve(key.curve, [&](auto curve) { BlindingPoints<decltype(curve)>{key}; });
  if (trusted != nullptr) vk->expect_equal(*trusted, key.name);
  return JsonObject()
      .set("curve", curve_name(key.curve))
      .set("format", key.format.name)
      .set("points", count)
      .set("backend", backend.name())
      .set("reason", backend.reason)
      .set("warnings", vk->warnings());
}

}  // namespace

JsonObject check_key(const KeyData& key, const g16_options& options, const VerifyingKey* trusted) {
  const BackendChoice backend = choose_backend(options, cpu_check_ms(key));
  try {
    return check_on(backend, options.device, key, trusted);
  } catch (Error& error) {
    if (error.status == G16_BAD_INPUT) error.status = G16_REJECTED;  // Here that is the answer.
    throw;
  }
}

}  // namespace g16
