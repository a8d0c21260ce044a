#include "groth16/key_check.hpp"

#include "groth16/assembly.hpp"
#include "groth16/matrices.hpp"
#include "support/parallel.hpp"

namespace g16 {
namespace {

template <class G>
void check_points(const StoredPoints& points) {
  parallel_ranges(points.count, 64, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      if (!is_in_subgroup<G>(read_point<G>(points, i))) {
        throw bad_point(points, i, "is not in the prime-order subgroup");
      }
    }
  });
}

}  // namespace

JsonObject check_key(const KeyData& key, const VerifyingKey* trusted) try {
  size_t count = 0;
  with_curve(key.curve, [&](auto curve) {
    KeyData::for_each_list<decltype(curve)>(key, [&](auto group, const StoredPoints& points) {
      check_points<decltype(group)>(points);
      count += points.count;
    });
  });
  if (key.format == KeyFormat::kZkey) Matrices{key};
  const auto vk = VerifyingKey::of(key);
  with_curve(key.curve, [&](auto curve) { BlindingPoints<decltype(curve)>{key}; });
  if (trusted != nullptr) vk->expect_equal(*trusted, key.name);
  return JsonObject()
      .set("curve", curve_name(key.curve))
      .set("format", key.format_name())
      .set("points", count)
      .set("warnings", vk->warnings());
} catch (Error& error) {
  if (error.status == G16_BAD_INPUT) error.status = G16_REJECTED;  // Here that is the answer.
  throw;
}

}  // namespace g16
