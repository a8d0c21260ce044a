// Schedules a proof on these streams:
//
//   uploads    the wires, their survey, and for a bellman key a and b
//   quotient   a zkey's rows, and the transforms
//   lane       the sums over B, A and L, and then over H
//   side lane  the sum over B instead, if it is too short to fill the device
//
// H goes last, so that the host blinds and half verifies the proof meanwhile. start() queues all
// of it and returns when the uploads end. The next proof's uploads wait only for the last readers
// of their buffers, so they too overlap the sum over H.
#include <condition_variable>
#include <mutex>

#include "groth16/device_layout.hpp"
#include "groth16/finite_points.hpp"

namespace g16 {
namespace {

// Where one proof's results land.
template <class C>
struct Slot {
  PartialSums<G1<C>> a, l, h;
  PartialSums<G2<C>> b2;
  WireSums<C> streamed_wires;  // Sums that start() has finished itself.
  XyzzOf<G1<C>> streamed_h;
  gpu::Event wires_done, quotient_done;
  gpu::PhaseTimer timer;
  bool taken = false;
};

// Bounds the proofs in flight: one running, one queued, one being finished by the host.
template <class C>
class SlotPool {
 public:
  Slot<C>& take() {
    std::unique_lock lock(mutex_);
    for (;; freed_.wait(lock)) {
      for (Slot<C>& slot : slots_) {
        if (!std::exchange(slot.taken, true)) return slot;
      }
    }
  }

  void give_back(Slot<C>& slot) {
    const std::lock_guard lock(mutex_);
    slot.taken = false;
    freed_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  Slot<C> slots_[3];
};

template <class C>
class SumsInFlight : public PendingSums<C> {
 public:
  SumsInFlight(SlotPool<C>& pool, int device) : slot(pool.take()), pool_(pool), device_(device) {
    slot.a.expect({}), slot.l.expect({}), slot.h.expect({}), slot.b2.expect({});
    slot.streamed_wires = {};
    slot.streamed_h = {};
    slot.timer.clear();
  }

  ~SumsInFlight() override {
    gpu::succeeded(cudaEventSynchronize(slot.wires_done));
    gpu::succeeded(cudaEventSynchronize(slot.quotient_done));
    pool_.give_back(slot);
  }

  WireSums<C> wire_sums() override {
    gpu::check(cudaSetDevice(device_));  // This is the job's own thread.
    slot.wires_done.wait();
    const WireSums<C>& streamed = slot.streamed_wires;
    return {slot.a.total() + streamed.a, streamed.b1, slot.l.total() + streamed.l,
            slot.b2.total() + streamed.b2};
  }

  XyzzOf<G1<C>> quotient_sum() override {
    slot.quotient_done.wait();
    return slot.h.total() + slot.streamed_h;
  }

  Timings timings() override { return slot.timer.collect(); }

  Slot<C>& slot;

 private:
  SlotPool<C>& pool_;
  int device_;
};

// The lists A and B as the device will hold them.
template <class C>
struct WireLists {
  explicit WireLists(const KeyData& key) {
    if (key.format == KeyFormat::kZkey) {
      finite_a = without_infinities<G1<C>>(key.a);
      finite_b = without_infinities<G2<C>>(key.b2);
    }
    a = finite_a ? finite_a->list : key.a;
    b = finite_b ? finite_b->list : key.b2;
  }

  std::optional<FinitePoints> finite_a, finite_b;
  StoredPoints a, b;
};

template <class C>
class CudaBackend : public Backend<C> {
  using Fr = typename C::Fr;

 public:
  CudaBackend(const KeyData& key, const g16_options& options, const WireLists<C>& lists)
      : key_(key),
        device_(options.device),
        layout_(plan_device_layout<C>(key, lists.a.count, lists.b.count, options)),
        wires_(layout_.streamed ? std::max(key.wires(), key.domain()) : key.wires()),
        in_a_(key.wires()),
        in_b_(key.wires()),
        lane_(layout_.lane, sizeof(XyzzOf<G2<C>>), gpu::Stream::kHigh),
        side_lane_(layout_.side_lane, sizeof(XyzzOf<G2<C>>), gpu::Stream::kHigh),
        streamer_(layout_.chunk) {
    quotient_.emplace(key, layout_.streamed ? wires_ : gpu::DeviceArray<Fr>(key.domain()),
                      quotient_stream_);
    if (layout_.streamed) return;
    quotient_plan_ = plan_msm(BitLengths::expected(key.h.count, Fr::kBits), key.h.count,
                              layout_.quotient_table, layout_.lane);
    filter_a_ = key.format == KeyFormat::kBellman || lists.finite_a;
    filter_b_ = key.format == KeyFormat::kBellman || lists.finite_b;
    if (lists.finite_a) in_a_.assign(lists.finite_a->wires, lane_.stream());
    if (lists.finite_b) in_b_.assign(lists.finite_b->wires, lane_.stream());
    a_.emplace(lists.a, 0, layout_.wire_tables, lane_);
    b2_.emplace(lists.b, 0, layout_.wire_tables, lane_);
    l_.emplace(key.l, key.inputs(), layout_.wire_tables, lane_);  // Padded, to share a sort.
    h_.emplace(key.h, 0, layout_.quotient_table, lane_);
  }

  size_t device_bytes() const override { return layout_.bytes; }
  bool is_streamed() const override { return layout_.streamed; }

  std::unique_ptr<PendingSums<C>> start(const Witness& witness, bool with_b1) override {
    const gpu::DeviceScope scope(device_);
    auto pending = std::make_unique<SumsInFlight<C>>(slots_, device_);
    const std::lock_guard lock(start_mutex_);
    try {
      upload_wires(witness, pending->slot.timer);
      if (layout_.streamed) {
        run_streamed(witness, with_b1, pending->slot);
      } else {
        enqueue_resident(witness, with_b1, pending->slot);
      }
      uploads_.wait();
    } catch (...) {  // Nothing may still read the caller's buffers, or write this slot.
      gpu::succeeded(cudaDeviceSynchronize());
      throw;
    }
    return pending;
  }

 private:
  void upload_wires(const Witness& witness, gpu::PhaseTimer& timer) {
    if (witness.on_device) uploads_.follow(static_cast<cudaStream_t>(witness.stream));
    wires_summed_.hold(uploads_);
    wires_multiplied_.hold(uploads_);
    timer.measure("upload", uploads_, [&] {
      if (witness.densities != nullptr) {
        in_a_.assign(witness.densities->in_a, uploads_);
        in_b_.assign(witness.densities->in_b, uploads_);
      }
      gpu::upload(wires_.data(), witness.inputs, key_.inputs() * sizeof(Fr), uploads_);
      gpu::upload(wires_.data() + key_.inputs(), witness.aux, key_.l.count * sizeof(Fr), uploads_);
    });
    timer.measure("survey", uploads_, [&] {
      survey_.enqueue<Fr>(reinterpret_cast<Scalar*>(wires_.data()), key_.wires(),
                          witness.montgomery, uploads_);
    });
  }

  DeviceScalars wires(size_t points, const DeviceWireSet* filter) const {
    const DeviceScalars all{reinterpret_cast<const Scalar*>(wires_.data()), uint32_t(key_.wires()),
                            uint32_t(points)};
    return filter ? filter->filter(all) : all;
  }

  DeviceScalars quotient_scalars() const {
    return {quotient_->result(), uint32_t(key_.h.count), uint32_t(key_.h.count)};
  }

  void enqueue_quotient(const Witness& witness, gpu::PhaseTimer& timer) {
    quotient_summed_.hold(quotient_stream_);
    if (key_.format == KeyFormat::kBellman)
      return quotient_->enqueue_from_rows(witness, uploads_, timer);
    quotient_stream_.follow(uploads_);
    quotient_->enqueue_from_wires(wires_.data(), wires_multiplied_, timer);
  }

  void enqueue_resident(const Witness& witness, bool with_b1, Slot<C>& slot) {
    // Whichever does not hold this thread goes first, so that the device has work meanwhile.
    const bool quotient_first = witness.a == nullptr || gpu::uploads_in_background(witness.a);
    if (quotient_first) enqueue_quotient(witness, slot.timer);
    const BitLengths lengths = survey_.wait(witness.name);
    if (with_b1)
      slot.streamed_wires.b1 =
          stream_filtered<G1<C>>(key_.b1, witness, false, lengths, slot, "msm_b1");
    enqueue_wire_sums(lengths, slot);
    side_lane_.stream().follow(lane_.stream());
    slot.wires_done.record(side_lane_.stream());
    wires_summed_.record(side_lane_.stream());
    if (!quotient_first) enqueue_quotient(witness, slot.timer);

    lane_.stream().follow(quotient_stream_);
    slot.h.enqueue(lane_, quotient_plan_, quotient_scalars(), h_->points(), slot.timer, "msm_h");
    slot.quotient_done.record(lane_.stream());
    quotient_summed_.record(lane_.stream());
  }

  void enqueue_wire_sums(const BitLengths& lengths, Slot<C>& slot) {
    const auto plan_for = [&](size_t points, bool in_g2) {
      TableShape table = layout_.wire_tables;
      table.affine_cost = (in_g2 ? plain_table<G2<C>>() : plain_table<G1<C>>()).affine_cost;
      return plan_msm(lengths, points, table, layout_.lane);
    };
    if (filter_b_) {
      const MsmPlan plan = plan_for(b2_->level_size(), true);
      const bool is_short =
          std::all_of(plan.rounds.begin(), plan.rounds.end(),
                      [&](const Round& round) { return layout_.side_lane.holds(round.needs()); });
      slot.b2.enqueue(is_short ? side_lane_ : lane_, plan, wires(b2_->level_size(), &in_b_),
                      b2_->points(), slot.timer, "msm_b2");
    }
    if (filter_a_) {
      slot.a.enqueue(lane_, plan_for(a_->level_size(), false), wires(a_->level_size(), &in_a_),
                     a_->points(), slot.timer, "msm_a");
    }

    // Lists with a point for every wire share one sort.
    const MsmPlan plan = plan_for(key_.wires(), !filter_b_);
    if (!filter_b_) slot.b2.expect(plan);
    if (!filter_a_) slot.a.expect(plan);
    slot.l.expect(plan);
    lane_.for_each_round<Fr>(
        plan, wires(key_.wires(), nullptr), slot.timer,
        [&](const auto& digits, const Round& round) {
          if (!filter_b_)
            slot.b2.enqueue_round(lane_, digits, round, b2_->points(), slot.timer, "msm_b2");
          if (!filter_a_)
            slot.a.enqueue_round(lane_, digits, round, a_->points(), slot.timer, "msm_a");
          slot.l.enqueue_round(lane_, digits, round, l_->points(), slot.timer, "msm_l");
        });
  }

  // Over one of the key's lists A or B, as its file has it.
  template <class G>
  XyzzOf<G> stream_filtered(const StoredPoints& list, const Witness& witness, bool is_a,
                            const BitLengths& lengths, Slot<C>& slot, const char* phase) {
    const Densities* const densities = witness.densities;
    const WireSet* const members = !densities ? nullptr
                                   : is_a     ? &densities->in_a
                                              : &densities->in_b;
    const DeviceWireSet* const filter = !densities ? nullptr : is_a ? &in_a_ : &in_b_;
    return streamer_.template sum<G>(list, wires(list.count, filter), members, lengths, lane_,
                                     slot.timer, phase);
  }

  void run_streamed(const Witness& witness, bool with_b1, Slot<C>& slot) {
    const BitLengths lengths = survey_.wait(witness.name);
    WireSums<C>& sums = slot.streamed_wires;
    sums.a = stream_filtered<G1<C>>(key_.a, witness, true, lengths, slot, "msm_a");
    sums.b2 = stream_filtered<G2<C>>(key_.b2, witness, false, lengths, slot, "msm_b2");
    if (with_b1) sums.b1 = stream_filtered<G1<C>>(key_.b1, witness, false, lengths, slot, "msm_b1");
    const DeviceScalars aux{wires(0, nullptr).values + key_.inputs(), uint32_t(key_.l.count), 0};
    sums.l =
        streamer_.template sum<G1<C>>(key_.l, aux, nullptr, lengths, lane_, slot.timer, "msm_l");

    enqueue_quotient(witness, slot.timer);
    lane_.stream().follow(quotient_stream_);
    slot.streamed_h = streamer_.template sum<G1<C>>(key_.h, quotient_scalars(), nullptr,
                                                    BitLengths::expected(key_.h.count, Fr::kBits),
                                                    lane_, slot.timer, "msm_h");
  }

  const KeyData& key_;
  int device_;
  DeviceLayout layout_;
  SlotPool<C> slots_;
  std::mutex start_mutex_;

  gpu::DeviceArray<Fr> wires_;
  DeviceWireSet in_a_, in_b_;
  bool filter_a_ = false, filter_b_ = false;  // Whether that table leaves wires out.
  ScalarSurvey survey_;
  gpu::Event wires_multiplied_, wires_summed_, quotient_summed_;  // The buffers' last readers.
  gpu::Stream uploads_{gpu::Stream::kUrgent}, quotient_stream_;

  MsmLane lane_, side_lane_;

  std::optional<CudaQuotient<C>> quotient_;
  MsmPlan quotient_plan_;
  std::optional<DeviceTable<G1<C>>> a_, l_, h_;
  std::optional<DeviceTable<G2<C>>> b2_;
  PointStreamer<C> streamer_;
};

}  // namespace

template <class C>
std::unique_ptr<Backend<C>> make_cuda_backend(const KeyData& key, const g16_options& options) {
  if (std::max(key.wires(), key.domain()) >= size_t{1} << 31) {
    throw Error(G16_UNAVAILABLE, key.name, "the CUDA backend takes fewer than 2^31 wires and rows",
                "use `--backend cpu`");
  }
  const gpu::DeviceScope scope(options.device);
  return std::make_unique<CudaBackend<C>>(key, options, WireLists<C>(key));
}

template std::unique_ptr<Backend<Bn254>> make_cuda_backend<Bn254>(const KeyData&,
                                                                  const g16_options&);
template std::unique_ptr<Backend<Bls12381>> make_cuda_backend<Bls12381>(const KeyData&,
                                                                        const g16_options&);

}  // namespace g16
