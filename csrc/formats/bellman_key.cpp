// bellman's and bellperson's keys, on BLS12-381. A list is a big-endian u32 count and its points.
//
//   .vk      alpha1, beta1, beta2, gamma2, delta1, delta2, list ic
//   .params  the .vk, lists h, l, a, b_g1, b_g2, and perhaps a ceremony's trailer
//
// There is no magic, so a file is taken for a key if it opens with a point of the curve.
#include "formats/key_data.hpp"
#include "formats/reader.hpp"
#include "support/host_array.hpp"
#include "support/parallel.hpp"

namespace g16 {
namespace {

using First = G1<Bls12381>;
using Second = G2<Bls12381>;
constexpr size_t kG1 = sizeof(AffineOf<First>), kG2 = sizeof(AffineOf<Second>);

template <class G>
bool opens_with_point(const Source& source) {
  AffineOf<G> point;
  return source.size >= sizeof point && !decode_point<G>(source.data, Encoding::kBellman, point) &&
         !is_infinity(point);
}

template <class G>
void write_points(OutputFile& file, const StoredPoints& points) {
  const HostArray<AffineOf<G>> piece(std::min<size_t>(points.count, 1 << 20));
  for (size_t done = 0; done < points.count; done += piece.size()) {
    const size_t count = std::min(piece.size(), points.count - done);
    parallel_for(count, [&](size_t i) {
      encode_point(read_point<G>(points, done + i), Encoding::kBellman, &piece[i]);
    });
    file.write(piece.data(), count * sizeof piece[0]);
  }
}

template <class G>
void write_list(OutputFile& file, const StoredPoints& points) {
  file.put(__builtin_bswap32(uint32_t(points.count)));
  write_points<G>(file, points);
}

}  // namespace

KeyData read_bellman_key(const Source& source) {
  if (!opens_with_point<First>(source)) {
    if (opens_with_point<G1<Bn254>>(source)) {
      throw bad_input(source.name, "is a bellman key on bn254; we read those on bls12-381 only",
                      "use a .zkey for this curve");
    }
    throw wrong_kind(source, "a key (.zkey, or bellman's .params or .vk)");
  }
  KeyData key{};
  key.name = source.name;
  key.format = kBellmanFormat;
  key.curve = Bls12381::kId;
  key.file = source;

  Reader reader(source.name, "the verification key", source.data, source.size);
  const auto take = [&](const char* name, size_t count, size_t size) {
    return StoredPoints{reader.take(count, size), count, Encoding::kBellman, key.name, name};
  };
  const auto list = [&](const char* name, size_t size) {
    reader.rename(text("list ", name));
    return take(name, __builtin_bswap32(reader.read<uint32_t>()), size);
  };
  key.alpha1 = take("alpha", 1, kG1);
  key.beta1 = take("beta in G1", 1, kG1);
  key.beta2 = take("beta", 1, kG2);
  key.gamma2 = take("gamma", 1, kG2);
  key.delta1 = take("delta in G1", 1, kG1);
  key.delta2 = take("delta", 1, kG2);
  key.ic = list("ic", kG1);
  if (key.ic.count == 0) throw reader.damaged("lacks the constant's point");
  key.verifies_only = reader.left() == 0;
  if (key.verifies_only) return key;

  key.h = list("h", kG1);
  key.log_domain = ceil_log2(key.h.count + 1);
  if (key.h.count + 1 != key.domain()) {
    throw reader.damaged(text("has ", key.h.count, " points, not one less than a power of two"));
  }
  key.l = list("l", kG1);
  key.a = list("a", kG1);
  if (key.a.count > key.wires()) throw reader.damaged("has more points than there are wires");
  key.b1 = list("b_g1", kG1);
  if (key.b1.count > key.wires()) throw reader.damaged("has more points than there are wires");
  key.b2 = list("b_g2", kG2);
  if (key.b2.count != key.b1.count) throw reader.damaged("is not as long as list b_g1");
  return key;
}

void write_bellman_key(const std::string& path, const KeyData& key) {
  OutputFile file(path);
  write_points<First>(file, key.alpha1);
  write_points<First>(file, key.beta1);
  write_points<Second>(file, key.beta2);
  write_points<Second>(file, key.gamma2);
  write_points<First>(file, key.delta1);
  write_points<Second>(file, key.delta2);
  write_list<First>(file, key.ic);
  if (!key.verifies_only) {
    for (const StoredPoints* points : {&key.h, &key.l, &key.a, &key.b1})
      write_list<First>(file, *points);
    write_list<Second>(file, key.b2);
  }
  file.close();
}

}  // namespace g16
