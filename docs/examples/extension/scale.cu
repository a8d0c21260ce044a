#include "factor.cuh"

__global__ void scale(int* values) { values[threadIdx.x] *= kFactor; }

int factor() { return kFactor; }
