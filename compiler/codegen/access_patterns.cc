#include "compiler/codegen/access_patterns.h"

#include "shape_analysis/substitute.h"

namespace pliant::codegen {
namespace {

using fusion::RowTiling;
using fusion::Step;
using llvm::ArrayRef;
using mlir::Value;
using shape::Expr;

bool IsDense(Expr expr, Expr variable, const shape::ConstraintGraph& facts, bool strided) {
  const std::optional<Expr> stride = shape::StrideAlong(expr, variable);
  if (!stride || strided) return stride.has_value();
  const shape::Range range = facts.RangeOf(*stride);
  return range.min >= 0 && range.max <= 1;
}

}  // namespace

Expr Space::BlocksPerLine(const shape::ConstraintGraph& facts) const {
  if (facts.RangeOf(length()).max <= block_length) return facts.context().Constant(1);
  return shape::CeilDiv(length(), block_length);
}

Expr Space::BlockCount(const shape::ConstraintGraph& facts) const {
  return extents[0] * BlocksPerLine(facts);
}

Space ChooseSpace(ir::Indexing& indexing, ArrayRef<Expr> dims,
                  llvm::function_ref<fusion::Reads(const Space&)> reads, bool strided) {
  while (!dims.empty() && dims.back().Is(1)) dims = dims.drop_back();
  for (size_t split = 0;; ++split) {
    if (split < dims.size() && dims[split].Is(1)) continue;
    Space space = {
        {indexing.Product(dims.take_front(split)), indexing.Product(dims.drop_front(split))}};
    space.position = indexing.NewIndex(space.extents);
    if (split + 1 >= dims.size()) return space;

    fusion::Reads found = reads(space);
    for (const ir::Element& element : found.elements) {
      found.coordinates.push_back(indexing.Flatten(element));
    }
    if (llvm::all_of(found.coordinates, [&](Expr expr) {
          return IsDense(expr, space.position[1], indexing.facts(), strided);
        })) {
      return space;
    }
  }
}

ir::Element Space::ElementOf(Value value, const ir::Indexing& indexing) const {
  return {value, indexing.Reshape(position, extents, ir::DimsOf(value))};
}

Space ChooseLoopSpace(ir::Indexing& indexing, mlir::ValueRange values, bool strided) {
  const auto reads = [&](const Space& space) {
    fusion::Reads all;
    for (Value value : values) {
      const fusion::Reads own = fusion::ReadsToCompute(space.ElementOf(value, indexing), indexing);
      llvm::append_range(all.elements, own.elements);
      llvm::append_range(all.coordinates, own.coordinates);
    }
    return all;
  };
  return ChooseSpace(indexing, ir::DimsOf(values.front()), reads, strided);
}

int64_t InnermostAxis(llvm::ArrayRef<Expr> dims) {
  while (!dims.empty() && dims.back().Is(1)) dims = dims.drop_back();
  return static_cast<int64_t>(dims.size()) - 1;
}

bool ReadsBetterAlong(const ir::Element& element, Expr variable, Expr instead_of,
                      ir::Indexing& indexing) {
  if (variable.constant() || instead_of.constant()) return false;
  bool gains = false;
  for (const ir::Element& read : fusion::ReadsToUse(element, indexing).elements) {
    const auto is_dense = [&](Expr along) {
      const std::optional<Expr> stride = shape::StrideAlong(indexing.Flatten(read), along);
      const shape::Range range = stride ? indexing.facts().RangeOf(*stride) : shape::Range();
      return range.min >= 0 && range.max <= 1;
    };
    if (!is_dense(variable)) return false;
    gains |= !is_dense(instead_of);
  }
  return gains;
}

std::optional<int64_t> FindTransposedAxis(Value value, ir::Indexing& indexing) {
  constexpr int64_t kShortestSide = 4;
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(value);
  const int64_t innermost = InnermostAxis(dims);
  const ir::Index index = indexing.NewIndex(dims);
  const auto is_long = [&](int64_t axis) {
    return indexing.facts().RangeOf(dims[axis]).max >= kShortestSide;
  };
  for (int64_t axis = innermost - 1; axis >= 0; --axis) {
    if (is_long(axis) && is_long(innermost) &&
        ReadsBetterAlong({value, index}, index[axis], index[innermost], indexing)) {
      return axis;
    }
  }
  return std::nullopt;
}

ir::ReduceOp AsRowReduction(Value value) {
  auto reduce = value.getDefiningOp<ir::ReduceOp>();
  if (!reduce) return {};
  llvm::ArrayRef<Expr> dims = ir::DimsOf(reduce.getInput());
  while (!dims.empty() && dims.back().Is(1)) dims = dims.drop_back();
  return dims.empty() || llvm::is_contained(reduce.getAxes(), dims.size() - 1) ? reduce : nullptr;
}

Expr LongestRow(const RowTiling& tiling, const ir::Indexing& indexing) {
  Expr longest = indexing.Constant(1);
  for (const Step& step : tiling.steps) {
    if (step.matmul) continue;
    const Value value = step.values.front();
    auto reduce = value.getDefiningOp<ir::ReduceOp>();
    const ArrayRef<Expr> dims = ir::DimsOf(reduce ? reduce.getInput() : value);
    longest = shape::Max(longest, indexing.Product(dims.drop_front(tiling.row_rank.at(value))));
  }
  return longest;
}

bool IsReadBy(ArrayRef<Step> steps, Value value) {
  return llvm::any_of(steps, [&](const Step& step) { return step.reads.contains(value); });
}

}  // namespace pliant::codegen
