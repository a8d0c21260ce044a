// Times a kernel that stirs 32 words of state for each thread.
#include <cstdio>

constexpr int kWords = 32, kThreads = 1 << 20, kRounds = 256, kUnroll = UNROLL;

// Launch: kThreads threads. `state` holds kWords * kThreads words.
__global__ void __maxnreg__(REGISTERS) stir(unsigned* state, int rounds) {
  unsigned* own = state + blockIdx.x * blockDim.x + threadIdx.x;
  unsigned words[kWords];
#pragma unroll
  for (int i = 0; i < kWords; i++) words[i] = own[i * kThreads];
#pragma unroll kUnroll
  for (int round = 0; round < rounds; round++) {
#pragma unroll
    for (int i = 0; i < kWords; i++) words[i] = words[i] * words[(i + 7) % kWords] + round;
  }
#pragma unroll
  for (int i = 0; i < kWords; i++) own[i * kThreads] = words[i];
}

int main() {
  constexpr size_t kBytes = sizeof(unsigned) * kWords * kThreads;
  unsigned* state = nullptr;
  cudaEvent_t start, stop;
  float milliseconds = 0;
  cudaMalloc(&state, kBytes);
  cudaMemset(state, 1, kBytes);
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  for (int launch = -10; launch < 100; launch++) {
    if (launch == 0) cudaEventRecord(start);
    stir<<<kThreads / BLOCK, BLOCK>>>(state, kRounds);
  }
  cudaEventRecord(stop);
  cudaEventSynchronize(stop);
  cudaEventElapsedTime(&milliseconds, start, stop);
  if (cudaError_t error = cudaGetLastError()) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return 1;
  }
  std::printf("%.4f ms\n", milliseconds / 100);
}
