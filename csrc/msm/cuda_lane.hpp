// A stream, and the memory in which it runs one MSM after another.
#pragma once

#include "gpu/upload.hpp"
#include "msm/cpu_msm.hpp"
#include "msm/group_kernels.hpp"

namespace g16 {

class MsmLane {
 public:
  // `scratch_bytes` is lane_scratch_bytes of the largest sum that it will serve.
  MsmLane(MsmCapacity capacity, size_t scratch_bytes, gpu::Stream stream = gpu::Stream())
      : capacity_(capacity),
        scratch_bytes_(scratch_bytes),
        words_(lane_words(capacity)),
        scratch_(scratch_bytes_),
        stream_(std::move(stream)) {}

  const gpu::Stream& stream() const { return stream_; }
  MsmCapacity capacity() const { return capacity_; }

  // Free between MSMs.
  void* scratch() const { return scratch_.data(); }
  size_t scratch_size() const { return scratch_bytes_; }

  // Kernels do not check their bounds, so a plan that was made for another lane stops here.
  void expect_room(const Round& round, size_t affine_bytes) const {
    if (capacity_.holds(round.needs()) &&
        lane_scratch_bytes(round.needs(), affine_bytes) <= scratch_bytes_)
      return;
    throw Error(G16_FAULT, "the GPU", "a sum was planned that its workspace does not hold",
                "use `--backend cpu`, and report this with `prover info`");
  }

  // Sorts each round's digits, and calls sum(digits, round) to queue the work that uses them.
  template <class Fr, class Sum>
  void for_each_round(const MsmPlan& plan, const DeviceScalars& scalars, gpu::PhaseTimer& timer,
                      const Sum& sum) const {
    constexpr size_t kSmallestPoint = sizeof(AffineOf<G1<Bn254>>);  // Each sum checks its own.
    uint32_t* const offsets = words_.data() + capacity_.entries;
    uint32_t* const bare_offsets = offsets + capacity_.buckets + 1;
    uint32_t* const cursors = bare_offsets + capacity_.buckets + 1;
    const SortBuffers buffers{
        words_.data(), offsets, bare_offsets, cursors, cursors + capacity_.buckets, scratch()};
    for (const Round& round : plan.rounds) {
      expect_room(round, kSmallestPoint);
      SortedDigits digits;
      timer.measure("sort", stream_,
                    [&] { digits = DigitKernels<Fr>::sort(scalars, round, buffers, stream_); });
      sum(digits, round);
    }
  }

 private:
  MsmCapacity capacity_;
  size_t scratch_bytes_;
  gpu::DeviceArray<uint32_t> words_;
  gpu::DeviceArray<uint8_t> scratch_;
  gpu::Stream stream_;
};

// An MSM's result as the device leaves it, for the host to finish.
template <class G>
class PartialSums {
 public:
  // Forgets the last MSM's.
  void expect(const MsmPlan& plan) {
    width_ = plan.width;
    set_starts_ = plan.set_starts;
  }

  void enqueue_round(const MsmLane& lane, const SortedDigits& digits, const Round& round,
                     const AffineOf<G>* table, gpu::PhaseTimer& timer, const char* phase) const {
    lane.expect_room(round, sizeof(AffineOf<G>));
    GroupKernels<G>::sum_buckets(digits, round, table, lane.scratch(),
                                 points_.data() + round.first_set * width_, timer, phase,
                                 lane.stream());
  }

  // A whole MSM whose sort serves no other.
  void enqueue(const MsmLane& lane, const MsmPlan& plan, const DeviceScalars& scalars,
               const AffineOf<G>* table, gpu::PhaseTimer& timer, const char* phase) {
    expect(plan);
    lane.for_each_round<typename G::Curve::Fr>(
        plan, scalars, timer, [&](const auto& digits, const Round& round) {
          enqueue_round(lane, digits, round, table, timer, phase);
        });
  }

  // Once the lane has got there. Horner's rule, over the sets and the bits of each.
  XyzzOf<G> total() const {
    XyzzOf<G> sum{};
    for (int bit = set_starts_.empty() ? -1 : set_starts_.back() + width_; bit >= 0; --bit) {
      sum = doubled(sum);
      for (size_t set = 0; set < set_starts_.size(); ++set) {
        const int j = bit - set_starts_[set];
        const XyzzOf<G>* const parts = points_.data() + set * width_;
        if (j >= 0 && j < width_ - 1) sum += parts[j];
        if (j == 0) sum += parts[width_ - 1];
      }
    }
    return sum;
  }

 private:
  gpu::PinnedArray<XyzzOf<G>> points_{kMaxPartialSums};
  int width_ = 0;
  std::vector<int> set_starts_;
};

// Checks scalars on the device, and learns their sizes for the planner.
class ScalarSurvey {
 public:
  explicit ScalarSurvey(unsigned event_flags = cudaEventDisableTiming) : done_(event_flags) {}

  template <class Fr>
  void enqueue(Scalar* scalars, size_t count, bool montgomery, cudaStream_t stream) const {
    DigitKernels<Fr>::survey(scalars, count, montgomery, on_device_.data(), stream);
    gpu::check(cudaMemcpyAsync(on_host_.data(), on_device_.data(), sizeof(Survey),
                               cudaMemcpyDeviceToHost, stream));
    done_.record(stream);
  }

  // Throws, about `subject`, if a scalar is out of range. It counts from `first_index`.
  BitLengths wait(const std::string& subject, size_t first_index = 0) const {
    done_.wait();
    const Survey& survey = *on_host_.data();
    if (survey.first_out_of_range != kNone)
      throw scalar_out_of_range(subject, first_index + survey.first_out_of_range);
    return survey.lengths;
  }

 private:
  gpu::DeviceArray<Survey> on_device_{1};
  gpu::PinnedArray<Survey> on_host_{1};
  gpu::Event done_;
};

}  // namespace g16
