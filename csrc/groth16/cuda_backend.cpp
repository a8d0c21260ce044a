// Keeps a key on its card, and deals proofs out to its workspaces.
#include <condition_variable>
#include <deque>

#include "gpu/card.hpp"
#include "groth16/cuda_workspace.hpp"

namespace g16 {
namespace {

// All that a key has on the device under one layout.
template <class C>
class Residence {
 public:
  // A workspace, and the slots that bound its proofs in flight.
  struct Station {
    Station(const CudaKey<C>& key, bool is_narrow) : workspace(key, is_narrow) {
      // One running, one being finished by the host, and one queued unless others can take it.
      while (free_slots.size() < (is_narrow ? 2 : 3)) free_slots.push_back(workspace.make_slot());
    }

    Workspace<C> workspace;
    std::vector<std::unique_ptr<Slot<C>>> free_slots;
    size_t in_flight = 0;
  };

  struct Seat {
    Station* station;
    std::unique_ptr<Slot<C>> slot;
    bool is_alone;
  };

  Residence(const Statement& statement, const PreparedKey<C>& prepared, const DeviceLayout& layout)
      : key_(statement, prepared, layout) {
    while (stations_.size() <= layout.narrow_workspaces)
      stations_.emplace_back(key_, !stations_.empty());
    key_.load_points(prepared, stations_[0].workspace.lane());
  }

  // Waits for a slot, and takes the idlest workspace's: the first and widest, if it can.
  Seat take(bool widest_only) {
    std::unique_lock lock(mutex_);
    for (;; freed_.wait(lock)) {
      Station* best = nullptr;
      for (Station& station : stations_) {
        if (!station.free_slots.empty() && (!best || station.in_flight < best->in_flight))
          best = &station;
        if (widest_only) break;
      }
      if (best == nullptr) continue;
      Seat seat{best, std::move(best->free_slots.back()), best->in_flight++ == 0};
      best->free_slots.pop_back();
      return seat;
    }
  }

  void give_back(Seat& seat) {
    const std::lock_guard lock(mutex_);
    seat.station->free_slots.push_back(std::move(seat.slot));
    --seat.station->in_flight;
    freed_.notify_all();
  }

 private:
  CudaKey<C> key_;
  std::deque<Station> stations_;
  std::mutex mutex_;
  std::condition_variable freed_;
};

template <class C>
class SumsInFlight : public PendingSums<C> {
 public:
  SumsInFlight(std::shared_ptr<Residence<C>> residence, int device, bool with_b1)
      : residence_(std::move(residence)),
        device_(device),
        with_b1_(with_b1),
        seat_(residence_->take(with_b1)),
        slot_(*seat_.slot) {}

  ~SumsInFlight() override {
    gpu::succeeded(cudaEventSynchronize(slot_.wires_done));
    gpu::succeeded(cudaEventSynchronize(slot_.quotient_done));
    residence_->give_back(seat_);
  }

  void start(const Witness& witness) {
    seat_.station->workspace.start(witness, with_b1_, seat_.is_alone, slot_);
  }

  WireSums<C> wire_sums() override {
    gpu::check(cudaSetDevice(device_));  // This is the job's own thread.
    slot_.wires_done.wait();
    WireSums<C> sums = slot_.finished_wires;
    for (const WirePartials<C>& range : slot_.wires) {
      sums.a += range.a.total();
      sums.l += range.l.total();
      sums.b2 += range.b2.total();
    }
    return sums;
  }

  XyzzOf<G1<C>> quotient_sum() override {
    slot_.quotient_done.wait();
    return slot_.h.total() + slot_.finished_h;
  }

  Timings timings() override { return slot_.timer.collect(); }

 private:
  std::shared_ptr<Residence<C>> residence_;
  int device_;
  bool with_b1_;
  typename Residence<C>::Seat seat_;
  Slot<C>& slot_;
};

template <class C>
class CudaBackend : public Backend<C> {
 public:
  CudaBackend(const Statement& statement, const g16_options& options)
      : statement_(statement),
        device_(options.device),
        uses_(options.expected_proofs),
        dense_share_(options.dense_share),
        prepared_(std::make_unique<PreparedKey<C>>(statement.key)),
        sizes_(prepared_->sizes(statement)),
        tenancy_(
            gpu::Card::at(device_), claim(options.device_memory),
            [this](size_t budget) { return plan(budget).bytes; },
            [this](size_t budget) { return build(budget); }) {
    tenancy_.acquire();
  }

  Placement placement() const override {
    const std::lock_guard lock(placement_mutex_);
    Placement now = placement_;
    if (tenancy_.held() == 0) now.device_bytes = 0, now.resident_share = 0;
    return now;
  }

  bool rereads_key() const override { return placement().streamed; }

  std::unique_ptr<PendingSums<C>> start(const Witness& witness, bool with_b1) override {
    const gpu::DeviceScope scope(device_);
    auto pending = std::make_unique<SumsInFlight<C>>(
        std::static_pointer_cast<Residence<C>>(tenancy_.acquire()), device_, with_b1);
    pending->start(witness);
    return pending;
  }

 private:
  DeviceLayout plan(size_t budget) const {
    return plan_device_layout(sizes_, budget, uses_, dense_share_);
  }

  gpu::Claim claim(size_t cap) const {
    const size_t least = least_device_bytes(sizes_, uses_, dense_share_);
    const size_t ideal = plan(cap != 0 ? cap : SIZE_MAX).bytes;
    const size_t plain =
        std::clamp(plan_device_layout(sizes_, SIZE_MAX, 1, dense_share_).bytes, least, ideal);
    const size_t bare = std::min(least_resident_bytes(sizes_, uses_, dense_share_), plain);
    return {least, bare, plain, ideal, cap != 0};
  }

  std::shared_ptr<void> build(size_t budget) {
    const KeyData& key = statement_.key;
    const DeviceLayout layout = plan(budget);
    const auto residence = while_unchanged(key.file, [&] {
      const auto prepared =
          prepared_ ? std::move(prepared_) : std::make_unique<PreparedKey<C>>(key);
      expect_unchanged(key.file);  // Else its sizes may not be those that were planned for.
      return std::make_shared<Residence<C>>(statement_, *prepared, layout);
    });
    release_pages(key.file);
    const size_t workspaces = layout.narrow_workspaces + 1;
    const std::lock_guard lock(placement_mutex_);
    placement_ = {layout.bytes, layout.streamed, resident_share(sizes_, layout),
                  workspaces + (workspaces + 1) / 2};
    return residence;
  }

  const Statement& statement_;
  int device_;
  uint32_t uses_;
  double dense_share_;
  std::unique_ptr<PreparedKey<C>> prepared_;  // Until the first build.
  KeySizes sizes_;
  mutable std::mutex placement_mutex_;
  Placement placement_;
  gpu::Tenancy tenancy_;
};

}  // namespace

template <class C>
std::unique_ptr<Backend<C>> make_cuda_backend(const Statement& statement,
                                              const g16_options& options) {
  const KeyData& key = statement.key;
  if (std::max(key.wires(), key.domain()) >= size_t{1} << 31) {
    throw Error(G16_UNAVAILABLE, key.name, "the CUDA backend takes fewer than 2^31 wires and rows",
                "use `--backend cpu`");
  }
  const gpu::DeviceScope scope(options.device);
  return std::make_unique<CudaBackend<C>>(statement, options);
}

template std::unique_ptr<Backend<Bn254>> make_cuda_backend<Bn254>(const Statement&,
                                                                  const g16_options&);
template std::unique_ptr<Backend<Bls12381>> make_cuda_backend<Bls12381>(const Statement&,
                                                                        const g16_options&);

}  // namespace g16
