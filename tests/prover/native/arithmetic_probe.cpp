// Answers lines of "CURVE SET OPERATION OPERANDS..." with our host arithmetic, for comparison with
// py_ecc. Operands are hex and answers decimal; a point at infinity is all zeros.
#include <iostream>
#include <string>

#include "pairing/pairing.hpp"

namespace {

using namespace g16;

std::string word() {
  std::string text;
  std::cin >> text;
  return text;
}

template <class Prime>
void read(Fp<Prime>& value) {
  value = Fp<Prime>::from_hex(word().c_str());
}

template <class F>
void read(Fp2<F>& value) {
  read(value.c0);
  read(value.c1);
}

template <class F>
void read(Affine<F>& point) {
  read(point.x);
  read(point.y);
}

template <class T>
T next() {
  T value;
  read(value);
  return value;
}

template <class Prime>
void print(const Fp<Prime>& value) {
  std::cout << (value.is_reduced() ? value.plain().decimal() : "unreduced") << ' ';
}

template <class F>
void print(const Fp2<F>& value) {
  print(value.c0);
  print(value.c1);
}

template <class F>
void print(const Affine<F>& point) {
  print(point.x);
  print(point.y);
}

template <class F>
void field(const std::string& operation) {
  const F a = next<F>(), b = next<F>();
  if (operation == "add") print(a + b);
  if (operation == "subtract") print(a - b);
  if (operation == "multiply") print(a * b);
  if (operation == "negate") print(-a);
  if (operation == "square") print(a.squared());
  if (operation == "invert") print(a.inverse());
}

// The same point with z other than 1, as sums in flight have.
template <class G>
XyzzOf<G> scaled(const AffineOf<G>& point, const typename G::Field& z) {
  const XyzzOf<G> p = to_xyzz(point);
  const auto zz = z.squared(), zzz = zz * z;
  return {p.x * zz, p.y * zzz, p.zz * zz, p.zzz * zzz};
}

template <class G>
void group(const std::string& operation) {
  if (operation == "generator") return print(G::generator());
  const auto a = next<AffineOf<G>>();
  const auto p = scaled<G>(a, G::b());
  if (operation == "check") std::cout << is_on_curve<G>(a) << ' ' << is_in_subgroup<G>(a);
  if (operation == "double") print(to_affine(doubled(p)));
  if (operation == "times") print(to_affine(p * Scalar::from_hex(word().c_str())));
  if (operation == "add_affine") print(to_affine(p + next<AffineOf<G>>()));
  if (operation == "add") print(to_affine(p + scaled<G>(next<AffineOf<G>>(), G::b().doubled())));
}

template <class C>
void pairing() {
  const auto p = next<AffineOf<G1<C>>>();
  const auto q = next<AffineOf<G2<C>>>();
  const Fp12<C> value = final_exponentiation(miller_loop<C>(p, q));
  for (const auto& half : {value.c0, value.c1}) {
    for (const auto& part : {half.c0, half.c1, half.c2}) print(part);
  }
}

template <class C>
void answer(const std::string& set, const std::string& operation) {
  if (set == "fq") field<typename C::Fq>(operation);
  if (set == "fr") field<typename C::Fr>(operation);
  if (set == "fq2") field<typename C::Fq2>(operation);
  if (set == "g1") group<G1<C>>(operation);
  if (set == "g2") group<G2<C>>(operation);
  if (set == "gt") pairing<C>();
  std::cout << '\n';
}

}  // namespace

int main() {
  for (std::string curve, set, operation; std::cin >> curve >> set >> operation;) {
    (curve == Bn254::kName ? answer<Bn254> : answer<Bls12381>)(set, operation);
  }
}
