#include <optional>

#include "groth16/backend.hpp"
#include "groth16/matrices.hpp"
#include "msm/cpu_msm.hpp"
#include "ntt/cpu_ntt.hpp"

namespace g16 {
namespace {

template <class C>
struct ReadySums : PendingSums<C> {
  WireSums<C> wire_sums() override { return wires; }
  XyzzOf<G1<C>> quotient_sum() override { return quotient; }
  Timings timings() override { return phases; }

  WireSums<C> wires{};
  XyzzOf<G1<C>> quotient{};
  Timings phases;
};

template <class G>
XyzzOf<G> sum_over(const CpuMsm<G>& points, const Scalar* wires, const WireSet* members) {
  if (members == nullptr) return points.sum(wires);
  const HostArray<Scalar> chosen(members->count());
  members->gather(wires, sizeof(Scalar), chosen.data());
  return points.sum(chosen.data());
}

template <class C>
class CpuBackend : public Backend<C> {
  using Fr = typename C::Fr;

 public:
  explicit CpuBackend(const Statement& statement)
      : key_(statement.key),
        circuit_(statement.circuit.get()),
        domain_(domain_of<C>(key_.format, key_.log_domain)),
        ntt_(domain_),
        a_(key_.a),
        l_(key_.l),
        h_(key_.h),
        b2_(key_.b2) {
    if (key_.format.holds_matrices) matrices_.emplace(key_);
  }

  std::unique_ptr<PendingSums<C>> start(const Witness& witness, bool with_b1) override {
    auto sums = std::make_unique<ReadySums<C>>();
    Timings& phases = sums->phases;
    const size_t inputs = key_.inputs();
    const HostArray<Scalar> wires = plain_wires(witness, C::kId, inputs, key_.wires());

    {
      const HostArray<Fr> a(domain_.size()), b(domain_.size());
      fill_rows(witness, wires.data(), reinterpret_cast<Scalar*>(a.data()),
                reinterpret_cast<Scalar*>(b.data()), phases);
      const auto h = phases.measure("ntt", [&] { return quotient(a.data(), b.data()); });
      sums->quotient = phases.measure("msm_h", [&] { return h_.sum(h.data()); });
    }

    const WireSet* const in_a = witness.densities ? &witness.densities->in_a : nullptr;
    const WireSet* const in_b = witness.densities ? &witness.densities->in_b : nullptr;
    sums->wires.a = phases.measure("msm_a", [&] { return sum_over(a_, wires.data(), in_a); });
    sums->wires.b2 = phases.measure("msm_b2", [&] { return sum_over(b2_, wires.data(), in_b); });
    sums->wires.l = phases.measure("msm_l", [&] { return l_.sum(&wires[inputs]); });
    if (with_b1) {
      sums->wires.b1 = phases.measure(
          "msm_b1", [&] { return sum_over(CpuMsm<G1<C>>(key_.b1), wires.data(), in_b); });
    }
    return sums;
  }

 private:
  void fill_rows(const Witness& witness, const Scalar* wires, Scalar* a, Scalar* b,
                 Timings& phases) const {
    if (witness.a != nullptr) {
      std::memcpy(a, witness.a, witness.rows * sizeof(Scalar));
      std::memcpy(b, witness.b, witness.rows * sizeof(Scalar));
      return;
    }
    if (circuit_) {
      phases.measure("constraints", [&] {
        evaluate_rows(*circuit_, witness.name, wires, matrices_ ? nullptr : a,
                      matrices_ ? nullptr : b);
      });
    }
    if (matrices_)
      phases.measure("rows", [&] { evaluate_rows(*matrices_, witness.name, wires, a, b); });
  }

  // Overwrites a and b.
  HostArray<Scalar> quotient(Fr* a, Fr* b) const {
    const size_t size = domain_.size();
    const auto onto_coset = domain_.onto_coset();
    const auto to_coset = [&, factors = onto_coset.view()](Fr* values) {
      ntt_.interpolate(values);
      parallel_for(size, [&](size_t i) { values[i] = values[i] * factors[i]; });
      ntt_.evaluate(values);
    };
    const HostArray<Fr> c(size);
    parallel_for(size, [&](size_t i) { c[i] = a[i] * b[i]; });
    to_coset(a);
    to_coset(b);
    parallel_for(size, [&](size_t i) { a[i] = a[i] * b[i]; });

    HostArray<Scalar> h(size);
    if (key_.format.quotient_on_coset) {
      to_coset(c.data());
      parallel_for(size, [&](size_t i) { h[i] = (a[i] - c[i]).plain(); });
    } else {
      ntt_.interpolate(a);
      ntt_.interpolate(c.data());
      const auto off_coset = domain_.off_coset();
      const Fr factor = coefficient_factor(domain_);
      parallel_for(size, [&, factors = off_coset.view()](size_t i) {
        h[reverse_bits(i, domain_.log_size)] = ((a[i] * factors[i] - c[i]) * factor).raw();
      });
    }
    return h;
  }

  const KeyData& key_;
  const Matrices* circuit_;
  Domain<Fr> domain_;
  CpuNtt<Fr> ntt_;
  std::optional<Matrices> matrices_;
  CpuMsm<G1<C>> a_, l_, h_;
  CpuMsm<G2<C>> b2_;
};

}  // namespace

template <class C>
std::unique_ptr<Backend<C>> make_cpu_backend(const Statement& statement) {
  return std::make_unique<CpuBackend<C>>(statement);
}

template std::unique_ptr<Backend<Bn254>> make_cpu_backend<Bn254>(const Statement&);
template std::unique_ptr<Backend<Bls12381>> make_cpu_backend<Bls12381>(const Statement&);

}  // namespace g16
