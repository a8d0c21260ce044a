// The memory and streams in which one proof after another runs:
//
//   uploads    the wires and their survey; then a and b, uploaded or multiplied out
//   lane       the sums over B, A and L, and then over H
//   side lane  the sum over B instead, if it is too short to fill the device
//   quotient   the transforms, in the gaps that the lanes leave
//
// H goes last, so that the host blinds and half verifies the proof meanwhile. start() queues all
// of it and returns when the uploads end. The next proof's uploads wait only for the last readers
// of their buffers, so they too overlap the sum over H.
//
// In a narrow workspace these are all one stream: it is other workspaces that fill its gaps.
#pragma once

#include <mutex>

#include "groth16/cuda_key.hpp"
#include "groth16/cuda_unpacker.hpp"
#include "groth16/packing.hpp"

namespace g16 {

// The sums over a range of the wires.
template <class C>
struct WirePartials {
  void clear() { a.expect({}), l.expect({}), b2.expect({}); }

  PartialSums<G1<C>> a, l;
  PartialSums<G2<C>> b2;
};

// Where one proof's results land.
template <class C>
struct Slot {
  Slot(size_t ranges, unsigned event_flags)
      : wires(ranges), wires_done(event_flags), quotient_done(event_flags) {}

  std::vector<WirePartials<C>> wires;
  PartialSums<G1<C>> h;
  WireSums<C> finished_wires;  // Sums that start() has waited for itself.
  XyzzOf<G1<C>> finished_h;
  gpu::Event wires_done, quotient_done;
  gpu::PhaseTimer timer;
};

template <class C>
class Workspace {
  using Fr = typename C::Fr;
  using Stream = gpu::Stream;
  static constexpr size_t kG1 = sizeof(AffineOf<G1<C>>), kG2 = sizeof(AffineOf<G2<C>>);

 public:
  Workspace(const CudaKey<C>& device_key, bool is_narrow)
      : device_key_(device_key),
        key_(device_key.statement.key),
        layout_(device_key.layout),
        // Spinning wakes sooner, but takes a core: worth it only for a short proof on its own.
        event_flags_(is_narrow || key_.log_domain > 24 ? gpu::Event::kSleeping
                                                       : cudaEventDisableTiming),
        head_(is_narrow || layout_.streamed ? 0 : head_size(key_)),
        uploads_(is_narrow ? Stream::kNormal : Stream::kUrgent),
        wires_(layout_.streamed ? std::max(key_.wires(), key_.domain()) : key_.wires()),
        unpacker_(key_.wires()),
        in_a_(key_.wires()),
        in_b_(key_.wires()),
        head_survey_(event_flags_),
        survey_(event_flags_),
        inputs_read_(event_flags_),
        checked_(event_flags_),
        lane_(layout_.lane(), layout_.scratch_bytes(kG1),
              is_narrow ? uploads_ : Stream(Stream::kHigh)),
        quotient_(device_key.quotient,
                  layout_.streamed ? wires_ : gpu::DeviceArray<Fr>(key_.domain()), uploads_,
                  is_narrow ? uploads_ : Stream()) {
    if (!is_narrow) streamer_.emplace(layout_.chunk);
    if (layout_.streamed) return;
    quotient_plan_ = plan_msm(BitLengths::expected(key_.h.count, Fr::kBits), key_.h.count,
                              layout_.quotient_table, layout_.for_quotient);
    if (is_narrow) return;
    side_lane_.emplace(layout_.side_lane, lane_scratch_bytes(layout_.side_lane, kG2),
                       Stream(Stream::kHigh));
  }

  const MsmLane& lane() const { return lane_; }
  std::unique_ptr<Slot<C>> make_slot() const {
    return std::make_unique<Slot<C>>(head_ ? 2 : 1, event_flags_);
  }

  // `is_alone`: no other proof is on the device. A narrow workspace takes no `with_b1`.
  void start(const Witness& witness, bool with_b1, bool is_alone, Slot<C>& slot) {
    const std::lock_guard lock(mutex_);
    for (WirePartials<C>& range : slot.wires) range.clear();
    slot.h.expect({});
    slot.finished_wires = {};
    slot.finished_h = {};
    slot.timer.clear();
    try {
      if (layout_.streamed) {
        run_streamed(witness, with_b1, is_alone, slot);
      } else {
        enqueue_resident(witness, with_b1, is_alone, slot);
      }
      packed_.clear();
      inputs_read_.wait();
    } catch (...) {  // Nothing may still read the caller's buffers, or write this slot.
      gpu::succeeded(cudaDeviceSynchronize());
      throw;
    }
  }

 private:
  // The wires that are summed on their own while the rest upload. Their sums take about as long.
  static size_t head_size(const KeyData& key) {
    const size_t head = key.wires() / (kG1 == 64 ? 16 : 32) / 64 * 64;
    return key.wires() >= size_t{1} << 21 && head >= key.inputs() ? head : 0;
  }

  static Scalar one_in(const Witness& witness) {
    return witness.montgomery ? Fr::one().raw() : Scalar{{1}};
  }

  // How many of the auxiliaries to pack on their way. The cores must read ordinary memory anyway.
  // Pinned memory is left to the bus, unless the device would stand idle and many cores can help.
  size_t worth_packing(const Witness& witness, bool is_alone) const {
    const size_t count = key_.l.count;
    if (witness.on_device || !witness.runs.empty() || count < 1 << 21) return 0;
    const bool is_pinned = gpu::uploads_in_background(witness.aux);
    if (is_pinned && !(is_alone && count >= 1 << 24 && thread_count() >= 12)) return 0;
    if (!are_mostly_bits(witness.aux, count, one_in(witness))) return 0;
    return is_pinned ? count / 20 * 11 : count;  // The cores and the bus then end together.
  }

  static bool is_dense(const BitLengths& lengths) {
    return lengths.reaching(128) > lengths.reaching(1) / 2 + lengths.count[0] / 2;
  }

  Scalar* wire(size_t i) const { return reinterpret_cast<Scalar*>(wires_.data()) + i; }

  // Sets that outlive the proof stay on the device until another takes their place.
  void set_filter(const DeviceWireSet& filter, const WireSet*& held, const WireSet* wanted,
                  bool is_lasting) const {
    if (wanted == nullptr || wanted == held) return;
    held = nullptr;
    filter.assign(*wanted, uploads_);
    if (is_lasting) held = wanted;
  }

  // Returns the wires with a point in A, and in B; null for all.
  std::pair<const WireSet*, const WireSet*> members(const Witness& witness) const {
    if (witness.densities) return {&witness.densities->in_a, &witness.densities->in_b};
    const auto& tables = device_key_.tables;
    return {tables && tables->finite_a ? &*tables->finite_a : nullptr,
            tables && tables->finite_b ? &*tables->finite_b : nullptr};
  }

  // Either the first `head` wires get a survey of their own, as soon as they are there, or the
  // first `packed` auxiliaries are packed.
  void upload_wires(const Witness& witness, size_t head, size_t packed, gpu::PhaseTimer& timer) {
    const size_t inputs = key_.inputs(), wires = key_.wires();
    const auto upload_aux = [&](size_t begin, size_t end) {
      gpu::upload(wire(begin), witness.aux + (begin - inputs) * sizeof(Fr),
                  (end - begin) * sizeof(Fr), uploads_);
    };
    if (witness.on_device) uploads_.follow(static_cast<cudaStream_t>(witness.stream));
    wires_summed_.hold(uploads_);
    timer.measure("upload", uploads_, [&] {
      set_filter(in_a_, held_in_a_, members(witness).first, witness.densities_last);
      set_filter(in_b_, held_in_b_, members(witness).second, witness.densities_last);
      gpu::upload(wire(0), witness.inputs, inputs * sizeof(Fr), uploads_);
      if (!witness.runs.empty()) {
        return unpacker_.upload(witness.runs, wires - inputs, one_in(witness), wire(inputs),
                                uploads_);
      }
      if (head != 0) {
        upload_aux(inputs, head);
        head_survey_.enqueue<Fr>(wire(0), head, witness.montgomery, uploads_);
      }
      upload_aux(std::max(inputs + packed, head), wires);
      if (packed != 0) {
        packed_ = pack_wires(witness.aux, packed, one_in(witness));
        unpacker_.upload(views_of(packed_), packed, one_in(witness), wire(inputs), uploads_);
      }
    });
    inputs_read_.record(uploads_);
    timer.measure("survey", uploads_, [&] {
      survey_.enqueue<Fr>(wire(head), wires - head, witness.montgomery, uploads_);
    });
  }

  // Checks the wires against the circuit, if there is one, and multiplies out a and b.
  void enqueue_rows(gpu::PhaseTimer& timer) {
    const auto &circuit = device_key_.circuit, &own = device_key_.own_matrices;
    if (circuit) {
      gpu::check(cudaMemsetAsync(first_broken_.data(), 0xff, sizeof(uint32_t), uploads_));
      if (own) {
        timer.measure("constraints", uploads_, [&] {
          QuotientKernels<Fr>::multiply_matrices(circuit->view(), circuit->view().constraints,
                                                 wires_.data(), nullptr, nullptr,
                                                 first_broken_.data(), uploads_);
        });
      } else {
        quotient_.multiply_rows(*circuit, wires_.data(), first_broken_.data(), timer,
                                "constraints");
      }
      gpu::check(cudaMemcpyAsync(broken_on_host_.data(), first_broken_.data(), sizeof(uint32_t),
                                 cudaMemcpyDeviceToHost, uploads_));
      checked_.record(uploads_);
    }
    if (own) quotient_.multiply_rows(*own, wires_.data(), nullptr, timer, "rows");
  }

  void expect_satisfied(const Witness& witness) const {
    if (!device_key_.circuit || witness.a != nullptr) return;
    checked_.wait();
    const uint32_t row = *broken_on_host_.data();
    if (row != kNone) throw broken_constraint(*device_key_.statement.circuit, witness.name, row);
  }

  void enqueue_transforms(const Witness& witness, gpu::PhaseTimer& timer) {
    quotient_summed_.hold(quotient_.stream());
    if (witness.a != nullptr) quotient_.upload_a(witness, timer);
    quotient_.begin(timer);
    if (witness.a != nullptr) {
      quotient_.upload_b(witness, timer);
      inputs_read_.record(uploads_);
    }
    quotient_.finish(timer);
  }

  DeviceScalars quotient_scalars() const {
    return {quotient_.result(), uint32_t(key_.h.count), uint32_t(key_.h.count)};
  }

  void enqueue_resident(const Witness& witness, bool with_b1, bool is_alone, Slot<C>& slot) {
    const size_t packed = worth_packing(witness, is_alone);
    const bool upload_shows =
        is_alone && !with_b1 && !witness.on_device && witness.runs.empty() && packed == 0;
    const size_t head =
        head_ != 0 && upload_shows && gpu::uploads_in_background(witness.aux) ? head_ : 0;
    upload_wires(witness, head, packed, slot.timer);
    if (witness.a == nullptr) enqueue_rows(slot.timer);
    // Whichever does not hold this thread goes first, so that the device has work meanwhile.
    const bool transforms_first = witness.a == nullptr || gpu::uploads_in_background(witness.a);
    if (transforms_first) enqueue_transforms(witness, slot.timer);

    BitLengths lengths = head ? head_survey_.wait(witness.name) : BitLengths{};
    const size_t summed = head != 0 && is_dense(lengths) ? head : 0;
    if (summed != 0)
      enqueue_wire_sums(witness, 0, head, std::exchange(lengths, {}), slot.wires[1], slot.timer);
    const BitLengths rest = survey_.wait(witness.name, head);
    for (int i = 0; i < 256; ++i) lengths.count[i] += rest.count[i];
    if (with_b1) slot.finished_wires.b1 = sum_b1(witness, lengths, slot.timer);
    enqueue_wire_sums(witness, summed, key_.wires(), lengths, slot.wires[0], slot.timer);
    const Stream& last = side_lane_ ? side_lane_->stream() : lane_.stream();
    last.follow(lane_.stream());
    slot.wires_done.record(last);
    wires_summed_.record(last);
    if (!transforms_first) enqueue_transforms(witness, slot.timer);

    lane_.stream().follow(quotient_.stream());
    slot.h.enqueue(lane_, quotient_plan_, quotient_scalars(), device_key_.tables->h.points(),
                   slot.timer, "msm_h");
    slot.quotient_done.record(lane_.stream());
    quotient_summed_.record(lane_.stream());
    expect_satisfied(witness);
  }

  // Over the wires from `begin`, a multiple of 64, up to `end`.
  void enqueue_wire_sums(const Witness& witness, size_t begin, size_t end,
                         const BitLengths& lengths, WirePartials<C>& sums, gpu::PhaseTimer& timer) {
    const PointTables<C>& tables = *device_key_.tables;
    const auto plan_for = [&](size_t points, bool in_g2) {
      TableShape table = layout_.wire_tables;
      table.affine_cost = (in_g2 ? plain_table<G2<C>>() : plain_table<G1<C>>()).affine_cost;
      return plan_msm(lengths, points, table, layout_.for_wires);
    };
    const auto count_in = [&](const WireSet& set) {
      return set.ranks()[WireSet::words_for(end)] - set.ranks()[begin / 64];
    };
    const auto scalars = [&](uint32_t level_size) {
      return DeviceScalars{wire(begin), uint32_t(end - begin), level_size};
    };

    const WireSet *const in_a = members(witness).first, *const in_b = members(witness).second;
    if (in_b) {
      const MsmPlan plan = plan_for(count_in(*in_b), true);
      const bool is_short =
          side_lane_ &&
          std::all_of(plan.rounds.begin(), plan.rounds.end(),
                      [&](const Round& round) { return layout_.side_lane.holds(round.needs()); });
      sums.b2.enqueue(is_short ? *side_lane_ : lane_, plan,
                      in_b_.filter(scalars(tables.b2.level_size()), begin), tables.b2.points(),
                      timer, "msm_b2");
    }
    if (in_a) {
      sums.a.enqueue(lane_, plan_for(count_in(*in_a), false),
                     in_a_.filter(scalars(tables.a.level_size()), begin), tables.a.points(), timer,
                     "msm_a");
    }

    // Lists with a point for every wire share one sort.
    const MsmPlan plan = plan_for(end - begin, !in_b);
    if (!in_b) sums.b2.expect(plan);
    if (!in_a) sums.a.expect(plan);
    sums.l.expect(plan);
    lane_.for_each_round<Fr>(
        plan, scalars(key_.wires()), timer, [&](const auto& digits, const Round& round) {
          if (!in_b)
            sums.b2.enqueue_round(lane_, digits, round, tables.b2.points() + begin, timer,
                                  "msm_b2");
          if (!in_a)
            sums.a.enqueue_round(lane_, digits, round, tables.a.points() + begin, timer, "msm_a");
          sums.l.enqueue_round(lane_, digits, round, tables.l.points() + begin, timer, "msm_l");
        });
  }

  // Over one of the key's lists A or B, as its file has it.
  template <class G>
  XyzzOf<G> sum_filtered(const SplitList<G>& list, const Witness& witness, bool is_a,
                         const BitLengths& lengths, gpu::PhaseTimer& timer, const char* phase,
                         std::function<void()> meanwhile = {}) {
    const DeviceScalars all{wire(0), uint32_t(key_.wires()), 0};
    const WireSet* const set = !witness.densities ? nullptr
                               : is_a             ? &witness.densities->in_a
                                                  : &witness.densities->in_b;
    return streamer_->sum(list, set ? (is_a ? in_a_ : in_b_).filter(all) : all, set, lengths, lane_,
                          timer, phase, std::move(meanwhile));
  }

  XyzzOf<G1<C>> sum_b1(const Witness& witness, const BitLengths& lengths, gpu::PhaseTimer& timer) {
    return sum_filtered(SplitList<G1<C>>(key_.b1), witness, false, lengths, timer, "msm_b1");
  }

  void run_streamed(const Witness& witness, bool with_b1, bool is_alone, Slot<C>& slot) {
    const SplitLists<C>& lists = *device_key_.lists;
    gpu::PhaseTimer& timer = slot.timer;
    upload_wires(witness, 0, worth_packing(witness, is_alone), timer);
    if (witness.a == nullptr) enqueue_rows(timer);
    const BitLengths lengths = survey_.wait(witness.name);
    expect_satisfied(witness);

    WireSums<C>& sums = slot.finished_wires;
    sums.b2 = sum_filtered(lists.b2, witness, false, lengths, timer, "msm_b2", [&] {
      if (witness.a == nullptr) return;
      quotient_.upload_a(witness, timer);
      quotient_.upload_b(witness, timer);
    });
    sums.a = sum_filtered(lists.a, witness, true, lengths, timer, "msm_a");
    if (with_b1) sums.b1 = sum_b1(witness, lengths, timer);
    sums.l = streamer_->sum(lists.l, {wire(key_.inputs()), uint32_t(key_.l.count), 0}, nullptr,
                            lengths, lane_, timer, "msm_l");

    quotient_.begin(timer);
    quotient_.finish(timer);
    lane_.stream().follow(quotient_.stream());
    slot.finished_h =
        streamer_->sum(lists.h, quotient_scalars(), nullptr,
                       BitLengths::expected(key_.h.count, Fr::kBits), lane_, timer, "msm_h");
  }

  const CudaKey<C>& device_key_;
  const KeyData& key_;
  const DeviceLayout& layout_;
  const unsigned event_flags_;
  const size_t head_;
  std::mutex mutex_;

  Stream uploads_;
  gpu::DeviceArray<Fr> wires_;
  CudaUnpacker unpacker_;
  std::vector<PackedRun> packed_;  // Freed only once the device has all its work.
  DeviceWireSet in_a_, in_b_;
  const WireSet *held_in_a_ = nullptr, *held_in_b_ = nullptr;
  ScalarSurvey head_survey_, survey_;
  gpu::DeviceArray<uint32_t> first_broken_{1};
  gpu::PinnedArray<uint32_t> broken_on_host_{1};
  gpu::Event inputs_read_, checked_;
  gpu::Event wires_summed_, quotient_summed_;  // The buffers' last readers.

  MsmLane lane_;
  CudaQuotient<C> quotient_;
  std::optional<MsmLane> side_lane_;
  MsmPlan quotient_plan_;
  std::optional<PointStreamer<C>> streamer_;
};

}  // namespace g16
