// What a key keeps on the device for all its proofs: points, matrices and twiddles.
#pragma once

#include "groth16/cuda_quotient.hpp"
#include "groth16/device_layout.hpp"
#include "groth16/finite_points.hpp"
#include "msm/cuda_bases.hpp"

namespace g16 {

// What is read from the key's file on the way there, and then let go.
template <class C>
struct PreparedKey {
  explicit PreparedKey(const KeyData& key) {
    if (!key.format.omits_unused_wires) {
      finite_a = without_infinities<G1<C>>(key.a);
      finite_b = without_infinities<G2<C>>(key.b2);
    }
    if (key.format.holds_matrices) matrices.emplace(key);
    a = finite_a ? finite_a->list : key.a;
    b = finite_b ? finite_b->list : key.b2;
  }

  KeySizes sizes(const Statement& statement) const {
    const KeyData& key = statement.key;
    return {key.name,
            key.wires(),
            key.domain(),
            {key.a.count, key.b2.count, key.l.count, key.h.count},
            a.count,
            b.count,
            plain_table<G1<C>>(),
            plain_table<G2<C>>(),
            sizeof(AffineOf<G1<C>>),
            QuotientTables<C>::device_bytes(key.log_domain) + (matrices ? matrices->bytes() : 0) +
                (statement.circuit ? statement.circuit->bytes() : 0)};
  }

  std::optional<FinitePoints> finite_a, finite_b;
  StoredPoints a, b;  // As whole tables hold them.
  std::optional<Matrices> matrices;
};

// Every point, with its multiples.
template <class C>
struct PointTables {
  PointTables(const KeyData& key, const PreparedKey<C>& prepared, const DeviceLayout& layout,
              const MsmLane& lane)
      : a(prepared.a, 0, layout.wire_tables, lane),
        l(key.l, key.inputs(), layout.wire_tables, lane),  // Padded, to share a sort.
        h(key.h, 0, layout.quotient_table, lane),
        b2(prepared.b, 0, layout.wire_tables, lane) {
    if (prepared.finite_a) finite_a = prepared.finite_a->wires;
    if (prepared.finite_b) finite_b = prepared.finite_b->wires;
  }

  DeviceTable<G1<C>> a, l, h;
  DeviceTable<G2<C>> b2;
  std::optional<WireSet> finite_a, finite_b;
};

// As many points as fit.
template <class C>
struct SplitLists {
  SplitLists(const KeyData& key, const ListSizes& resident)
      : a(key.a, resident.a), l(key.l, resident.l), h(key.h, resident.h), b2(key.b2, resident.b) {}

  SplitList<G1<C>> a, l, h;
  SplitList<G2<C>> b2;
};

template <class C>
struct CudaKey {
  CudaKey(const Statement& given, const PreparedKey<C>& prepared, const DeviceLayout& planned)
      : statement(given), layout(planned), quotient(given.key, gpu::Stream()) {
    if (layout.streamed) lists.emplace(given.key, layout.resident);
    const gpu::Stream stream;
    if (prepared.matrices) own_matrices.emplace(*prepared.matrices, stream);
    if (given.circuit) circuit.emplace(*given.circuit, stream);
  }

  // Borrows the lane's scratch.
  void load_points(const PreparedKey<C>& prepared, const MsmLane& lane) {
    if (!lists) return void(tables.emplace(statement.key, prepared, layout, lane));
    for (SplitList<G1<C>>* list : {&lists->a, &lists->l, &lists->h}) list->load(layout.span, lane);
    lists->b2.load(layout.span, lane);
  }

  const Statement& statement;
  DeviceLayout layout;
  QuotientTables<C> quotient;
  std::optional<DeviceMatrices> own_matrices, circuit;
  std::optional<PointTables<C>> tables;  // One of these two.
  std::optional<SplitLists<C>> lists;
};

}  // namespace g16
