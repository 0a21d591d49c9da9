// Measures a model's constants: their extremes, and how much a matrix can stretch a vector.
#ifndef PLIANT_COMPILER_PADDING_CONSTANTS_H_
#define PLIANT_COMPILER_PADDING_CONSTANTS_H_

#include <map>
#include <tuple>
#include <vector>

#include "compiler/padding/bounds.h"

namespace pliant::padding {

Bounds BoundsOfElement(ir::DataAttr data, int64_t position);

// Columns `first`, `first + step`, ... of a finite row-major f32 matrix.
struct Columns {
  ir::DataAttr data;
  int64_t width = 0;  // Of the whole matrix
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
};

// The row vector `x` times the columns.
std::vector<double> Times(llvm::ArrayRef<double> x, const Columns& columns);

// Each answer is an upper bound, and is computed once.
class Constants {
 public:
  Bounds BoundsOf(ir::DataAttr data);

  // The greatest length of a column of a finite row-major f32 matrix.
  double LongestColumn(ir::DataAttr data, int64_t width);

  // The spectral norm of the columns, once each row is multiplied by its element of `scales`. The
  // time is the larger size times the square of the smaller.
  double SpectralNorm(const Columns& columns, const std::vector<double>& scales);

 private:
  llvm::DenseMap<mlir::Attribute, Bounds> bounds_;
  llvm::DenseMap<std::pair<mlir::Attribute, int64_t>, double> longest_columns_;
  std::map<std::tuple<const void*, int64_t, int64_t, int64_t, std::vector<double>>, double> norms_;
};

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_CONSTANTS_H_
