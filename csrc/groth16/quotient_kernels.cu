#include "curve/curves.hpp"
#include "field/lanes.cuh"
#include "gpu/launch.cuh"
#include "groth16/quotient_kernels.hpp"

namespace g16 {
namespace {

constexpr uint32_t kLongRow = 64;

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
__global__ void sum_rows(const __grid_constant__ MatricesView matrices, size_t rows,
                         const Fr* wires, Fr* a, Fr* b, uint32_t* first_broken) {
  const size_t row = gpu::thread_index();
  const unsigned lane = threadIdx.x % 32;
  const RowSpan span = row < matrices.constraints ? RowSpan::of(matrices, row) : RowSpan{};
  const bool is_long = span.end - span.begin > kLongRow;
  RowSums<Fr> sums{};
  if (!is_long) sums.add_terms(matrices, span, 1, wires);

  for (unsigned waiting = __ballot_sync(kWholeWarp, is_long); waiting != 0;
       waiting &= waiting - 1) {
    const unsigned owner = __ffs(waiting) - 1;
    RowSpan shared = shuffled(span, owner, 32);
    shared.begin += lane;
    RowSums<Fr> share{};
    share.add_terms(matrices, shared, 32, wires);
    share = {warp_total(share.a), warp_total(share.b), warp_total(share.c)};
    if (lane == owner) sums = share;
  }
  if (matrices.has_c && sums.a * sums.b != sums.c) atomicMin(first_broken, uint32_t(row));
  if (row >= rows || a == nullptr) return;
  const size_t input = row - matrices.constraints;
  a[row] = input < matrices.closing_rows ? wires[input].times_r() : sums.a;
  b[row] = sums.b;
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
void QuotientKernels<Fr>::multiply_matrices(const MatricesView& matrices, size_t rows,
                                            const Fr* wires, Fr* a, Fr* b, uint32_t* first_broken,
                                            cudaStream_t stream) {
  gpu::launch(sum_rows<Fr>, gpu::Grid::covering(rows), stream, matrices, rows, wires, a, b,
              first_broken);
}

template <class Fr>
void QuotientKernels<Fr>::finish_on_coset(Fr* a, const Fr* b, const Fr* c, size_t count,
                                          cudaStream_t stream) {
  gpu::launch(subtract_on_coset<Fr>, gpu::Grid::covering(count), stream, a, b, c, count);
}

template <class Fr>
void QuotientKernels<Fr>::finish_coefficients(const Fr* ab, const Fr* c, PowersView<Fr> off_coset,
                                              const Fr& factor, int log_size, Fr* h,
                                              cudaStream_t stream) {
  gpu::launch(subtract_coefficients<Fr>, gpu::Grid::covering(size_t{1} << log_size), stream, ab, c,
              off_coset, factor, log_size, h);
}

template struct QuotientKernels<Bn254::Fr>;
template struct QuotientKernels<Bls12381::Fr>;

}  // namespace g16
