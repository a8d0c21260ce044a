// An MSM's points on the device: kept there as a table, or streamed through it.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>

#include "curve/fixed_base.hpp"
#include "gpu/card.hpp"
#include "msm/cuda_lane.hpp"
#include "msm/wire_set.hpp"

namespace g16 {

// Decodes points on the device, and remembers the first bad one.
class PointDecoder {
 public:
  void reset(cudaStream_t stream) const {
    gpu::check(cudaMemsetAsync(first_bad_.data(), 0xff, sizeof(uint32_t), stream));
  }

  template <class G>
  void decode(AffineOf<G>* points, size_t count, Encoding encoding, size_t first,
              cudaStream_t stream) const {
    TableKernels<G>::decode(points, count, encoding, first, first_bad_.data(), stream);
  }

  template <class G>
  void test_subgroup(const AffineOf<G>* points, size_t count, size_t first,
                     cudaStream_t stream) const {
    TableKernels<G>::check_subgroup(points, count, first, first_bad_.data(), stream);
  }

  // Waits for the stream, and throws what the CPU backend would.
  template <class G>
  void check(const StoredPoints& points, cudaStream_t stream) const {
    uint32_t index;
    gpu::download(&index, first_bad_.data(), sizeof index, stream);
    if (index == kNone) return;
    AffineOf<G> stored, decoded;
    gpu::download(&stored, points.data + index * sizeof stored, sizeof stored, stream);
    const char* const problem = decode_point<G>(&stored, points.encoding, decoded);
    if (problem != nullptr) throw bad_point(points, index, problem);
    if (!is_in_subgroup<G>(decoded)) expect_in_subgroup<G>(points, index);
    throw Error(G16_FAULT, "the GPU", text("it misread point ", index, " of ", points.name),
                "check `nvidia-smi`, or use `--backend cpu`");
  }

 private:
  gpu::DeviceArray<uint32_t> first_bad_{1};
};

// Checks every point's range, curve and subgroup, and throws for the first bad one.
template <class G>
void check_points_on_gpu(const StoredPoints& list, int device) {
  const gpu::DeviceScope scope(device);
  const size_t piece = std::min<size_t>(list.count, 1 << 20);
  gpu::Card::at(device).make_room(2 * piece * sizeof(AffineOf<G>));
  const gpu::DeviceArray<AffineOf<G>> halves(2 * piece);
  const PointDecoder decoder;
  const gpu::Stream streams[2];  // One uploads while the other checks.
  decoder.reset(streams[0]);
  streams[0].wait();
  for (size_t done = 0, half = 0; done < list.count; done += piece, half ^= 1) {
    const size_t count = std::min(piece, list.count - done);
    AffineOf<G>* const points = halves.data() + half * piece;
    gpu::upload(points, list.data + done * sizeof *points, count * sizeof *points, streams[half]);
    decoder.decode<G>(points, count, list.encoding, done, streams[half]);
    decoder.test_subgroup<G>(points, count, done, streams[half]);
  }
  streams[1].wait();
  decoder.check<G>(list, streams[0]);
}

// Multiplies the generator by logarithms from the host, in pieces that fit a scratch buffer.
template <class G>
class DeviceGenerator {
 public:
  static constexpr size_t kScratchPerPoint = sizeof(XyzzOf<G>) + sizeof(Scalar);

  DeviceGenerator(size_t uses, const gpu::Stream& stream) : stream_(stream) {
    const FixedBase<G> base(uses);
    points_ = gpu::device_copy(base.table().data(), base.table().size(), stream);
    table_ = {points_.data(), base.width(), base.windows()};
  }

  void multiply(const uint8_t* logarithms, size_t count, void* scratch, size_t scratch_size,
                AffineOf<G>* result) const {
    const size_t piece = scratch_size / kScratchPerPoint;
    auto* const sums = static_cast<XyzzOf<G>*>(scratch);
    auto* const scalars = reinterpret_cast<Scalar*>(sums + piece);
    for (size_t done = 0; done < count; done += piece) {
      const size_t size = std::min(piece, count - done);
      gpu::upload(scalars, logarithms + done * sizeof(Scalar), size * sizeof(Scalar), stream_);
      TableKernels<G>::multiply_generator(table_, scalars, size, sums, result + done, stream_);
    }
    stream_.wait();
  }

 private:
  const gpu::Stream& stream_;
  gpu::DeviceArray<AffineOf<G>> points_;
  GeneratorTable<G> table_;
};

// Makes the points from `first` up, in their places on the host.
template <class G>
void multiply_on_gpu(const StoredPoints& logarithms, size_t first, AffineOf<G>* points) {
  const size_t piece = std::min<size_t>(logarithms.count - first, 1 << 20);
  const size_t scratch_size = piece * DeviceGenerator<G>::kScratchPerPoint;
  const gpu::DeviceArray<uint8_t> scratch(scratch_size);
  const gpu::DeviceArray<AffineOf<G>> results(piece);
  const gpu::Stream stream;
  const DeviceGenerator<G> generator(logarithms.count - first, stream);
  for (size_t done = first; done < logarithms.count; done += piece) {
    const size_t count = std::min(piece, logarithms.count - done);
    generator.multiply(logarithms.data + done * sizeof(Scalar), count, scratch.data(), scratch_size,
                       results.data());
    parallel_for(count, [&](size_t i) { points[done + i] = {}; });  // Faults the pages in parallel.
    gpu::download(points + done, results.data(), count * sizeof *points, stream);
  }
}

template <class G>
class DeviceTable {
 public:
  // Each level is `padding` points at infinity and then the list. Borrows the lane's scratch.
  DeviceTable(const StoredPoints& list, size_t padding, TableShape shape, const MsmLane& lane)
      : level_size_(padding + list.count), points_(level_size_ * shape.levels) {
    const gpu::Stream& stream = lane.stream();
    AffineOf<G>* const first = points_.data() + padding;
    gpu::check(cudaMemsetAsync(points_.data(), 0, padding * sizeof *first, stream));
    if (list.encoding == Encoding::kLogarithm) {
      DeviceGenerator<G>(list.count, stream)
          .multiply(list.data, list.count, lane.scratch(), lane.scratch_size(), first);
    } else {
      const PointDecoder decoder;
      decoder.reset(stream);
      gpu::upload(first, list.data, list.count * sizeof *first, stream);
      decoder.decode<G>(first, list.count, list.encoding, 0, stream);
      decoder.check<G>(list, stream);
    }

    const size_t piece = lane.scratch_size() / sizeof(XyzzOf<G>);
    for (int level = 1; level < shape.levels; ++level) {
      for (size_t done = 0; done < level_size_; done += piece) {
        AffineOf<G>* const next = points_.data() + level * level_size_ + done;
        TableKernels<G>::times_power_of_two(next - level_size_, std::min(piece, level_size_ - done),
                                            shape.stride(), static_cast<XyzzOf<G>*>(lane.scratch()),
                                            next, stream);
      }
    }
    stream.wait();
  }

  const AffineOf<G>* points() const { return points_.data(); }
  uint32_t level_size() const { return level_size_; }

 private:
  size_t level_size_;
  gpu::DeviceArray<AffineOf<G>> points_;
};

// A WireSet's copy on the device.
class DeviceWireSet {
 public:
  explicit DeviceWireSet(size_t wires)
      : words_(WireSet::words_for(wires)), ranks_(WireSet::words_for(wires)) {}

  void assign(const WireSet& set, cudaStream_t stream) const {
    gpu::upload(words_.data(), set.words().data(), set.words().size() * sizeof(uint64_t), stream);
    gpu::upload(ranks_.data(), set.ranks().data(), set.words().size() * sizeof(uint32_t), stream);
  }

  // For the scalars from wire `first`, a multiple of 64.
  DeviceScalars filter(DeviceScalars scalars, size_t first = 0) const {
    scalars.members = words_.data() + first / 64;
    scalars.ranks = ranks_.data() + first / 64;
    return scalars;
  }

 private:
  gpu::DeviceArray<uint64_t> words_;
  gpu::DeviceArray<uint32_t> ranks_;
};

// A list of which only the first `resident` points are on the device, if any.
template <class G>
class SplitList {
 public:
  // Logarithms cannot be streamed, so the points that are not resident are made here.
  explicit SplitList(const StoredPoints& list, size_t resident = 0)
      : given_(list), on_host_(list), resident_(resident) {
    if (list.encoding != Encoding::kLogarithm || resident == list.count) return;
    made_ = HostArray<AffineOf<G>>(list.count);
    // A filtered sum may stop a word of wires short of the last resident point.
    multiply_on_gpu<G>(list, resident - std::min<size_t>(resident, 64), made_.data());
    on_host_.data = made_.bytes();
    on_host_.encoding = Encoding::kMontgomery;
  }

  // Puts the resident points there, to be summed `span` at a time. Borrows the lane's scratch.
  void load(size_t span, const MsmLane& lane) {
    StoredPoints first = given_;
    first.count = resident_;
    span_ = span;
    if (resident_ != 0) table_.emplace(first, 0, plain_table<G>(), lane);
  }

  const StoredPoints& on_host() const { return on_host_; }
  const AffineOf<G>* on_device() const { return table_->points(); }
  size_t resident() const { return resident_; }
  size_t span() const { return span_; }

 private:
  StoredPoints given_, on_host_;
  size_t resident_, span_ = 0;
  HostArray<AffineOf<G>> made_;
  std::optional<DeviceTable<G>> table_;
};

// Sums over a list piece by piece. Each is an MSM of its own, and one that is not resident uploads
// while the one before it runs.
template <class C>
class PointStreamer {
 public:
  // A chunk is this many points of G1, a multiple of 128, or half as many of G2.
  explicit PointStreamer(size_t chunk)
      : chunk_bytes_(chunk * sizeof(AffineOf<G1<C>>)), staging_(2 * chunk_bytes_) {}

  static size_t device_bytes(size_t chunk) { return 2 * chunk * sizeof(AffineOf<G1<C>>); }

  // `members` is the host's copy of the scalars' filter, if they have one. Calls `meanwhile` once
  // the device has work. Waits for the sum.
  template <class G>
  XyzzOf<G> sum(const SplitList<G>& list, const DeviceScalars& scalars, const WireSet* members,
                const BitLengths& lengths, const MsmLane& lane, gpu::PhaseTimer& timer,
                const char* phase, std::function<void()> meanwhile = {}) {
    const size_t chunk = chunk_bytes_ / sizeof(AffineOf<G>);
    const auto rank = [&](size_t wire) -> size_t {
      return members ? members->ranks()[WireSet::words_for(wire)] : wire;
    };
    const auto wires_with = [&](size_t points) {
      return std::min<size_t>(scalars.count, members ? members->prefix_with(points) : points);
    };
    const size_t resident_wires = list.resident() ? wires_with(list.resident()) : 0;
    auto& partial_sums = std::get<std::array<PartialSums<G>, 2>>(partial_sums_);
    XyzzOf<G> total{};
    const auto collect = [&](size_t half) {
      summed_[half].wait();
      total += partial_sums[half].total();
    };

    decoder_.reset(lane.stream());
    for (PartialSums<G>& sums : partial_sums) sums.expect({});
    for (size_t begin = 0, end, half = 0; begin < scalars.count; begin = end, half ^= 1) {
      const bool is_resident = begin < resident_wires;
      const size_t first = rank(begin);
      end = is_resident ? std::min(resident_wires, wires_with(first + list.span()))
                        : wires_with(first + chunk);
      const size_t count = rank(end) - first;
      DeviceScalars part{scalars.values + begin, uint32_t(end - begin), uint32_t(count)};
      if (members != nullptr) {
        part.members = scalars.members + begin / 64;
        part.ranks = scalars.ranks + begin / 64;
        part.first_rank = first;
      }
      collect(half);
      const AffineOf<G>* const points = is_resident
                                            ? list.on_device() + first
                                            : stage<G>(list.on_host(), first, count, half, lane);
      partial_sums[half].enqueue(lane, plan_msm(lengths, count, plain_table<G>(), lane.capacity()),
                                 part, points, timer, phase);
      summed_[half].record(lane.stream());
      if (meanwhile) std::exchange(meanwhile, nullptr)();
    }
    collect(0);
    collect(1);
    decoder_.check<G>(list.on_host(), lane.stream());
    return total;
  }

  const gpu::Stream& uploads() const { return uploads_; }

 private:
  template <class G>
  const AffineOf<G>* stage(const StoredPoints& list, size_t first, size_t count, size_t half,
                           const MsmLane& lane) const {
    auto* const points = reinterpret_cast<AffineOf<G>*>(staging_.data() + half * chunk_bytes_);
    gpu::upload(points, list.data + first * sizeof *points, count * sizeof *points, uploads_);
    lane.stream().follow(uploads_);
    decoder_.decode<G>(points, count, list.encoding, first, lane.stream());
    return points;
  }

  size_t chunk_bytes_;
  gpu::DeviceArray<uint8_t> staging_;
  std::tuple<std::array<PartialSums<G1<C>>, 2>, std::array<PartialSums<G2<C>>, 2>> partial_sums_;
  PointDecoder decoder_;
  gpu::Event summed_[2];
  gpu::Stream uploads_;
};

}  // namespace g16
