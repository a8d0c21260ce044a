// An MSM's points on the device: kept there as a table, or streamed through it.
#pragma once

#include <array>
#include <tuple>

#include "curve/fixed_base.hpp"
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
    GroupKernels<G>::decode(points, count, encoding, first, first_bad_.data(), stream);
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
    throw Error(G16_FAULT, "the GPU", text("it misread point ", index, " of ", points.name),
                "check `nvidia-smi`, or use `--backend cpu`");
  }

 private:
  gpu::DeviceArray<uint32_t> first_bad_{1};
};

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
      GroupKernels<G>::multiply_generator(table_, scalars, size, sums, result + done, stream_);
    }
    stream_.wait();
  }

 private:
  const gpu::Stream& stream_;
  gpu::DeviceArray<AffineOf<G>> points_;
  GeneratorTable<G> table_;
};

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
        GroupKernels<G>::times_power_of_two(next - level_size_, std::min(piece, level_size_ - done),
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

  static size_t device_bytes(size_t wires) { return WireSet::words_for(wires) * 12; }

  void assign(const WireSet& set, cudaStream_t stream) const {
    gpu::upload(words_.data(), set.words().data(), set.words().size() * sizeof(uint64_t), stream);
    gpu::upload(ranks_.data(), set.ranks().data(), set.words().size() * sizeof(uint32_t), stream);
  }

  DeviceScalars filter(DeviceScalars scalars) const {
    scalars.members = words_.data();
    scalars.ranks = ranks_.data();
    return scalars;
  }

 private:
  gpu::DeviceArray<uint64_t> words_;
  gpu::DeviceArray<uint32_t> ranks_;
};

// Sums over points that stay where they are: each chunk is an MSM of its own, and uploads while
// the one before it runs.
template <class C>
class PointStreamer {
 public:
  // A chunk is this many points of G1, a multiple of 128, or half as many of G2.
  explicit PointStreamer(size_t chunk)
      : chunk_bytes_(chunk * sizeof(AffineOf<G1<C>>)), staging_(2 * chunk_bytes_) {}

  static size_t device_bytes(size_t chunk) { return 2 * chunk * sizeof(AffineOf<G1<C>>); }

  // `members` is the host's copy of the scalars' filter, if they have one. Waits for the sum.
  template <class G>
  XyzzOf<G> sum(const StoredPoints& list, const DeviceScalars& scalars, const WireSet* members,
                const BitLengths& lengths, const MsmLane& lane, gpu::PhaseTimer& timer,
                const char* phase) {
    const size_t chunk = chunk_bytes_ / sizeof(AffineOf<G>);
    const auto rank = [&](size_t wire) -> size_t {
      return members ? members->ranks()[WireSet::words_for(wire)] : wire;
    };
    auto& partial_sums = std::get<std::array<PartialSums<G>, 2>>(partial_sums_);
    XyzzOf<G> total{};
    const auto collect = [&](size_t half) {
      summed_[half].wait();
      total += partial_sums[half].total();
    };

    decoder_.reset(lane.stream());
    for (PartialSums<G>& sums : partial_sums) sums.expect({});
    size_t half = 0;
    for (size_t begin = 0; begin < scalars.count; begin += chunk, half ^= 1) {
      const size_t end = std::min<size_t>(scalars.count, begin + chunk),
                   count = rank(end) - rank(begin);
      DeviceScalars part{scalars.values + begin, uint32_t(end - begin), uint32_t(count)};
      if (members != nullptr) {
        part.members = scalars.members + begin / 64;
        part.ranks = scalars.ranks + begin / 64;
        part.first_rank = rank(begin);
      }
      collect(half);
      auto* const points = reinterpret_cast<AffineOf<G>*>(staging_.data() + half * chunk_bytes_);
      gpu::upload(points, list.data + rank(begin) * sizeof *points, count * sizeof *points,
                  uploads_);
      lane.stream().follow(uploads_);
      decoder_.decode<G>(points, count, list.encoding, rank(begin), lane.stream());
      partial_sums[half].enqueue(lane, plan_msm(lengths, count, plain_table<G>(), lane.capacity()),
                                 part, points, timer, phase);
      summed_[half].record(lane.stream());
    }
    collect(0);
    collect(1);
    decoder_.check<G>(list, lane.stream());
    return total;
  }

  const gpu::Stream& uploads() const { return uploads_; }

 private:
  size_t chunk_bytes_;
  gpu::DeviceArray<uint8_t> staging_;
  std::tuple<std::array<PartialSums<G1<C>>, 2>, std::array<PartialSums<G2<C>>, 2>> partial_sums_;
  PointDecoder decoder_;
  gpu::Event summed_[2];
  gpu::Stream uploads_;
};

}  // namespace g16
