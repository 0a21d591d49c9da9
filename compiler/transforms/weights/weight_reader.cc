// Finds where each element of a matrix of weights lies, by pushing a symbolic index up to the
// constants.
#include <string>
#include <utility>

#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"
#include "compiler/transforms/weights/weight_matrix.h"
#include "fusion/reads.h"
#include "ir/data.h"
#include "ir/indexing.h"
#include "ir/widening.h"
#include "shape_analysis/substitute.h"

namespace pliant::transforms {
namespace {

bool IsReadable(DType dtype) {
  return dtype == DType::kF32 || dtype == DType::kI32 ||
         (dtype != DType::kBool && ir::BitWidth(dtype) <= 16);
}

// Has the rows and the columns of one matrix as variables.
class Finder {
 public:
  Finder(mlir::MLIRContext* context, int64_t rows, int64_t columns)
      : facts_(ir::ExprsOf(context)),
        indexing_(facts_),
        rows_(rows),
        columns_(columns),
        row_(indexing_.NewVariable(indexing_.Constant(rows))),
        column_(indexing_.NewVariable(indexing_.Constant(columns))) {}

  std::optional<WeightMatrix> Find(Value value) const {
    const shape::Dims dims = {indexing_.Constant(rows_), indexing_.Constant(columns_)};
    const ir::Element source =
        Source({value, indexing_.Reshape({row_, column_}, dims, ir::DimsOf(value))});
    ir::MapOp dequantize = ir::MapOfKind(source.value, MapKind::kDequantize);
    const auto operand = [&](int number, int64_t least_stored) {
      return Stored(Source({dequantize.getInputs()[number], source.index}), least_stored);
    };
    std::optional<StoredMatrix> values =
        dequantize ? operand(0, rows_ * columns_) : Stored(source, rows_ * columns_);
    if (!values || values->dtype == DType::kI32) return std::nullopt;
    if (!dequantize) return WeightMatrix{*std::move(values)};
    WeightMatrix matrix = {*std::move(values), operand(1, 1), operand(2, 1)};
    if (!matrix.zero_points || !matrix.scales || matrix.zero_points->dtype == DType::kI32) {
      return std::nullopt;
    }
    return matrix;
  }

 private:
  // The same number, in the first value that is neither a view nor a widening cast.
  ir::Element Source(ir::Element element) const {
    while (true) {
      element = indexing_.ThroughViews(std::move(element));
      ir::MapOp cast = ir::MapOfKind(element.value, MapKind::kCast);
      if (!ir::IsWidening(cast)) return element;
      element.value = cast.getInputs().front();
    }
  }

  // `offset` at each value of `variable`, with `other` at 0, and less `origin`.
  static std::optional<std::vector<int64_t>> Tabulate(Expr offset, Expr variable, int64_t count,
                                                      Expr other, int64_t origin) {
    std::vector<int64_t> table;
    shape::Assignment at;
    if (!other.constant()) at[other] = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (!variable.constant()) at[variable] = i;
      const std::optional<int64_t> value = shape::Evaluate(offset, at);
      if (!value) return std::nullopt;
      table.push_back(*value - origin);
    }
    return table;
  }

  std::optional<StoredMatrix> Stored(const ir::Element& element, int64_t least_stored) const {
    auto nibbles = element.value.getDefiningOp<ir::NibblesOp>();
    const Value bytes = ir::BehindReshapes(nibbles ? nibbles.getInput() : element.value);
    auto constant = bytes.getDefiningOp<ir::ConstantOp>();
    const ir::DataAttr data =
        constant && !constant.getPacked() ? constant.getData() : ir::SplatOf(bytes);
    const DType dtype = ir::DTypeOf(element.value);
    if (!data || !IsReadable(dtype)) return std::nullopt;
    const int64_t stored = ir::ElementCount(data) * (nibbles ? 2 : 1);
    const Expr offset = indexing_.Flatten(element);
    if (stored < least_stored || !fusion::IsSeparable(offset, row_, column_)) return std::nullopt;

    auto row_offsets = Tabulate(offset, row_, rows_, column_, 0);
    if (!row_offsets) return std::nullopt;
    auto column_offsets = Tabulate(offset, column_, columns_, row_, row_offsets->front());
    if (!column_offsets) return std::nullopt;
    StoredMatrix matrix = {data, dtype, *std::move(row_offsets), *std::move(column_offsets)};
    if (!constant) return OfRepeatedByte(std::move(matrix));
    // A view may be out of bounds in code that a check keeps from running.
    const auto [top, bottom] = std::ranges::minmax(matrix.row_offsets);
    const auto [left, right] = std::ranges::minmax(matrix.column_offsets);
    return top + left >= 0 && bottom + right < stored ? std::optional(matrix) : std::nullopt;
  }

  // The nibbles of one byte that a broadcast repeats depend only on whether an offset is odd.
  static StoredMatrix OfRepeatedByte(StoredMatrix matrix) {
    for (int64_t& offset : matrix.row_offsets) offset &= 1;
    for (int64_t& offset : matrix.column_offsets) offset &= 1;
    const std::string twice(2, matrix.data.getBytes().view().front());
    matrix.data = ir::DataAttr::get(matrix.data.getContext(), DType::kU8, ir::Bytes(twice));
    return matrix;
  }

  const shape::ConstraintGraph facts_;
  ir::Indexing indexing_;
  const int64_t rows_;
  const int64_t columns_;
  const Expr row_;
  const Expr column_;
};

}  // namespace

WeightReader::WeightReader(ir::ModelOp model) : allowance_(FoldingAllowance(model)) {}

const WeightMatrix* WeightReader::Read(Value value) {
  const auto [entry, is_new] = read_.try_emplace(value);
  if (!is_new) return entry->second.get();
  const ir::TensorType type = ir::TypeOf(value);
  const int64_t count = type.elementCount().constant().value_or(0);
  const bool is_constant = value.getDefiningOp<ir::ConstantOp>() != nullptr;
  if (type.rank() == 0 || count <= 0 || !type.staticDims() ||
      (!is_constant && count > allowance_)) {
    return nullptr;
  }
  if (!ir::BehindViews(value).getDefiningOp<ir::ConstantOp>() && !ir::IsWidenedConstant(value)) {
    return nullptr;
  }
  const int64_t columns = *type.getDims().back().constant();
  std::optional<WeightMatrix> matrix =
      Finder(value.getContext(), count / columns, columns).Find(value);
  if (!matrix) return nullptr;
  if (!is_constant) allowance_ -= count;
  entry->second = std::make_unique<WeightMatrix>(*std::move(matrix));
  return entry->second.get();
}

}  // namespace pliant::transforms
