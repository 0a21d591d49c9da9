#include "ir/indexing.h"

#include <string>
#include <utility>

namespace pliant::ir {

using llvm::ArrayRef;
using shape::Expr;

Expr Indexing::Product(ArrayRef<Expr> dims) const { return facts_->context().Product(dims); }

Expr Indexing::NewVariable(Expr extent) const {
  if (extent.Is(1)) return Constant(0);
  return facts_->context().Index("i" + std::to_string(variables_++), extent);
}

Index Indexing::NewIndex(ArrayRef<Expr> dims) const {
  Index index;
  for (Expr dim : dims) index.push_back(NewVariable(dim));
  return index;
}

Expr Indexing::Flatten(ArrayRef<Expr> index, ArrayRef<Expr> dims) const {
  Expr flat = Constant(0);
  for (auto [coordinate, dim] : llvm::zip_equal(index, dims)) flat = flat * dim + coordinate;
  return flat;
}

void Indexing::AppendUnflattened(Expr flat, ArrayRef<Expr> dims, Index& index) const {
  Expr above = Constant(0);
  for (auto [axis, dim] : llvm::enumerate(dims)) {
    if (dim.Is(1)) {
      index.push_back(Constant(0));
      continue;
    }
    const Expr prefix = shape::FloorDiv(flat, Product(dims.drop_front(axis + 1)));
    index.push_back(prefix - above * dim);
    above = prefix;
  }
}

// Runs of dims with provably equal products map to each other, and leave the other axes alone.
Index Indexing::Reshape(ArrayRef<Expr> index, ArrayRef<Expr> from, ArrayRef<Expr> to) const {
  const auto shortest_runs = [&]() -> std::pair<size_t, size_t> {
    if (!from.empty() && from.front().Is(1)) return {1, 0};
    if (to.front().Is(1)) return {0, 1};
    for (size_t f = 1; f <= from.size(); ++f) {
      const Expr count = facts_->Simplify(Product(from.take_front(f)));
      for (size_t t = 1; t <= to.size(); ++t) {
        if (count == facts_->Simplify(Product(to.take_front(t)))) return {f, t};
      }
    }
    return {from.size(), to.size()};
  };
  Index result;
  while (!to.empty()) {
    const auto [f, t] = shortest_runs();
    AppendUnflattened(Flatten(index.take_front(f), from.take_front(f)), to.take_front(t), result);
    index = index.drop_front(f);
    from = from.drop_front(f);
    to = to.drop_front(t);
  }
  return result;
}

Index Indexing::OperandIndex(mlir::OpOperand& operand, const Index& index) const {
  return mlir::cast<Primitive>(operand.getOwner())
      .OperandIndex(*this, operand.getOperandNumber(), index);
}

Index Indexing::GatheredIndex(GatherOp gather, const Index& index, ArrayRef<Expr> positions) const {
  Index result;
  for (int64_t source : gather.getSources()) {
    result.push_back(source >= 0 ? index[source] : positions.consume_front());
  }
  return result;
}

Index Indexing::ReducedIndex(ReduceOp reduce, const Index& index, ArrayRef<Expr> position,
                             ArrayRef<Expr> extents) const {
  Index result = index;
  const Index coordinates = Reshape(position, extents, ReducedDims(reduce));
  for (auto [axis, at] : llvm::zip_equal(reduce.getAxes(), coordinates)) result[axis] = at;
  return result;
}

std::optional<Index> Indexing::ResultIndex(mlir::Operation* op, const Index& index) const {
  if (!IsOneToOne(op)) return std::nullopt;
  return mlir::cast<Primitive>(op).ResultIndex(*this, index);
}

Element Indexing::ThroughViews(Element element) const {
  while (IsView(element.value.getDefiningOp())) {
    mlir::OpOperand& operand = element.value.getDefiningOp()->getOpOperand(0);
    element = {operand.get(), OperandIndex(operand, element.index)};
  }
  return element;
}

Index AnyIndex(const Indexing& indexing, mlir::Value value) {
  return indexing.NewIndex(DimsOf(value));
}

shape::Dims ReducedDims(ReduceOp reduce) {
  shape::Dims dims;
  for (int64_t axis : reduce.getAxes()) dims.push_back(DimsOf(reduce.getInput())[axis]);
  return dims;
}

}  // namespace pliant::ir
