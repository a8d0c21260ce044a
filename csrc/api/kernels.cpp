// The C API's MSM and NTT.
#include "api/boundary.hpp"
#include "formats/key_data.hpp"
#include "gpu/devices.hpp"
#include "msm/cpu_msm.hpp"
#include "ntt/cpu_ntt.hpp"

#if GROTH16_CUDA
#include "msm/cuda_bases.hpp"
#include "ntt/cuda_ntt.hpp"
#endif

using namespace g16;

namespace {

const uint8_t* bytes_of(const g16_array& array) { return static_cast<const uint8_t*>(array.data); }

StoredPoints plain_points(const g16_array& points) {
  return {bytes_of(points), points.count, Encoding::kPlain, "", "the array"};
}

template <class G>
XyzzOf<G> msm_on_cpu(const g16_array& points, const g16_array& scalars) {
  const HostArray<Scalar> plain(scalars.count);
  load_scalars<typename G::Curve::Fr>("", bytes_of(scalars), scalars.count, false, plain.data());
  return CpuMsm<G>(plain_points(points)).sum(plain.data());
}

// A transform is linear, so plain values pass through Montgomery twiddles and stay plain.
template <class Fr>
void ntt_on_cpu(const g16_array& given, const Domain<Fr>& domain, bool inverse) {
  const HostArray<Fr> values(given.count);
  parallel_for(given.count, [&](size_t i) {
    values[i] = Fr::load(bytes_of(given) + i * sizeof(Fr));
    if (!values[i].is_reduced()) throw scalar_out_of_range("", i);
  });
  const CpuNtt<Fr> ntt(domain);
  if (inverse) ntt.interpolate(values.data());
  ntt.reverse_order(values.data());
  if (inverse) {
    parallel_for(given.count,
                 [&, factor = domain.inverse_size()](size_t i) { values[i] = values[i] * factor; });
  } else {
    ntt.evaluate(values.data());
  }
  std::memcpy(given.data, values.data(), given.count * sizeof(Fr));
}

#if GROTH16_CUDA

// A caller's scalars on the device, checked: where they lie if they are there already.
template <class Fr>
struct CheckedScalars {
  CheckedScalars(const g16_array& given, const gpu::Stream& stream) {
    if (given.on_device) {
      stream.follow(static_cast<cudaStream_t>(given.stream));
    } else {
      copy = gpu::device_copy(bytes_of(given), given.count * sizeof(Scalar), stream);
    }
    values = static_cast<Scalar*>(given.on_device ? given.data : copy.data());
    const ScalarSurvey survey;
    survey.enqueue<Fr>(values, given.count, false, stream);
    lengths = survey.wait("");
  }

  gpu::DeviceArray<uint8_t> copy;
  Scalar* values;
  BitLengths lengths;
};

template <class G>
XyzzOf<G> msm_on_gpu(const g16_array& points, const g16_array& given, const g16_options& options) {
  using C = typename G::Curve;
  constexpr size_t kInG1Points = sizeof(AffineOf<G>) / sizeof(AffineOf<G1<C>>);
  const gpu::DeviceScope scope(options.device);
  constexpr size_t kDecentWorkspace = 1 << 30;
  gpu::Card::at(options.device)
      .make_room((given.on_device ? 0 : given.count * sizeof(Scalar)) +
                 std::min(kDecentWorkspace, given.count << 11));
  const CheckedScalars<typename C::Fr> scalars(given, gpu::Stream());

  const auto capacity = [](size_t chunk) { return capacity_for(chunk, plain_table<G>()); };
  const size_t budget = gpu::usable_memory(options.device_memory);
  size_t chunk = size_t{1} << std::clamp(ceil_log2(points.count), 7, 24);
  while (chunk > 128 && PointStreamer<C>::device_bytes(chunk * kInG1Points) +
                                lane_bytes(capacity(chunk), sizeof(AffineOf<G>)) >
                            budget) {
    chunk /= 2;
  }
  const MsmLane lane(capacity(chunk), lane_scratch_bytes(capacity(chunk), sizeof(AffineOf<G>)));
  PointStreamer<C> streamer(chunk * kInG1Points);
  if (points.on_device) streamer.uploads().follow(static_cast<cudaStream_t>(points.stream));
  gpu::PhaseTimer timer;
  return streamer.template sum<G>(SplitList<G>(plain_points(points)),
                                  {scalars.values, uint32_t(given.count), 0}, nullptr,
                                  scalars.lengths, lane, timer, "msm");
}

template <class Fr>
void ntt_on_gpu(const g16_array& given, const Domain<Fr>& domain, bool inverse,
                const g16_options& options) {
  const gpu::DeviceScope scope(options.device);
  gpu::Card::at(options.device)
      .make_room((given.on_device ? 0 : given.count * sizeof(Fr)) +
                 CudaNtt<Fr>::device_bytes(domain.log_size));
  const gpu::Stream stream;
  const CheckedScalars<Fr> scalars(given, stream);
  Fr* const values = reinterpret_cast<Fr*>(scalars.values);
  const CudaNtt<Fr> ntt(domain, stream);
  if (inverse) ntt.interpolate(values, values, stream);
  ntt.reverse_order(values, inverse ? domain.inverse_size() : Fr::one(), stream);
  if (!inverse) ntt.evaluate(values, nullptr, stream);
  gpu::download(given.data, values, given.on_device ? 0 : given.count * sizeof(Fr), stream);
}

#endif

template <class G>
void msm(const g16_array& points, const g16_array& scalars, const g16_options& options, void* sum) {
  const BackendChoice choice = choose_backend(options);
  if (points.on_device || scalars.on_device) require_cuda(choice, "an array");
  XyzzOf<G> total{};
#if GROTH16_CUDA
  if (choice.cuda) total = msm_on_gpu<G>(points, scalars, options);
#endif
  if (!choice.cuda) total = msm_on_cpu<G>(points, scalars);
  encode_point(to_affine(total), Encoding::kPlain, sum);
}

template <class C>
void ntt(const g16_array& values, uint32_t generator, bool inverse, const g16_options& options) {
  using Fr = typename C::Fr;
  const int log_size = ceil_log2(values.count), largest = std::min(C::kTwoAdicity, 31);
  if (log_size > largest || values.count != size_t{1} << log_size) {
    throw bad_input("", text("there are ", values.count, " values"),
                    text("pad them to a power of two, of at most 2^", largest));
  }
  if (root_of_unity<Fr>(generator, 1) != -Fr::one()) {
    throw bad_input("", text("the generator ", generator, " is a square, so its roots repeat"),
                    "take 5 or 7");
  }
  const Domain<Fr> domain{log_size, root_of_unity<Fr>(generator, log_size)};
  const BackendChoice choice = choose_backend(options);
  if (values.on_device) require_cuda(choice, "the array");
#if GROTH16_CUDA
  if (choice.cuda) return ntt_on_gpu(values, domain, inverse, options);
#endif
  ntt_on_cpu(values, domain, inverse);
}

}  // namespace

g16_status g16_msm(uint32_t curve, uint32_t group, const g16_array* points,
                   const g16_array* scalars, const g16_options* given, void* sum) {
  return guarded([&] {
    const g16_options options = versioned(given, "options");
    required(sum, "sum");
    const uint64_t count = required_array(points, "points").count;
    if (count != required_array(scalars, "scalars").count || count >> 32) {
      throw bad_input("", text("there are ", count, " points and ", scalars->count, " scalars"),
                      "pass as many of each, and fewer than 2^32");
    }
    with_curve(curve, [&](auto c) {
      if (group == 1) return msm<G1<decltype(c)>>(*points, *scalars, options, sum);
      if (group == 2) return msm<G2<decltype(c)>>(*points, *scalars, options, sum);
      throw bad_input("", text("there is no group ", group), "pass 1 or 2");
    });
  });
}

g16_status g16_ntt(uint32_t curve, const g16_array* values, uint32_t generator, uint32_t inverse,
                   const g16_options* given) {
  return guarded([&] {
    with_curve(curve, [&](auto c) {
      ntt<decltype(c)>(required_array(values, "values"), generator, inverse,
                       versioned(given, "options"));
    });
  });
}
