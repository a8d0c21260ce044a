// PTX's carry flag. `_cc` sets it and `c` reads it; `volatile` keeps a chain in order.
#pragma once

#include <cstdint>

namespace g16::ptx {

__device__ __forceinline__ uint32_t add_cc(uint32_t a, uint32_t b) {
  asm volatile("add.cc.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

__device__ __forceinline__ uint32_t addc_cc(uint32_t a, uint32_t b) {
  asm volatile("addc.cc.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

__device__ __forceinline__ uint32_t addc(uint32_t a, uint32_t b) {
  asm volatile("addc.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

__device__ __forceinline__ uint32_t sub_cc(uint32_t a, uint32_t b) {
  asm volatile("sub.cc.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

__device__ __forceinline__ uint32_t subc_cc(uint32_t a, uint32_t b) {
  asm volatile("subc.cc.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

__device__ __forceinline__ uint32_t subc(uint32_t a, uint32_t b) {
  asm volatile("subc.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// -a, as ~(a - 1). Given a plain negation, ptxas folds it into the low half of each product that
// follows, and can then no longer fuse the halves.
__device__ __forceinline__ uint32_t negate(uint32_t a) {
  asm("lop3.b32 %0, %1, 0, 0, 0x0f;" : "=r"(a) : "r"(a - 1));
  return a;
}

// (high:low) += a * b. ptxas fuses each pair into one IMAD.WIDE.
__device__ __forceinline__ void mad_wide_cc(uint32_t& low, uint32_t& high, uint32_t a, uint32_t b) {
  asm volatile("mad.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
               : "+r"(low), "+r"(high)
               : "r"(a), "r"(b));
}

__device__ __forceinline__ void madc_wide_cc(uint32_t& low, uint32_t& high, uint32_t a,
                                             uint32_t b) {
  asm volatile("madc.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
               : "+r"(low), "+r"(high)
               : "r"(a), "r"(b));
}

__device__ __forceinline__ uint32_t madc_low(uint32_t sum, uint32_t a, uint32_t b) {
  asm volatile("madc.lo.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

}  // namespace g16::ptx
