// A proving key of either family, as views into its bytes. Counts agree with each other and with
// the file's size; the points themselves are not yet checked.
#pragma once

#include <memory>
#include <vector>

#include "curve/encoding.hpp"
#include "support/files.hpp"

namespace g16 {

// All that proving needs to know of a family of keys.
struct KeyFormat {
  const char* name;
  uint32_t generator;       // Of its roots of unity. A key works with its own alone.
  bool quotient_on_coset;   // H takes the quotient's values there; else its coefficients.
  bool holds_matrices;      // A and B. Else a circuit or an assignment gives the rows.
  bool omits_unused_wires;  // From the lists A and B, so that density maps are needed.
};

constexpr KeyFormat kZkeyFormat{"zkey", 5, true, true, false};
constexpr KeyFormat kBellmanFormat{"bellman", 7, false, false, true};

// One term of matrix A or B, as a zkey has it.
struct MatrixEntry {
  uint32_t matrix, row, wire;
  uint32_t coefficient[8];  // Times R^2, so a product with a plain wire is in Montgomery form.
};

struct KeyData {
  std::string name;
  KeyFormat format;
  uint32_t curve;
  bool verifies_only = false;  // A bellman .vk: nothing below `ic` is set.

  StoredPoints alpha1, beta1, beta2, gamma2, delta1, delta2;
  StoredPoints ic;  // A point per input: the constant one and the public wires.

  StoredPoints a, b1, b2;  // A zkey's have a point per wire; bellman's leave out the unused.
  StoredPoints l;          // A point per private wire.
  StoredPoints h;          // zkey: a point per coset row. bellman: per coefficient, less the top.
  int log_domain = 0;

  const uint8_t* entries = nullptr;  // zkey only: MatrixEntry records, at any alignment.
  size_t entry_count = 0;

  // The owners of all those bytes: the file, or a test key's arrays.
  Source file;
  std::vector<std::shared_ptr<const void>> arrays;

  size_t inputs() const { return ic.count; }
  size_t wires() const { return ic.count + l.count; }
  size_t domain() const { return size_t{1} << log_domain; }

  // Calls visit(group, points) for every list of points.
  template <class C, class Key, class Visit>
  static void for_each_list(Key& key, const Visit& visit) {
    for (auto* list :
         {&key.alpha1, &key.beta1, &key.delta1, &key.ic, &key.a, &key.b1, &key.l, &key.h}) {
      visit(G1<C>{}, *list);
    }
    for (auto* list : {&key.beta2, &key.gamma2, &key.delta2, &key.b2}) visit(G2<C>{}, *list);
  }
};

// The least k with 2^k >= count.
inline int ceil_log2(size_t count) { return count < 2 ? 0 : 64 - __builtin_clzll(count - 1); }

// Tells the families apart by content.
KeyData open_key(const std::string& path);
KeyData read_key(const Source& source);
KeyData read_zkey(const Source& source);
KeyData read_bellman_key(const Source& source);

// The first takes points in Montgomery form. The second writes a .vk for a key that verifies only.
void write_zkey(const std::string& path, const KeyData& key);
void write_bellman_key(const std::string& path, const KeyData& key);

}  // namespace g16
