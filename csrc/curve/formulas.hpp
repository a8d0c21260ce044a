// Points on y^2 = x^3 + b and their straight-line formulas, for host and device.
//
// The formulas are the Explicit-Formulas Database's for XYZZ coordinates, and none branches. An
// addition of points with equal x gives zz = 0, with x = 0 too exactly if the points were equal;
// callers mend that case, and keep infinity out of additions.
#pragma once

#include "support/annotations.hpp"

namespace g16 {

// Infinity is (0, 0), which is on no curve with b != 0.
template <class F>
struct Affine {
  F x, y;
};

// Stands for (x / zz, y / zzz), where zz^3 = zzz^2. Infinity has zz = 0.
template <class F>
struct Xyzz {
  F x, y, zz, zzz;
};

namespace formulas {

// Shared by both additions: p = U2 - U1, r = S2 - S1, and `sum` holds U1, S1 and the z's product.
template <class F>
G16_HD void finish_addition(Xyzz<F>& sum, const F& p, const F& r) {
  const F pp = p.squared();
  const F ppp = p * pp;
  sum.zz = sum.zz * pp;
  sum.zzz = sum.zzz * ppp;
  const F q = sum.x * pp;
  sum.x = r.squared() - ppp - q - q;
  sum.y = F::cross(r, q - sum.x, sum.y, ppp);
}

// madd-2008-s: 8M + 2S.
template <class F>
G16_HD void add(Xyzz<F>& sum, const Affine<F>& b) {
  const F p = b.x * sum.zz - sum.x;
  const F r = b.y * sum.zzz - sum.y;
  finish_addition(sum, p, r);
}

// add-2008-s: 12M + 2S.
template <class F>
G16_HD void add(Xyzz<F>& sum, const Xyzz<F>& b) {
  sum.x = sum.x * b.zz;
  sum.y = sum.y * b.zzz;
  const F p = b.x * sum.zz - sum.x;
  const F r = b.y * sum.zzz - sum.y;
  sum.zz = sum.zz * b.zz;
  sum.zzz = sum.zzz * b.zzz;
  finish_addition(sum, p, r);
}

// dbl-2008-s-1: 6M + 3S. Infinity stays infinity.
template <class F>
G16_HD Xyzz<F> doubled(const Xyzz<F>& a) {
  const F u = a.y.doubled();
  const F v = u.squared();
  const F w = u * v;
  const F s = a.x * v;
  const F xx = a.x.squared();
  const F m = xx.doubled() + xx;
  const F x = m.squared() - s - s;
  return {x, F::cross(m, s - x, w, a.y), v * a.zz, w * a.zzz};
}

}  // namespace formulas
}  // namespace g16
