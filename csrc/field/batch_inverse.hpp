// Montgomery's trick: many inverses for one inversion and three products each.
#pragma once

#include <cstddef>

namespace g16 {

// Inverts in place; zeros stay zero. `scratch` holds `count` elements.
template <class F>
void batch_inverse(F* values, F* scratch, size_t count) {
  F product = F::one();
  for (size_t i = 0; i < count; ++i) {
    scratch[i] = product;
    if (!values[i].is_zero()) product = product * values[i];
  }
  F inverse = product.inverse();
  for (size_t i = count; i-- > 0;) {
    if (values[i].is_zero()) continue;
    const F value = values[i];
    values[i] = inverse * scratch[i];
    inverse = inverse * value;
  }
}

}  // namespace g16
