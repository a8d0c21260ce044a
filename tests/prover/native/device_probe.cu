// Multiplies as kernels do. Usage: device_probe FIELD < operands > results, both as stored.
//
// Each case is four elements a, b, c and d, and gives a * b, a * a and a * b - c * d. An Fp2 that a
// thread holds whole gives b times a's norm in place of the last.
#include <cstdio>
#include <string>
#include <vector>

#include "field/whole.cuh"

using namespace g16;

constexpr unsigned kThreads = 128;

template <class F>
__global__ void multiply(const F* operands, F* results) {
  const unsigned i = (blockIdx.x * kThreads + threadIdx.x) / Lanes<F>::kCount;
  const auto operand = [&](int j) { return Lanes<F>::load(operands[4 * i + j]); };
  Lanes<F>::store(results[3 * i], operand(0) * operand(1));
  Lanes<F>::store(results[3 * i + 1], operand(0).squared());
  Lanes<F>::store(results[3 * i + 2],
                  Held<F>::cross(operand(0), operand(1), operand(2), operand(3)));
}

template <class F>
__global__ void multiply_whole(const F* operands, F* results) {
  const unsigned i = blockIdx.x * kThreads + threadIdx.x;
  const auto* const given = reinterpret_cast<const Whole<F>*>(&operands[4 * i]);
  auto* const found = reinterpret_cast<Whole<F>*>(&results[3 * i]);
  const Whole<F> a = given[0], b = given[1];
  found[0] = a * b;
  found[1] = a.squared();
  found[2] = b * a.norm();
}

// The count of cases must fill whole blocks.
template <class F>
int answer(void (*kernel)(const F*, F*) = multiply<F>, unsigned lanes = Lanes<F>::kCount) {
  std::vector<F> values;
  for (F value; std::fread(&value, sizeof value, 1, stdin) == 1;) values.push_back(value);
  const size_t cases = values.size() / 4;
  F* memory = nullptr;
  if (cudaMalloc(&memory, 7 * cases * sizeof(F)) != cudaSuccess) return 1;
  cudaMemcpy(memory, values.data(), 4 * cases * sizeof(F), cudaMemcpyDefault);
  kernel<<<cases * lanes / kThreads, kThreads>>>(memory, memory + 4 * cases);
  cudaMemcpy(values.data(), memory + 4 * cases, 3 * cases * sizeof(F), cudaMemcpyDefault);
  std::fwrite(values.data(), sizeof(F), 3 * cases, stdout);
  return cudaGetLastError() != cudaSuccess;
}

int main(int count, char** arguments) {
  const std::string field = count == 2 ? arguments[1] : "";
  if (field == "bn254 1") return answer<Fp<Bn254Fq>>();
  if (field == "bn254 2") return answer<Fp2<Fp<Bn254Fq>>>();
  if (field == "bls12-381 1") return answer<Fp<Bls12381Fq>>();
  if (field == "bls12-381 2") return answer<Fp2<Fp<Bls12381Fq>>>();
  if (field == "bn254 2 whole") return answer(multiply_whole<Fp2<Fp<Bn254Fq>>>, 1);
  if (field == "bls12-381 2 whole") return answer(multiply_whole<Fp2<Fp<Bls12381Fq>>>, 1);
  return 2;
}
