// MSM and NTT alone, with their data already where they run. Each run takes fresh values, and is
// checked by an identity that shares no code with the kernel.
#include <mutex>

#include "field/random.hpp"
#include "msm/cpu_msm.hpp"
#include "ntt/cpu_ntt.hpp"
#include "tools/bench.hpp"

#if GROTH16_CUDA
#include "msm/cuda_bases.hpp"
#include "ntt/cuda_ntt.hpp"
#endif

namespace g16 {
namespace {

constexpr size_t kGrain = 1 << 12;

template <class Fr>
void fill_scalars(uint32_t kind, const HostArray<Scalar>& scalars) {
  const uint64_t seed = SystemRandom().next();
  parallel_for(scalars.size(), [&](size_t i) {
    scalars[i] = random_scalar<Fr>(SeededRandom(seed, kind == G16_SCALARS_EQUAL ? 0 : i));
    if (kind == G16_SCALARS_ONES) scalars[i] = {{1}};
    if (kind == G16_SCALARS_16_BIT) scalars[i] = {{scalars[i].bits(0, 16)}};
  });
}

// The sum of part(begin, end) over [0, count).
template <class Fr, class Part>
Fr parallel_sum(size_t count, const Part& part) {
  Fr total = Fr::zero();
  std::mutex mutex;
  parallel_ranges(count, kGrain, [&](size_t begin, size_t end) {
    const Fr sum = part(begin, end);
    const std::lock_guard lock(mutex);
    total = total + sum;
  });
  return total;
}

Error wrong_result(const char* kernel) {
  return {G16_FAULT, "the benchmark", text("a timed ", kernel, " gave a wrong result"),
          "check `nvidia-smi`, and report this with `prover info`"};
}

template <class G>
class MsmBench {
  using Fr = typename G::Curve::Fr;

 public:
  MsmBench(const g16_bench_request& request, const g16_options& options)
      : request_(request),
        options_(options),
        backend_(choose_backend(options)),
        count_(size_t{1} << request.log_size),
        logarithms_(count_),
        scalars_(count_),
        points_{logarithms_.bytes(), count_, Encoding::kLogarithm, "", ""} {
    fill_scalars<Fr>(G16_SCALARS_UNIFORM, logarithms_);
  }

  JsonObject run() const {
#if GROTH16_CUDA
    if (backend_.cuda) return run_on_gpu();
#endif
    const Stopwatch loading;
    const CpuMsm<G> msm(points_);
    return timed(loading.ms(), [] {}, [&](Timings&) { return msm.sum(scalars_.data()); });
  }

 private:
  template <class Prepare, class Sum>
  JsonObject timed(double load_ms, const Prepare& prepare, const Sum& sum) const {
    const Runs runs(request_.runs, [&](uint32_t, Timings& phases) {
      fill_scalars<Fr>(request_.scalars, scalars_);
      prepare();
      const Stopwatch watch;
      const XyzzOf<G> result = sum(phases);
      const double ms = watch.ms();
      if (!(to_affine(result) == to_affine(to_xyzz(G::generator()) * logarithm_of_sum())))
        throw wrong_result("MSM");
      return ms;
    });
    return runs.report(backend_, load_ms);
  }

  Scalar logarithm_of_sum() const {
    const auto part = [&](size_t begin, size_t end) {
      Fr sum = Fr::zero();
      for (size_t i = begin; i < end; ++i)
        sum = sum + Fr::from_raw(logarithms_[i]) * Fr::from_raw(scalars_[i]);
      return sum;
    };
    return parallel_sum<Fr>(count_, part).times_r().raw();
  }

#if GROTH16_CUDA
  JsonObject run_on_gpu() const {
    const gpu::DeviceScope scope(options_.device);
    const gpu::DeviceArray<Scalar> scalars(count_);
    const size_t budget = gpu::usable_memory(options_.device_memory);
    TableOption chosen{};
    for (const TableOption& option :
         table_options(count_, plain_table<G>(), 1, options_.expected_proofs)) {
      const size_t bytes = option.shape.levels * count_ * sizeof(AffineOf<G>) +
                           lane_bytes(option.lane, sizeof(AffineOf<G>));
      if (chosen.lane.buckets == 0 || bytes <= budget) chosen = option;
    }
    const Stopwatch loading;
    const MsmLane lane(chosen.lane, lane_scratch_bytes(chosen.lane, sizeof(AffineOf<G>)));
    const DeviceTable<G> table(points_, 0, chosen.shape, lane);
    const ScalarSurvey survey;
    PartialSums<G> sums;
    gpu::PhaseTimer timer;
    const auto upload = [&] {
      gpu::upload(scalars.data(), scalars_.data(), count_ * sizeof(Scalar), lane.stream());
      lane.stream().wait();
    };
    MsmPlan plan;
    JsonObject report = timed(loading.ms(), upload, [&](Timings& phases) {
      timer.measure("survey", lane.stream(),
                    [&] { survey.enqueue<Fr>(scalars.data(), count_, false, lane.stream()); });
      plan = plan_msm(survey.wait(""), count_, chosen.shape, chosen.lane);
      sums.enqueue(lane, plan, {scalars.data(), uint32_t(count_), table.level_size()},
                   table.points(), timer, "accumulate");
      lane.stream().wait();
      phases = timer.collect();
      return phases.measure("host", [&] { return sums.total(); });
    });
    return report.set("levels", chosen.shape.levels)
        .set("window_bits", plan.width)
        .set("halvings", plan.rounds.empty() ? 0 : plan.rounds[0].halvings);
  }
#endif

  const g16_bench_request& request_;
  const g16_options& options_;
  BackendChoice backend_;
  size_t count_;
  HostArray<Scalar> logarithms_, scalars_;
  StoredPoints points_;
};

// For a random z: if y_j = p(root^j), the sum of y_j z^j is that of p_i (z^N - 1) / (root^i z - 1).
template <class Fr>
bool is_transform(const Domain<Fr>& domain, const Scalar* reversed_coefficients,
                  const Scalar* values) {
  const Fr z = Fr::from_raw(random_scalar<Fr>(SystemRandom{}));
  const Fr of_values = parallel_sum<Fr>(domain.size(), [&](size_t begin, size_t end) {
    Fr sum = Fr::zero();
    for (size_t j = end; j-- > begin;) sum = sum * z + Fr::from_raw(values[j]);
    return sum * power(z, begin);
  });
  const Fr of_coefficients = parallel_sum<Fr>(domain.size(), [&](size_t begin, size_t end) {
    Fr numerator = Fr::zero(), denominator = Fr::one(), x = z * power(domain.root, begin);
    for (size_t i = begin; i < end; ++i, x = x * domain.root) {
      const Fr below = x - Fr::one();
      numerator =
          numerator * below +
          Fr::from_raw(reversed_coefficients[reverse_bits(i, domain.log_size)]) * denominator;
      denominator = denominator * below;
    }
    return numerator * denominator.inverse();
  });
  return of_values == of_coefficients * domain.vanishing_at(z);
}

template <class Fr>
JsonObject bench_ntt_in(const g16_bench_request& request, const g16_options& options) {
  const BackendChoice backend = choose_backend(options);
  const Domain<Fr> domain{int(request.log_size), root_of_unity<Fr>(5, request.log_size)};
  const HostArray<Scalar> coefficients(domain.size());
  const HostArray<Fr> values(domain.size());
  const size_t bytes = domain.size() * sizeof(Fr);
  const auto timed = [&](double load_ms, const auto& transform) {
    const Runs runs(request.runs, [&](uint32_t, Timings&) {
      fill_scalars<Fr>(G16_SCALARS_UNIFORM, coefficients);
      const double ms = transform();
      if (!is_transform(domain, coefficients.data(),
                        reinterpret_cast<const Scalar*>(values.bytes())))
        throw wrong_result("NTT");
      return ms;
    });
    return runs.report(backend, load_ms);
  };

  const Stopwatch loading;
#if GROTH16_CUDA
  if (backend.cuda) {
    const gpu::DeviceScope scope(options.device);
    const gpu::DeviceArray<Fr> on_device(domain.size());
    const gpu::Stream stream;
    const CudaNtt<Fr> ntt(domain, stream);
    return timed(loading.ms(), [&] {
      gpu::upload(on_device.data(), coefficients.data(), bytes, stream);
      stream.wait();
      const Stopwatch watch;
      ntt.evaluate(on_device.data(), nullptr, stream);
      stream.wait();
      const double ms = watch.ms();
      gpu::download(values.data(), on_device.data(), bytes, stream);
      return ms;
    });
  }
#endif
  const CpuNtt<Fr> ntt(domain);
  return timed(loading.ms(), [&] {
    std::memcpy(values.data(), coefficients.data(), bytes);
    const Stopwatch watch;
    ntt.evaluate(values.data());
    return watch.ms();
  });
}

void check_size(const g16_bench_request& request) {
  if (request.log_size > 28) {
    throw bad_input("", text("2^", request.log_size, " is too large to time"), "take at most 2^28");
  }
}

}  // namespace

JsonObject bench_msm(const g16_bench_request& request, const g16_options& options) {
  check_size(request);
  return with_curve(request.curve, [&](auto curve) {
    using C = decltype(curve);
    return request.work == G16_BENCH_MSM_G1 ? MsmBench<G1<C>>(request, options).run()
                                            : MsmBench<G2<C>>(request, options).run();
  });
}

JsonObject bench_ntt(const g16_bench_request& request, const g16_options& options) {
  check_size(request);
  return with_curve(request.curve, [&](auto curve) {
    return bench_ntt_in<typename decltype(curve)::Fr>(request, options);
  });
}

}  // namespace g16
