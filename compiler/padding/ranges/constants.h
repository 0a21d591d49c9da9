// Measures a model's constants: their extremes, and how much a matrix can stretch a vector.
#ifndef PLIANT_COMPILER_PADDING_RANGES_CONSTANTS_H_
#define PLIANT_COMPILER_PADDING_RANGES_CONSTANTS_H_

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "compiler/padding/ranges/bounds.h"
#include "compiler/transforms/weights/weight_matrix.h"

namespace pliant::padding {

Bounds BoundsOfElement(ir::DataAttr data, int64_t position);

// Columns `first`, `first + step`, ... of a finite matrix.
struct Columns {
  const transforms::WeightMatrix* matrix = nullptr;
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
};

// The row vector `x` times the columns.
std::vector<double> Times(llvm::ArrayRef<double> x, const Columns& columns);

// Each answer is an upper bound, and is computed once. A matrix must outlive this object.
class Constants {
 public:
  Bounds BoundsOf(ir::DataAttr data);

  // The right operand of `matmul`, if that is one matrix of weights for float sums; or null.
  const transforms::WeightMatrix* WeightsOf(ir::MatmulOp matmul);

  // The greatest length of a column of a finite matrix.
  double LongestColumn(const transforms::WeightMatrix& matrix);

  // The spectral norm of the columns, once each row is multiplied by its element of `scales`. The
  // time is the larger size times the square of the smaller.
  double SpectralNorm(const Columns& columns, const std::vector<double>& scales);

 private:
  std::optional<transforms::WeightReader> reader_;
  llvm::DenseMap<mlir::Attribute, Bounds> bounds_;
  llvm::DenseMap<const void*, double> longest_columns_;
  std::map<std::tuple<const void*, int64_t, int64_t, int64_t, std::vector<double>>, double> norms_;
};

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_RANGES_CONSTANTS_H_
