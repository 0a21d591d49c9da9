#include "compiler/codegen/elements/access_patterns.h"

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

bool AreDense(fusion::Reads reads, Expr variable, const ir::Indexing& indexing, bool strided) {
  for (const ir::Element& element : reads.elements)
    reads.coordinates.push_back(indexing.Flatten(element));
  return llvm::all_of(reads.coordinates, [&](Expr expr) {
    return IsDense(expr, variable, indexing.facts(), strided);
  });
}

}  // namespace

bool AreEvenlySpaced(const fusion::Reads& reads, Expr variable, const ir::Indexing& indexing) {
  return AreDense(reads, variable, indexing, /*strided=*/true);
}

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

    if (AreDense(reads(space), space.position[1], indexing, strided)) return space;
  }
}

ir::Element Space::ElementOf(Value value, const ir::Indexing& indexing, int64_t within) const {
  if (run == 1) return {value, indexing.Reshape(position, extents, ir::DimsOf(value))};
  return {value,
          indexing.Reshape({position[0], position[1], indexing.Constant(within)},
                           {extents[0], extents[1], indexing.Constant(run)}, ir::DimsOf(value))};
}

fusion::Reads Space::ReadsOf(mlir::ValueRange values, ir::Indexing& indexing) const {
  fusion::Reads all;
  for (Value value : values) {
    for (int64_t within = 0; within < run; ++within) {
      const fusion::Reads own =
          fusion::ReadsToCompute(ElementOf(value, indexing, within), indexing);
      llvm::append_range(all.elements, own.elements);
      llvm::append_range(all.coordinates, own.coordinates);
    }
  }
  return all;
}

Space ChooseLoopSpace(ir::Indexing& indexing, mlir::ValueRange values, bool strided) {
  const auto reads = [&](const Space& space) { return space.ReadsOf(values, indexing); };
  return ChooseSpace(indexing, ir::DimsOf(values.front()), reads, strided);
}

std::optional<Space> ChooseSpaceOfRuns(ir::Indexing& indexing, mlir::ValueRange values,
                                       const Space& plain, int64_t longest) {
  const auto in_runs = [&](int64_t run) -> std::optional<Space> {
    shape::Dims dims = ir::DimsOf(values.front()).vec();
    int64_t left = run;
    for (; !dims.empty() && dims.back().constant() > 0 && left % *dims.back().constant() == 0;
         dims.pop_back())
      left /= *dims.back().constant();
    if (dims.empty() || indexing.facts().DivisorOf(dims.back()) % left != 0) return std::nullopt;
    dims.back() = indexing.facts().Simplify(shape::FloorDiv(dims.back(), left));
    const auto reads = [&](Space space) {
      space.run = run;
      return space.ReadsOf(values, indexing);
    };
    Space space = ChooseSpace(indexing, dims, reads, /*strided=*/true);
    space.run = run;
    return indexing.facts().RangeOf(space.length()).max > run ? std::optional(space) : std::nullopt;
  };
  const int64_t length = plain.length().constant().value_or(INT64_MAX);
  if (length <= longest) return length > 1 ? in_runs(length) : std::nullopt;
  const auto is_even = [&](const Space& space) {
    return AreEvenlySpaced(space.ReadsOf(values, indexing), space.position[1], indexing);
  };
  if (is_even(plain)) return std::nullopt;
  for (int64_t run = 2; run <= longest; ++run) {
    const std::optional<Space> space = in_runs(run);
    if (space && is_even(*space)) return space;
  }
  return std::nullopt;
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
      return IsDense(indexing.Flatten(read), along, indexing.facts(), /*strided=*/false);
    };
    if (!is_dense(variable)) return false;
    gains |= !is_dense(instead_of);
  }
  return gains;
}

std::optional<int64_t> FindTransposedAxis(Value value, ArrayRef<Expr> dims,
                                          ir::Indexing& indexing) {
  constexpr int64_t kShortestSide = 4;
  const int64_t innermost = InnermostAxis(dims);
  const ir::Index index = indexing.NewIndex(dims);
  const ir::Element element = {value, indexing.Reshape(index, dims, ir::DimsOf(value))};
  const auto is_long = [&](int64_t axis) {
    return indexing.facts().RangeOf(dims[axis]).max >= kShortestSide;
  };
  for (int64_t axis = innermost - 1; axis >= 0; --axis) {
    if (is_long(axis) && is_long(innermost) &&
        ReadsBetterAlong(element, index[axis], index[innermost], indexing)) {
      return axis;
    }
  }
  return std::nullopt;
}

ir::ReduceOp AsRowReduction(Value value) {
  auto reduce = value.getDefiningOp<ir::ReduceOp>();
  if (!reduce) return {};
  const int64_t innermost = InnermostAxis(ir::DimsOf(reduce.getInput()));
  return innermost < 0 || llvm::is_contained(reduce.getAxes(), innermost) ? reduce : nullptr;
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
