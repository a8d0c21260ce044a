// PTX's matrix instructions. All 32 threads of a warp call them together.
#pragma once

#include <cstdint>

namespace g16 {

constexpr unsigned kWholeWarp = 0xffffffff;

namespace ptx {

__device__ __forceinline__ void store_shared(uint32_t address, const uint32_t* words) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(words[0]),
               "r"(words[1]), "r"(words[2]), "r"(words[3]));
}

// Lane 8i + r names row r of matrix i, and lane 4r + t gets word t of that row in words[i].
__device__ __forceinline__ void load_matrices(uint32_t* words, uint32_t row_address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(row_address));
}

// sums (16 by 8) += a (16 by 32 bytes) * b (32 bytes by 8), each dealt across the warp.
__device__ __forceinline__ void mma_32_bytes(uint32_t* sums, const uint32_t* a, const uint32_t* b) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7},"
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

__device__ __forceinline__ void mma_16_bytes(uint32_t* sums, const uint32_t* a, uint32_t b) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.s32.u8.u8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6},"
      "{%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(b));
}

}  // namespace ptx
}  // namespace g16
