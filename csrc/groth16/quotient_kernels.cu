#include "field/lanes.cuh"
#include "gpu/launch.cuh"
#include "groth16/quotient_kernels.hpp"

namespace g16 {
namespace {

constexpr uint32_t kLongRow = 64;

template <class Fr>
struct RowSums {
  Fr a, b;

  __device__ void add_terms(const MatrixEntry* entries, uint32_t begin, uint32_t end, uint32_t step,
                            const Fr* wires) {
    G16_NO_UNROLL
    for (size_t i = begin; i < end; i += step) {
      const MatrixEntry entry = entries[i];
      Fr coefficient;
      memcpy(&coefficient, entry.coefficient, sizeof coefficient);
      const Fr term = coefficient * wires[entry.wire];
      if (entry.matrix == 0) {
        a = a + term;
      } else {
        b = b + term;
      }
    }
  }
};

template <class Fr>
__device__ Fr warp_total(Fr value) {
  G16_NO_UNROLL
  for (int distance = 16; distance > 0; distance /= 2) {
    Fr other;
    G16_UNROLL
    for (int i = 0; i < Fr::kLimbs; ++i)
      other.limb[i] = __shfl_xor_sync(kWholeWarp, value.limb[i], distance);
    value = value + other;
  }
  return value;
}

// A thread per row, in whole warps; a warp shares its long rows.
template <class Fr>
__global__ void sum_rows(const MatrixEntry* entries, const uint32_t* row_starts, size_t rows,
                         const Fr* wires, Fr* a, Fr* b) {
  const size_t row = gpu::thread_index();
  const unsigned lane = threadIdx.x % 32;
  const uint32_t begin = row < rows ? row_starts[row] : 0,
                 end = row < rows ? row_starts[row + 1] : 0;
  const bool is_long = end - begin > kLongRow;
  RowSums<Fr> sums{};
  if (!is_long) sums.add_terms(entries, begin, end, 1, wires);

  for (unsigned waiting = __ballot_sync(kWholeWarp, is_long); waiting != 0;
       waiting &= waiting - 1) {
    const unsigned owner = __ffs(waiting) - 1;
    RowSums<Fr> share{};
    share.add_terms(entries, __shfl_sync(kWholeWarp, begin, owner) + lane,
                    __shfl_sync(kWholeWarp, end, owner), 32, wires);
    share = {warp_total(share.a), warp_total(share.b)};
    if (lane == owner) sums = share;
  }
  if (row < rows) a[row] = sums.a, b[row] = sums.b;
}

template <class Fr>
__global__ void multiply_elements(Fr* values, const Fr* factors, size_t count) {
  const size_t i = gpu::thread_index();
  if (i < count) values[i] = values[i] * factors[i];
}

template <class Fr>
__global__ void subtract_on_coset(Fr* a, const Fr* b, const Fr* c, size_t count) {
  const size_t i = gpu::thread_index();
  if (i < count) a[i] = (a[i] * b[i] - c[i]).over_r();
}

// Four neighbouring threads differ in the top bits of i, so that their writes share a line.
template <class Fr>
__global__ void subtract_coefficients(const Fr* ab, const Fr* c, PowersView<Fr> off_coset,
                                      Fr factor, int log_size, Fr* h) {
  const size_t thread = gpu::thread_index();
  if (thread >> log_size) return;
  const uint32_t i = log_size < 2 ? thread : thread % 4 << (log_size - 2) | thread / 4;
  h[reverse_bits(i, log_size)] = (ab[i] * off_coset[i] - c[i]) * factor;
}

}  // namespace

template <class Fr>
void QuotientKernels<Fr>::multiply_matrices(const MatrixEntry* entries, const uint32_t* row_starts,
                                            size_t rows, const Fr* wires, Fr* a, Fr* b,
                                            cudaStream_t stream) {
  gpu::launch(sum_rows<Fr>, gpu::Grid::covering(rows), stream, entries, row_starts, rows, wires, a,
              b);
}

template <class Fr>
void QuotientKernels<Fr>::multiply(Fr* values, const Fr* factors, size_t count,
                                   cudaStream_t stream) {
  gpu::launch(multiply_elements<Fr>, gpu::Grid::covering(count), stream, values, factors, count);
}

template <class Fr>
void QuotientKernels<Fr>::finish_zkey(Fr* a, const Fr* b, const Fr* c, size_t count,
                                      cudaStream_t stream) {
  gpu::launch(subtract_on_coset<Fr>, gpu::Grid::covering(count), stream, a, b, c, count);
}

template <class Fr>
void QuotientKernels<Fr>::finish_bellman(const Fr* ab, const Fr* c, PowersView<Fr> off_coset,
                                         const Fr& factor, int log_size, Fr* h,
                                         cudaStream_t stream) {
  gpu::launch(subtract_coefficients<Fr>, gpu::Grid::covering(size_t{1} << log_size), stream, ab, c,
              off_coset, factor, log_size, h);
}

template struct QuotientKernels<Bn254::Fr>;
template struct QuotientKernels<Bls12381::Fr>;

}  // namespace g16
