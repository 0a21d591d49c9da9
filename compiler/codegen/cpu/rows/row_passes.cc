#include "compiler/codegen/cpu/rows/row_passes.h"

#include <algorithm>
#include <optional>

#include "compiler/codegen/cpu/loops/sweep.h"
#include "compiler/codegen/cpu/schedules.h"

namespace pliant::codegen::cpu {
namespace {

using llvm::ArrayRef;
using shape::Expr;

class RowPasses {
 public:
  RowPasses(Body& body, const fusion::RowTiling& tiling, const ir::Index& row)
      : body_(body), indexing_(body.indexing), tiling_(tiling), row_(row) {}

  // A row's first pass would wait for memory and its others leave memory idle, so the pass that
  // computes `value` fetches the rows ahead.
  void PrefetchDuring(Value value) { prefetcher_ = value; }

  void Add(Value value) {
    const ir::ReduceOp reduce = AsRowReduction(value);
    if (IsScalar(value) != static_cast<bool>(reduce)) {
      Finish();
      return reduce ? EmitEachReduction(reduce) : EmitScalar(value);
    }
    if (!pass_.empty() && !CanJoin(value)) Finish();
    if (pass_.empty()) {
      space_ = ChooseSpace(indexing_, SweptDims(value),
                           [&](const Space& space) { return ReadsAt(space, value); });
    }
    pass_.push_back(value);
  }

  void Finish() {
    if (pass_.empty()) return;
    Values reductions;
    llvm::SmallVector<Reducer> reducers;
    for (Value value : pass_) {
      if (!IsScalar(value)) continue;
      reductions.push_back(value);
      reducers.push_back({value.getDefiningOp<ir::ReduceOp>().getKind(), ir::DTypeOf(value)});
    }
    const Values totals = Sweep(body_.at, space_, std::nullopt, reducers,
                                CopiesFor(pass_, Traffic::kInCache), [&] { return EmitPass(); });
    for (auto [value, total] : llvm::zip(reductions, totals)) Keep(ScalarOf(value), total);
    pass_.clear();
  }

 private:
  bool IsScalar(Value value) const { return indexing_.Product(tiling_.ColumnDims(value)).Is(1); }

  ir::Element InRow(Value value, ArrayRef<Expr> position, ArrayRef<Expr> extents) const {
    const ArrayRef<Expr> row_dims = ir::DimsOf(value).take_front(tiling_.row_rank.at(value));
    ir::Index index = indexing_.Reshape(row_, tiling_.rows, row_dims);
    llvm::append_range(index, indexing_.Reshape(position, extents, tiling_.ColumnDims(value)));
    return {value, index};
  }
  ir::Element ScalarOf(Value value) const { return InRow(value, {}, {}); }

  // A pass runs over the terms of a reduction to a scalar, and over the columns of anything else.
  shape::Dims SweptDims(Value value) const {
    if (IsScalar(value)) return ir::ReducedDims(value.getDefiningOp<ir::ReduceOp>());
    return tiling_.ColumnDims(value);
  }

  ir::Element SweptElement(const Space& space, Value value) const {
    if (!IsScalar(value)) return InRow(value, space.position, space.extents);
    auto reduce = value.getDefiningOp<ir::ReduceOp>();
    return {reduce.getInput(),
            indexing_.ReducedIndex(reduce, ScalarOf(value).index, space.position, space.extents)};
  }

  fusion::Reads ReadsAt(const Space& space, Value value) const {
    const ir::Element element = SweptElement(space, value);
    return IsScalar(value) ? fusion::ReadsToUse(element, indexing_)
                           : fusion::ReadsToCompute(element, indexing_);
  }

  // It must sweep the same lines, and need of this pass only what it has just computed.
  bool CanJoin(Value value) const {
    const Space own = ChooseSpace(indexing_, SweptDims(value),
                                  [&](const Space& space) { return ReadsAt(space, value); });
    return own.extents == space_.extents &&
           llvm::all_of(ReadsAt(space_, value).elements, [&](const ir::Element& read) {
             return !llvm::is_contained(pass_, read.value) ||
                    (!IsScalar(read.value) && read.index == SweptElement(space_, read.value).index);
           });
  }

  void Prefetch() {
    constexpr int64_t kLeastElementsAhead = 1024;
    const Expr length = indexing_.Product(space_.extents);
    const Expr position = row_[0] * length + indexing_.Flatten(space_.position, space_.extents);
    body_.emitter.Prefetch(tiling_.rows[0] * length,
                           body_.at.EmitFirst(position + shape::Max(length, kLeastElementsAhead)));
  }

  Values EmitPass() {
    if (llvm::is_contained(pass_, prefetcher_)) Prefetch();
    Values terms;
    for (Value value : pass_) {
      const ir::Element element = SweptElement(space_, value);
      if (IsScalar(value)) {
        terms.push_back(body_.emitter.Use(element));
      } else {
        Keep(element, body_.emitter.Compute(element));
      }
    }
    return terms;
  }

  void Keep(const ir::Element& element, Value result) {
    body_.emitter.Store(element, result);
    body_.at.Remember(element.value, IsScalar(element.value) ? ir::Index() : element.index, result);
  }

  void EmitScalar(Value value) { Keep(ScalarOf(value), body_.emitter.Compute(ScalarOf(value))); }

  // A reduction along the lanes that leaves several elements in the row.
  void EmitEachReduction(ir::ReduceOp reduce) {
    const Expr count = indexing_.Product(tiling_.ColumnDims(reduce));
    const Expr column = indexing_.NewVariable(count);
    body_.at.ForEach(column, 0, body_.at.Emit(count),
                     [&] { EmitRowReduction(body_, reduce, InRow(reduce, column, count).index); });
  }

  Body& body_;
  ir::Indexing& indexing_;
  const fusion::RowTiling& tiling_;
  const ir::Index& row_;
  Value prefetcher_;
  Values pass_;
  Space space_;
};

// Of those that take a pass over the row.
Value CostliestValue(const fusion::RowTiling& tiling, ArrayRef<fusion::Step> steps) {
  const auto cost = [&](const fusion::Step& step) {
    const Value value = step.values.front();
    const bool is_scalar =
        llvm::all_of(tiling.ColumnDims(value), [](Expr dim) { return dim.Is(1); });
    return is_scalar && !AsRowReduction(value) ? 0 : CostOf(value).instructions;
  };
  return std::ranges::max_element(steps, {}, cost)->values.front();
}

}  // namespace

void EmitRowPasses(Body& body, const fusion::RowTiling& tiling, ArrayRef<fusion::Step> steps,
                   const ir::Index& row) {
  RowPasses passes(body, tiling, row);
  if (!tiling.has_matmul()) passes.PrefetchDuring(CostliestValue(tiling, steps));
  for (const fusion::Step& step : steps) passes.Add(step.values.front());
  passes.Finish();
}

}  // namespace pliant::codegen::cpu
