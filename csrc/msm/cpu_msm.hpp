// The bucket method on CPU threads.
#pragma once

#include "curve/encoding.hpp"
#include "support/host_array.hpp"
#include "support/parallel.hpp"

namespace g16 {

// A list of points, checked once and ready for any number of sums.
template <class G>
class CpuMsm {
 public:
  // Points in Montgomery form are used where they lie; others are decoded into a copy.
  explicit CpuMsm(const StoredPoints& points);

  // Takes one plain scalar below r for each point.
  XyzzOf<G> sum(const Scalar* scalars) const;

 private:
  HostArray<AffineOf<G>> decoded_;
  const uint8_t* points_;
  size_t count_;
};

inline Error scalar_out_of_range(const std::string& subject, size_t index) {
  return bad_input(subject, text("value ", index, " is not below the scalar field's modulus"),
                   "reduce it, or check that it was made for this curve");
}

// One scalar at any alignment, made plain. `index` is its place in an error.
template <class Fr>
Scalar load_scalar(const std::string& subject, const void* bytes, bool montgomery, size_t index) {
  const Fr value = Fr::load(bytes);
  if (!value.is_reduced()) throw scalar_out_of_range(subject, index);
  return montgomery ? value.plain() : value.raw();
}

// Copies scalars from any alignment to plain ones, checking their range. `first_index` is the
// first one's place in an error.
template <class Fr>
void load_scalars(const std::string& subject, const uint8_t* bytes, size_t count, bool montgomery,
                  Scalar* scalars, size_t first_index = 0) {
  parallel_for(count, [&](size_t i) {
    scalars[i] = load_scalar<Fr>(subject, bytes + i * sizeof(Fr), montgomery, first_index + i);
  });
}

}  // namespace g16
