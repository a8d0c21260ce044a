#include <torch/extension.h>

template <class T>
__global__ void scale_kernel(T* values, int64_t count) {
  const int64_t at = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (at < count) values[at] *= 2;
}

torch::Tensor scale(const torch::Tensor& given) {
  TORCH_CHECK(given.is_cuda() && given.numel() > 0, "scale takes a CUDA tensor that is not empty");
  torch::Tensor values = given.clone(torch::MemoryFormat::Contiguous);
  const int64_t count = values.numel();
  AT_DISPATCH_FLOATING_TYPES(values.scalar_type(), "scale", [&] {
    scale_kernel<<<(count + 255) / 256, 256>>>(values.data_ptr<scalar_t>(), count);
  });
  return values;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("scale", &scale); }
