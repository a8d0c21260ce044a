// Modular arithmetic on 64-bit limbs. Operands and results are below the modulus, and may alias.
// The helpers are forced inline: in a large unit gcc stops inlining, and the limbs then go through
// memory at less than half the speed.
#pragma once

#include <cstdint>

#include "field/moduli.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace g16::host_limbs {

using Limb = uint64_t;

inline bool detect_adx() {
#ifdef __x86_64__
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_BMI2) && (ebx & bit_ADX);
#else
  return false;
#endif
}

inline const bool kHasAdx = detect_adx();

// a += b, dropping the carry.
template <int N>
[[gnu::always_inline]] inline void add_in_place(Limb* a, const Limb* b) {
#ifdef __x86_64__  // Compilers spill the carry between limbs.
  if constexpr (N == 4) {
    asm("add %4,%0; adc %5,%1; adc %6,%2; adc %7,%3"
        : "+&r"(a[0]), "+&r"(a[1]), "+&r"(a[2]), "+&r"(a[3])
        : "rm"(b[0]), "rm"(b[1]), "rm"(b[2]), "rm"(b[3])
        : "cc");
  } else {
    asm("add %6,%0; adc %7,%1; adc %8,%2; adc %9,%3; adc %10,%4; adc %11,%5"
        : "+&r"(a[0]), "+&r"(a[1]), "+&r"(a[2]), "+&r"(a[3]), "+&r"(a[4]), "+&r"(a[5])
        : "rm"(b[0]), "rm"(b[1]), "rm"(b[2]), "rm"(b[3]), "rm"(b[4]), "rm"(b[5])
        : "cc");
  }
#else
  __uint128_t sum = 0;
  G16_UNROLL
  for (int i = 0; i < N; ++i) a[i] = Limb(sum = (sum >> 64) + a[i] + b[i]);
#endif
}

// a -= b. Returns all ones if that borrowed, else zero.
template <int N>
[[gnu::always_inline]] inline Limb subtract_in_place(Limb* a, const Limb* b) {
  Limb borrow = 0;
#ifdef __x86_64__
  if constexpr (N == 4) {
    asm("sub %5,%0; sbb %6,%1; sbb %7,%2; sbb %8,%3; sbb %4,%4"
        : "+&r"(a[0]), "+&r"(a[1]), "+&r"(a[2]), "+&r"(a[3]), "=r"(borrow)
        : "rm"(b[0]), "rm"(b[1]), "rm"(b[2]), "rm"(b[3])
        : "cc");
  } else {
    asm("sub %7,%0; sbb %8,%1; sbb %9,%2; sbb %10,%3; sbb %11,%4; sbb %12,%5; sbb %6,%6"
        : "+&r"(a[0]), "+&r"(a[1]), "+&r"(a[2]), "+&r"(a[3]), "+&r"(a[4]), "+&r"(a[5]), "=r"(borrow)
        : "rm"(b[0]), "rm"(b[1]), "rm"(b[2]), "rm"(b[3]), "rm"(b[4]), "rm"(b[5])
        : "cc");
  }
#else
  G16_UNROLL
  for (int i = 0; i < N; ++i) {
    const __uint128_t difference = __uint128_t(a[i]) - b[i] - (borrow & 1);
    a[i] = Limb(difference);
    borrow = Limb(difference >> 64);
  }
#endif
  return borrow;
}

// Both give t[0..N] += a[0..N) * b, where the sum is known to fit.
struct PortableRow {
  template <int N>
  [[gnu::always_inline]] static void add_product(Limb* t, const Limb* a, Limb b) {
    __uint128_t sum = 0;
    G16_UNROLL
    for (int i = 0; i < N; ++i) t[i] = Limb(sum = (sum >> 64) + __uint128_t(a[i]) * b + t[i]);
    t[N] += Limb(sum >> 64);
  }
};

#ifdef __x86_64__
// Low halves ride the overflow flag and high halves the carry flag, so the chains interleave.
#define G16_MULX(i, j) "mulx 8*" #i "(%[a]),%[lo],%[hi]; adox %[lo],%" #i "; adcx %[hi],%" #j ";"

struct AdxRow {
  template <int N>
  [[gnu::always_inline]] static void add_product(Limb* t, const Limb* a, Limb b) {
    Limb lo, hi;
    const auto& read = *reinterpret_cast<const Limb(*)[N]>(a);
    if constexpr (N == 4) {
      asm("xor %k[lo],%k[lo];" G16_MULX(0, 1) G16_MULX(1, 2) G16_MULX(2, 3)
              G16_MULX(3, 4) "mov $0,%k[lo]; adox %[lo],%4"
          : "+&r"(t[0]), "+&r"(t[1]), "+&r"(t[2]), "+&r"(t[3]),
            "+&r"(t[4]), [lo] "=&r"(lo), [hi] "=&r"(hi)
          : [a] "r"(a), "d"(b), "m"(read)
          : "cc");
    } else {
      asm("xor %k[lo],%k[lo];" G16_MULX(0, 1) G16_MULX(1, 2) G16_MULX(2, 3) G16_MULX(3, 4)
              G16_MULX(4, 5) G16_MULX(5, 6) "mov $0,%k[lo]; adox %[lo],%6"
          : "+&r"(t[0]), "+&r"(t[1]), "+&r"(t[2]), "+&r"(t[3]), "+&r"(t[4]), "+&r"(t[5]),
            "+&r"(t[6]), [lo] "=&r"(lo), [hi] "=&r"(hi)
          : [a] "r"(a), "d"(b), "m"(read)
          : "cc");
    }
  }
};

#undef G16_MULX
#else
using AdxRow = PortableRow;
#endif

template <class M>
[[gnu::always_inline]] inline void subtract(Limb* result, const Limb* a, const Limb* b) {
  constexpr int N = M::kWords;
  Limb difference[N], correction[N];
  G16_UNROLL
  for (int i = 0; i < N; ++i) difference[i] = a[i];
  const Limb borrow = subtract_in_place<N>(difference, b);
  G16_UNROLL
  for (int i = 0; i < N; ++i) correction[i] = M::kModulus.word[i] & borrow;
  add_in_place<N>(difference, correction);
  G16_UNROLL
  for (int i = 0; i < N; ++i) result[i] = difference[i];
}

template <class M>
[[gnu::always_inline]] inline void add(Limb* result, const Limb* a, const Limb* b) {
  Limb sum[M::kWords];
  G16_UNROLL
  for (int i = 0; i < M::kWords; ++i) sum[i] = a[i];
  add_in_place<M::kWords>(sum, b);
  subtract<M>(result, sum, M::kModulus.word);
}

// (a[0] * b[0] + ... + a[K-1] * b[K-1]) / R, reducing after each limb of the b's.
template <class M, int K, class Row>
__attribute__((noinline)) void sum_of_products_by(Limb* result, const Limb* const* a,
                                                  const Limb* const* b) {
  constexpr int N = M::kWords;
  Limb t[N + 1] = {};
  G16_UNROLL
  for (int i = 0; i < N; ++i) {
    G16_UNROLL
    for (int k = 0; k < K; ++k) Row::template add_product<N>(t, a[k], b[k][i]);
    Row::template add_product<N>(t, M::kModulus.word, t[0] * M::kNegatedInverse);
    G16_UNROLL
    for (int j = 0; j < N; ++j) t[j] = t[j + 1];
    t[N] = 0;
  }
  subtract<M>(result, t, M::kModulus.word);
}

template <class M, int K>
inline void sum_of_products(Limb* result, const Limb* const* a, const Limb* const* b) {
  if (kHasAdx) {
    sum_of_products_by<M, K, AdxRow>(result, a, b);
  } else {
    sum_of_products_by<M, K, PortableRow>(result, a, b);
  }
}

template <class M>
inline void square(Limb* result, const Limb* a) {
  sum_of_products<M, 1>(result, &a, &a);
}

}  // namespace g16::host_limbs
