#include "tools/setup.hpp"

#include <atomic>
#include <numeric>
#include <thread>

#include "curve/fixed_base.hpp"
#include "field/random.hpp"
#include "groth16/backend.hpp"

#if GROTH16_CUDA
#include "msm/cuda_bases.hpp"
#endif

namespace g16 {
namespace {

constexpr size_t kGrain = 1 << 12;

// Calls use(i, factor * base^i) for i below `count`.
template <class Fr, class Use>
void for_each_power(const Fr& base, const Fr& factor, size_t count, const Use& use) {
  parallel_ranges(count, kGrain, [&](size_t begin, size_t end) {
    Fr value = factor * power(base, begin);
    for (size_t i = begin; i < end; ++i, value = value * base) use(i, value);
  });
}

// factor * L_i(x) for each row i, where L_i(x) = (x^N - 1) / (N * (x / root^i - 1)).
template <class Fr>
HostArray<Fr> lagrange_at(const Domain<Fr>& domain, const Fr& x, const Fr& factor) {
  HostArray<Fr> values(domain.size());
  const Fr scale = (factor * domain.vanishing_at(x) * domain.inverse_size()).inverse();
  for_each_power(domain.root.inverse(), x * scale, values.size(),
                 [&](size_t i, const Fr& value) { values[i] = value - scale; });
  parallel_ranges(values.size(), kGrain, [&](size_t begin, size_t end) {
    std::vector<Fr> scratch(end - begin);
    batch_inverse(&values[begin], scratch.data(), end - begin);
  });
  return values;
}

// Logarithms are plain. Here they are held as Fr all the same: a product with a value in
// Montgomery form leaves a plain one plain.
template <class C>
class Setup {
  using Fr = typename C::Fr;

 public:
  Setup(const Circuit& circuit, const KeyFormat& format, uint64_t seed)
      : circuit_(circuit), domain_(domain_of<C>(format, ceil_log2(circuit.rows()))) {
    key_.name = "the test key";
    key_.format = format;
    key_.curve = C::kId;
    key_.log_domain = domain_.log_size;
    SeededRandom seeded(seed, 0);
    for (Fr* secret : {&tau_, &alpha_, &beta_, &gamma_, &delta_}) {
      *secret =
          Fr::from_plain(seed ? random_scalar<Fr>(seeded) : random_scalar<Fr>(SystemRandom{}));
    }
  }

  KeyData make() && {
    key_.alpha1 = single(alpha_);
    key_.beta1 = key_.beta2 = single(beta_);
    key_.gamma2 = single(gamma_);
    key_.delta1 = key_.delta2 = single(delta_);
    make_wire_lists();
    make_quotient_list();
    if (key_.format.holds_matrices) make_entries();
    return std::move(key_);
  }

 private:
  StoredPoints keep(HostArray<Fr> logarithms) {
    const auto owner = std::make_shared<HostArray<Fr>>(std::move(logarithms));
    key_.arrays.push_back(owner);
    return {owner->bytes(), owner->size(), Encoding::kLogarithm, key_.name, "a list"};
  }

  StoredPoints single(const Fr& secret) {
    HostArray<Fr> logarithm(1);
    logarithm[0] = secret.over_r();
    return keep(std::move(logarithm));
  }

  // Each wire's polynomials in A, B and C, at tau.
  std::array<HostArray<Fr>, 3> evaluate_columns() const {
    const HostArray<Fr> lagrange = lagrange_at(domain_, tau_, Fr::one());
    const size_t wires = circuit_.wires;
    std::array<HostArray<Fr>, 3> columns{HostArray<Fr>(wires), HostArray<Fr>(wires),
                                         HostArray<Fr>(wires)};
    std::vector<std::atomic<bool>> locks(wires);
    const auto add = [&](int matrix, size_t wire, const Fr& term) {
      while (locks[wire].exchange(true, std::memory_order_acquire)) std::this_thread::yield();
      columns[matrix][wire] = columns[matrix][wire] + term;
      locks[wire].store(false, std::memory_order_release);
    };
    parallel_tasks(circuit_.block_count(), [&](size_t block) {
      Fr of_constant[3] = {};  // Most rows have that wire, so threads would queue for it.
      circuit_.visit_block(block, [&](size_t row, const Constraint& constraint) {
        for (int matrix = 0; matrix < 3; ++matrix) {
          for (const Term& term : constraint[matrix]) {
            const Fr value = Fr::from_raw(term.coefficient) * lagrange[row];
            term.wire == 0 ? void(of_constant[matrix] = of_constant[matrix] + value)
                           : add(matrix, term.wire, value);
          }
        }
      });
      for (int matrix = 0; matrix < 3; ++matrix) add(matrix, 0, of_constant[matrix]);
    });
    for (size_t i = 0; i < circuit_.inputs; ++i)
      add(0, i, lagrange[circuit_.constraints + i].over_r());
    return columns;
  }

  void make_wire_lists() {
    auto columns = evaluate_columns();
    HostArray<Fr>&a = columns[0], &b = columns[1], &c = columns[2];
    const Fr over_gamma = gamma_.inverse(), over_delta = delta_.inverse();
    parallel_for(circuit_.wires, [&](size_t i) {
      c[i] =
          (beta_ * a[i] + alpha_ * b[i] + c[i]) * (i < circuit_.inputs ? over_gamma : over_delta);
    });
    key_.ic = key_.l = keep(std::move(c));
    key_.ic.count = circuit_.inputs;
    key_.l.count -= circuit_.inputs;
    key_.l.data += circuit_.inputs * sizeof(Fr);

    if (key_.format.omits_unused_wires) {
      const Densities densities = densities_of(circuit_);
      a = filtered(a, densities.in_a);
      b = filtered(b, densities.in_b);
    }
    key_.a = keep(std::move(a));
    key_.b1 = key_.b2 = keep(std::move(b));
  }

  static HostArray<Fr> filtered(const HostArray<Fr>& values, const WireSet& members) {
    HostArray<Fr> chosen(members.count());
    members.gather(values.data(), sizeof(Fr), chosen.data());
    return chosen;
  }

  // The quotient times Z(tau) / delta, in the basis that backend.hpp gives it in.
  void make_quotient_list() {
    const Fr factor = (domain_.vanishing_at(tau_) * delta_.inverse()).over_r();
    if (key_.format.quotient_on_coset) {
      key_.h = keep(lagrange_at(domain_, tau_ * domain_.shift.inverse(),
                                factor * domain_.vanishing_at(domain_.shift).inverse()));
    } else {
      HostArray<Fr> powers(domain_.size() - 1);
      for_each_power(tau_, factor, powers.size(),
                     [&](size_t i, const Fr& value) { powers[i] = value; });
      key_.h = keep(std::move(powers));
    }
  }

  void make_entries() {
    std::vector<size_t> firsts(circuit_.block_count() + 1);
    circuit_.visit_all([&](size_t row, const Constraint& constraint) {
      firsts[row / Circuit::kBlockRows + 1] += constraint[0].size() + constraint[1].size();
    });
    std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
    key_.entry_count = firsts.back() + circuit_.inputs;
    if (key_.entry_count >> 32) {
      throw bad_input(circuit_.name, "has more terms than a zkey can count", "make a bellman key");
    }

    const auto entries = std::make_shared<HostArray<MatrixEntry>>(key_.entry_count);
    const Fr r_squared = Fr::one().times_r().times_r();
    const auto put = [&](size_t place, uint32_t matrix, size_t row, const Term& term) {
      MatrixEntry& entry = (*entries)[place] = {matrix, uint32_t(row), term.wire, {}};
      const Fr coefficient = Fr::from_raw(term.coefficient) * r_squared;
      std::memcpy(entry.coefficient, &coefficient, sizeof coefficient);
    };
    parallel_tasks(circuit_.block_count(), [&](size_t block) {
      size_t place = firsts[block];
      circuit_.visit_block(block, [&](size_t row, const Constraint& constraint) {
        for (uint32_t matrix = 0; matrix < 2; ++matrix) {
          for (const Term& term : constraint[matrix]) put(place++, matrix, row, term);
        }
      });
    });
    for (uint32_t i = 0; i < circuit_.inputs; ++i)
      put(firsts.back() + i, 0, circuit_.constraints + i, {i, {{1}}});
    key_.entries = entries->bytes();
    key_.arrays.push_back(entries);
  }

  const Circuit& circuit_;
  Domain<Fr> domain_;
  Fr tau_, alpha_, beta_, gamma_, delta_;
  KeyData key_{};
};

template <class G>
HostArray<AffineOf<G>> multiply(const StoredPoints& logarithms, [[maybe_unused]] bool on_gpu,
                                [[maybe_unused]] uint32_t device) {
  HostArray<AffineOf<G>> points(logarithms.count);
#if GROTH16_CUDA
  if (on_gpu && logarithms.count > 1) {
    const gpu::DeviceScope scope(device);
    multiply_on_gpu<G>(logarithms, 0, points.data());
    return points;
  }
#endif
  FixedBase<G>(logarithms.count).multiply(logarithms, points.data());
  return points;
}

}  // namespace

KeyData make_test_key(const Circuit& circuit, const KeyFormat& format, uint64_t seed) {
  if (!format.holds_matrices && circuit.curve != Bls12381::kId) {
    throw bad_input(circuit.name, "is not over BLS12-381, as a bellman key must be", "make a zkey");
  }
  return with_curve(circuit.curve, [&](auto curve) {
    if (ceil_log2(circuit.rows()) > std::min(curve.kTwoAdicity, 31)) {
      throw bad_input(
          circuit.name,
          text("has ", circuit.rows(), " rows, more than ", curve.kName, " has roots for"),
          "split the circuit");
    }
    return Setup<decltype(curve)>(circuit, format, seed).make();
  });
}

KeyData with_points(const KeyData& key, bool on_gpu, uint32_t device) {
  KeyData result = key;
  with_curve(key.curve, [&](auto curve) {
    KeyData::for_each_list<decltype(curve)>(result, [&](auto group, StoredPoints& list) {
      using G = decltype(group);
      const auto points =
          std::make_shared<HostArray<AffineOf<G>>>(multiply<G>(list, on_gpu, device));
      list.data = points->bytes();
      list.encoding = Encoding::kMontgomery;
      result.arrays.push_back(points);
    });
  });
  return result;
}

}  // namespace g16
