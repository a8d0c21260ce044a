// A circuit's matrices in memory of our own, whatever their source: checked, indexed by row, and
// with repeated coefficients pooled.
#pragma once

#include "formats/circuit.hpp"
#include "formats/key_data.hpp"
#include "groth16/matrices_view.hpp"
#include "support/host_array.hpp"

namespace g16 {

class Matrices : public Circuit {
 public:
  // A and B, with a row for each of the domain's; the closing rows are among them.
  explicit Matrices(const KeyData& key);
  explicit Matrices(const Circuit& circuit);
  explicit Matrices(const g16_recording& recording);  // In recording.cpp.

  void visit_block(size_t block, const Visitor& visit) const override;

  MatricesView view() const;
  size_t bytes() const;

  // As MatricesView describes them.
  HostArray<uint32_t> row_starts;
  HostArray<MatrixTerm> terms;
  HostArray<Scalar> coefficients, products_with_one;

 private:
  class Pool;

  void count_to_starts();
  void join(const std::vector<Pool>& pools);
  void scale_coefficients();
  void multiply_by_one();

  bool has_c_ = true;
};

}  // namespace g16
