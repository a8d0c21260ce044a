#include "window.cuh"

#ifdef FAST
constexpr int kBits = kWindowBits + 4;
#else
constexpr int kBits = kWindowBits;
#endif

__global__ void lowest_digits(unsigned* scalars) { scalars[threadIdx.x] &= (1u << kBits) - 1; }

extern "C" int msm_window_bits() { return kBits; }
