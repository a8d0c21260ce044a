// libFuzzer's entry. FUZZ_TARGET names the reader, which may refuse its input only with an Error.
// Whatever a reader accepts is then used as the prover would use it.
#include <cstdio>
#include <cstdlib>
#include <map>

#include "formats/compressed_proof.hpp"
#include "formats/r1cs.hpp"
#include "formats/wtns.hpp"
#include "groth16/matrices.hpp"
#include "groth16/prover.hpp"
#include "msm/cpu_msm.hpp"

using namespace g16;

namespace {

void insist(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "untrue: %s\n", claim);
  std::abort();
}

void use_key(const KeyData& key) {
  if (key.format.holds_matrices) {
    insist(Matrices(key).row_starts[key.domain()] == key.entry_count, "rows hold every entry");
  }
  with_curve(key.curve, [&](auto curve) {
    KeyData::for_each_list<decltype(curve)>(key, [](auto group, const StoredPoints& points) {
      for (size_t i = 0; i < points.count; ++i) read_point<decltype(group)>(points, i);
    });
  });
}

void fuzz_wtns(const Source& source) {
  const WitnessFile witness = read_wtns(source);
  std::vector<Scalar> wires(witness.count);
  with_curve(witness.curve, [&](auto curve) {
    load_scalars<typename decltype(curve)::Fr>("", witness.values, witness.count, false,
                                               wires.data());
  });
}

void fuzz_r1cs(const Source& source) {
  const Matrices circuit(*read_r1cs(source));
  densities_of(circuit);
  // Zeros satisfy every circuit, so each row is reached.
  std::vector<Scalar> wires(circuit.wires), a(circuit.rows()), b(circuit.rows());
  evaluate_rows(circuit, "", wires.data(), a.data(), b.data());
}

void fuzz_proof(const Source& source) {
  uint8_t given[kCompressedProofBytes] = {}, again[sizeof given];
  std::copy_n(source.data, std::min(source.size, sizeof given), given);
  compress_proof(decompress_proof(given), again);
  insist(std::memcmp(again, given, sizeof again) == 0, "a proof has one encoding");
}

// `length` bits, of which the first `count` are set.
std::vector<uint64_t> first_bits(size_t count, size_t length) {
  std::vector<uint64_t> words(WireSet::words_for(length));
  for (size_t i = 0; i < std::min(count, length); ++i) words[i / 64] |= uint64_t{1} << i % 64;
  return words;
}

// Any values that fit a bellman key's counts.
Job start_assignment(Prover& prover) {
  const KeyData& key = prover.key();
  const size_t inputs = key.inputs(), aux = key.l.count;
  const auto in_a = first_bits(key.a.count - inputs, aux);
  const auto inputs_in_b = first_bits(key.b2.count, inputs);
  const auto in_b = first_bits(key.b2.count - std::min(inputs, key.b2.count), aux);
  const std::vector ones(std::max(key.wires(), key.domain()), Bls12381::Fr::one());
  g16_assignment given{};
  given.aux_in_a = {in_a.data(), aux};
  given.inputs_in_b = {inputs_in_b.data(), inputs};
  given.aux_in_b = {in_b.data(), aux};
  given.a = given.b = given.inputs = given.aux = reinterpret_cast<const g16_scalar*>(ones.data());
  given.rows = key.domain();
  given.input_count = inputs;
  given.aux_count = aux;
  return prover.start(given, nullptr);
}

// A whole proof, so that counts which agree but are odd, such as zero, reach the backend.
void fuzz_prove(const Source& source) {
  const auto prover = Prover::load(read_key(source), g16_options{}, nullptr);
  std::vector<Scalar> wires{{{1}}, {{33}}, {{3}}, {{11}}};  // The `multiply` circuits' witness.
  wires.resize(prover->key().wires());
  const Job job =
      !prover->key().format.holds_matrices
          ? start_assignment(*prover)
          : prover->start("", g16_array{wires.data(), wires.size(), nullptr, 0}, nullptr);
  job.get();
}

using Target = void (*)(const Source&);

Target chosen_target() {
  const std::map<std::string, Target> targets{
      {"zkey", [](const Source& source) { use_key(read_zkey(source)); }},
      {"params", [](const Source& source) { use_key(read_bellman_key(source)); }},
      {"wtns", fuzz_wtns},
      {"r1cs", fuzz_r1cs},
      {"proof", fuzz_proof},
      {"prove", fuzz_prove}};
  const char* const name = std::getenv("FUZZ_TARGET");
  insist(name != nullptr && targets.count(name) != 0, "FUZZ_TARGET names a target");
  set_thread_limit(1);
  return targets.at(name);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Target target = chosen_target();
  try {
    target(Source{"input", data, size, nullptr});
  } catch (const Error& error) {
    insist(error.status == G16_BAD_INPUT || error.status == G16_REJECTED, "the input is blamed");
    insist(!error.cause.empty() && !error.fix.empty(), "an error has a cause and a fix");
  }
  return 0;
}
