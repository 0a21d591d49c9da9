// Reads a matrix of weights where it lies, through views, widening casts, nibbles and a dequantize.
//
//   u8 constant -> nibbles -> slice ------------------+
//   u8 constant -> broadcast -------------------------+-> dequantize -> transpose -> [K, N]
//   f16 constant -> cast -> broadcast -> reshape -----+
//
// Each of the three constants is a StoredMatrix of [K, N], however few elements it has. A tensor of
// another rank counts as a matrix whose columns are its last axis.
#ifndef PLIANT_COMPILER_TRANSFORMS_WEIGHTS_WEIGHT_MATRIX_H_
#define PLIANT_COMPILER_TRANSFORMS_WEIGHTS_WEIGHT_MATRIX_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "ir/ops.h"
#include "llvm/ADT/DenseMap.h"

namespace pliant::transforms {

// Element (row, column) is number `row_offsets[row] + column_offsets[column]` of `data`.
struct StoredMatrix {
  ir::DataAttr data;
  // That of `data`, unless `data` is u8 and holds two 4-bit elements in each byte.
  ir::DType dtype = ir::DType::kF32;
  std::vector<int64_t> row_offsets;
  std::vector<int64_t> column_offsets;

  int64_t rows() const { return std::ssize(row_offsets); }
  int64_t columns() const { return std::ssize(column_offsets); }

  // Whether neighbouring rows, and neighbouring columns, all lie so many elements apart from 0 on.
  bool HasStrides(int64_t of_rows, int64_t of_columns) const;

  // Exact, but for a large i32.
  float At(int64_t row, int64_t column) const;
  // Writes `count` rows from `top` in row-major order.
  void ReadRows(int64_t top, int64_t count, float* out) const;

  // The greatest number that divides the number of each row that differs from the row before it. It
  // is 0 if all rows are alike.
  int64_t RowsAlike() const;

  // The elements in row-major order, as `as`, which is `dtype` or the integer of that width and the
  // other signedness. Then each is moved by half the range. It copies nothing that is in place.
  ir::DataAttr RowMajor(ir::DType as) const;
  // The data of a packed u4 constant. An i4 is moved up by 8.
  ir::DataAttr NibbleColumns() const;
};

// Stands for (values - zero_points) * scales. Either both of those are present, or neither.
struct WeightMatrix {
  StoredMatrix values;
  std::optional<StoredMatrix> zero_points;
  std::optional<StoredMatrix> scales;

  int64_t rows() const { return values.rows(); }
  int64_t columns() const { return values.columns(); }

  // How many rows of a column share their scale and zero point, as RowsAlike has it.
  int64_t Block() const;

  // Columns `first`, `first + step`, and so on.
  WeightMatrix Columns(int64_t first, int64_t step, int64_t count) const;

  // Shows `visit` each row in order, as kernels compute it.
  void ForEachRow(llvm::function_ref<void(int64_t row, const float* elements)> visit) const;
};

// Finds the matrices of one model.
class WeightReader {
 public:
  explicit WeightReader(ir::ModelOp model);

  // Null unless `value` is such a matrix, and has elements, but no more than its constant stores.
  // Also null once the model's weights have been seen in more ways than folding would compute. The
  // result lives as long as the reader, and `value` must stay until the last call.
  const WeightMatrix* Read(mlir::Value value);

 private:
  int64_t allowance_;
  llvm::DenseMap<mlir::Value, std::unique_ptr<WeightMatrix>> read_;
};

}  // namespace pliant::transforms

#endif  // PLIANT_COMPILER_TRANSFORMS_WEIGHTS_WEIGHT_MATRIX_H_
