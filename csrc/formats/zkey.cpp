// snarkjs's Groth16 key.
//
//   1: u32 protocol
//   2: the base and scalar fields; u32 wires, public wires, domain size;
//      alpha1, beta1, beta2, gamma2, delta1, delta2
//   3: IC   4: a u32 count of MatrixEntry records   5: A   6: B in G1   7: B in G2   8: C   9: H
//  10: the ceremony's contributions, which proving ignores
#include "formats/container.hpp"
#include "formats/key_data.hpp"

namespace g16 {
namespace {

constexpr ContainerKind kZkey{"zkey", 1, "a proving key"};
constexpr uint32_t kGroth16 = 1;

void check_protocol(const Container& container, const std::string& file) {
  const auto protocol = container.section(1, "protocol").read<uint32_t>();
  if (protocol == kGroth16) return;
  const std::string name = protocol == 2    ? "PLONK"
                           : protocol == 10 ? "FFLONK"
                                            : text("protocol ", protocol);
  throw bad_input(file, text("is a ", name, " key, not a Groth16 key"),
                  "make one with `snarkjs groth16 setup`");
}

template <class C>
void read_points(const Container& container, Reader& header, KeyData& key) {
  constexpr size_t kG1 = sizeof(AffineOf<G1<C>>), kG2 = sizeof(AffineOf<G2<C>>);
  const size_t wires = header.read<uint32_t>(), inputs = size_t{header.read<uint32_t>()} + 1;
  const size_t domain = header.read<uint32_t>();
  key.log_domain = ceil_log2(domain);
  if (inputs > wires) throw header.damaged("counts more public wires than wires");
  if (domain != key.domain() || key.log_domain > C::kTwoAdicity) {
    throw header.damaged(
        text("gives a domain of ", domain, " rows, which this curve does not have"));
  }

  const auto take = [&](Reader& reader, const char* name, size_t count, size_t size) {
    return StoredPoints{reader.take(count, size), count, Encoding::kMontgomery, key.name, name};
  };
  key.alpha1 = take(header, "alpha", 1, kG1);
  key.beta1 = take(header, "beta in G1", 1, kG1);
  key.beta2 = take(header, "beta", 1, kG2);
  key.gamma2 = take(header, "gamma", 1, kG2);
  key.delta1 = take(header, "delta in G1", 1, kG1);
  key.delta2 = take(header, "delta", 1, kG2);

  const auto section = [&](uint32_t id, const char* name, size_t count, size_t size) {
    Reader reader = container.section(id, name);
    const StoredPoints points = take(reader, name, count, size);
    reader.expect_end();
    return points;
  };
  key.ic = section(3, "IC", inputs, kG1);
  key.a = section(5, "A", wires, kG1);
  key.b1 = section(6, "B in G1", wires, kG1);
  key.b2 = section(7, "B in G2", wires, kG2);
  key.l = section(8, "C", wires - inputs, kG1);
  key.h = section(9, "H", domain, kG1);
}

template <class C>
void write_sections(OutputFile& file, const KeyData& key) {
  constexpr size_t kG1 = sizeof(AffineOf<G1<C>>), kG2 = sizeof(AffineOf<G2<C>>);
  write_section_header(file, 1, 4);
  file.put(kGroth16);

  write_section_header(file, 2,
                       4 + sizeof C::Fq::kModulus + kScalarFieldBytes + 12 + 3 * (kG1 + kG2));
  file.put(uint32_t{sizeof C::Fq::kModulus}, C::Fq::kModulus);
  write_scalar_field(file, C::kId);
  file.put(uint32_t(key.wires()), uint32_t(key.inputs() - 1), uint32_t(key.domain()));
  file.write(key.alpha1.data, kG1);
  file.write(key.beta1.data, kG1);
  file.write(key.beta2.data, kG2);
  file.write(key.gamma2.data, kG2);
  file.write(key.delta1.data, kG1);
  file.write(key.delta2.data, kG2);

  const auto section = [&](uint32_t id, const StoredPoints& points, size_t size) {
    write_section_header(file, id, points.count * size);
    file.write(points.data, points.count * size);
  };
  section(3, key.ic, kG1);
  write_section_header(file, 4, 4 + key.entry_count * sizeof(MatrixEntry));
  file.put(uint32_t(key.entry_count));
  file.write(key.entries, key.entry_count * sizeof(MatrixEntry));
  section(5, key.a, kG1);
  section(6, key.b1, kG1);
  section(7, key.b2, kG2);
  section(8, key.l, kG1);
  section(9, key.h, kG1);

  const uint8_t no_ceremony[64 + 4] = {};  // Its hash and its count of contributions.
  write_section_header(file, 10, sizeof no_ceremony);
  file.put(no_ceremony);
}

}  // namespace

KeyData read_zkey(const Source& source) {
  const Container container(source, kZkey);
  check_protocol(container, source.name);
  KeyData key{};
  key.name = source.name;
  key.format = kZkeyFormat;
  key.file = source;

  Reader header = container.section(2, "header");
  const auto base_size = header.read<uint32_t>();
  const uint8_t* const base_modulus = header.take(base_size, 1);
  key.curve = read_scalar_field(header, source.name);
  with_curve(key.curve, [&](auto curve) {
    using Fq = typename decltype(curve)::Fq;
    if (base_size != sizeof(Fq) || Fq::Integer::load(base_modulus) != Fq::kModulus) {
      throw header.damaged(text("has a base field that is not ", curve.kName, "'s"));
    }
    read_points<decltype(curve)>(container, header, key);
  });

  Reader entries = container.section(4, "coefficients");
  key.entry_count = entries.read<uint32_t>();
  key.entries = entries.take(key.entry_count, sizeof(MatrixEntry));
  entries.expect_end();
  return key;
}

KeyData read_key(const Source& source) {
  return starts_with(source, kZkey.magic) ? read_zkey(source) : read_bellman_key(source);
}

KeyData open_key(const std::string& path) {
  const Source source =
      map_file(path, [](const Source& arrived) { return !read_key(arrived).verifies_only; });
  return while_unchanged(source, [&] { return read_key(source); });
}

void write_zkey(const std::string& path, const KeyData& key) {
  OutputFile file(path);
  write_container_header(file, kZkey, 10);
  with_curve(key.curve, [&](auto curve) { write_sections<decltype(curve)>(file, key); });
  file.close();
}

}  // namespace g16
