// What code shared by the host and the device needs from each compiler.
#pragma once

#ifdef __CUDACC__
#define G16_HD __host__ __device__ __forceinline__
#else
#define G16_HD inline
#endif

#if defined(__CUDA_ARCH__)
#define G16_UNROLL _Pragma("unroll")
#define G16_NO_UNROLL _Pragma("unroll 1")
#elif defined(__CUDACC__)  // nvcc's host pass knows neither compiler's pragma.
#define G16_UNROLL
#define G16_NO_UNROLL
#else
#define G16_UNROLL _Pragma("GCC unroll 16")
#define G16_NO_UNROLL
#endif
