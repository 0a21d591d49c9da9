#include <algorithm>
#include <optional>

#include "compiler/limits.h"
#include "compiler/reference/interpreter.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"
#include "ir/data.h"

namespace pliant::transforms {
namespace {

using mlir::Value;
using reference::Array;

// A constant of up to this many elements may be made from less.
constexpr int64_t kSmallElements = 1024;
// The interpreter does about this many multiplications in a second.
constexpr double kMostMatmulProducts = 1e9;
constexpr double kProductsPerElement = 64;

// False, and takes nothing, if too little is left.
bool Take(double elements, int64_t& allowance) {
  if (elements > allowance) return false;
  allowance -= static_cast<int64_t>(elements);
  return true;
}

std::optional<int64_t> StaticCount(Value value) {
  if (!ir::TypeOf(value).staticDims()) return std::nullopt;
  return ir::TypeOf(value).elementCount().constant();
}

// The elements of the constant that `value` is, or is a broadcast of.
std::optional<Array> StoredElements(Value value) {
  if (auto broadcast = value.getDefiningOp<ir::BroadcastOp>()) value = broadcast.getInput();
  auto constant = value.getDefiningOp<ir::ConstantOp>();
  if (!constant || constant.getPacked()) return std::nullopt;
  return Array(constant.getData(), *constant.getType().staticDims());
}

Value BuildConstant(mlir::OpBuilder& builder, mlir::Operation* op, const Array& array) {
  const Value constant =
      ir::ConstantOp::create(builder, op->getLoc(), array.ToData(op->getContext()), array.dims());
  return BroadcastTo(builder, op->getLoc(), constant, ir::DimsOf(op->getResult(0)));
}

Value SplitUniform(ir::ConstantOp constant, mlir::OpBuilder& builder) {
  const ir::DType dtype = ir::DTypeOf(constant);
  const llvm::StringRef bytes = constant.getData().getBytes().view();
  const size_t width = ir::ByteSize(dtype);
  if (constant.getPacked() || bytes.size() <= width) return {};
  if (bytes.drop_front(width) != bytes.drop_back(width)) return {};
  const auto element =
      ir::DataAttr::get(builder.getContext(), dtype, ir::Bytes(bytes.take_front(width).str()));
  return BuildSplat(builder, constant.getLoc(), element, ir::DimsOf(constant));
}

// Computes at the dims that the operands have before their broadcasts.
Value FoldBeforeBroadcasts(ir::MapOp map, mlir::OpBuilder& builder, int64_t& allowance) {
  std::vector<Array> operands;
  std::vector<int64_t> cover(map.getType().rank(), 1);
  int64_t budget = kSmallElements;
  for (Value input : map.getInputs()) {
    std::optional<Array> stored = StoredElements(input);
    if (!stored) return {};
    budget = std::max(budget, stored->size());
    for (auto [size, dim] : llvm::zip_equal(cover, stored->dims())) size = size == 1 ? dim : size;
    operands.push_back(*std::move(stored));
  }
  double count = 1;
  for (int64_t size : cover) count *= size;
  if (count > budget || !Take(count, allowance)) return {};
  for (Array& operand : operands) {
    absl::StatusOr<Array> expanded = reference::EvaluateBroadcast(operand, cover);
    if (!expanded.ok()) return {};
    operand = *std::move(expanded);
  }
  const absl::StatusOr<Array> result =
      reference::EvaluateMap(map.getKind(), ir::DTypeOf(map), operands);
  return result.ok() ? BuildConstant(builder, map, *result) : Value();
}

// How many elements folding `op` may make. Absent unless its operands are all constants,
// broadcasts of constants, or iotas.
std::optional<int64_t> BudgetOf(mlir::Operation* op) {
  int64_t stored_count = 0;
  for (Value operand : op->getOperands()) {
    if (const std::optional<Array> stored = StoredElements(operand)) {
      stored_count += stored->size();
    } else if (!operand.getDefiningOp<ir::IotaOp>()) {
      return std::nullopt;
    }
  }
  return std::max(stored_count, kSmallElements);
}

absl::StatusOr<Array> Expand(Value operand) {
  const std::optional<Array> stored = StoredElements(operand);
  if (!stored) return reference::Evaluate(operand.getDefiningOp(), {});
  return reference::EvaluateBroadcast(*stored, *ir::TypeOf(operand).staticDims());
}

Value FoldWhole(mlir::Operation* op, mlir::OpBuilder& builder, int64_t& allowance) {
  const std::optional<int64_t> budget = BudgetOf(op);
  const auto fits = [&](Value value) { return StaticCount(value).value_or(INT64_MAX) <= *budget; };
  if (!budget || !fits(op->getResult(0)) || !llvm::all_of(op->getOperands(), fits)) return {};
  double cost = 0;
  for (Value operand : op->getOperands()) cost += *StaticCount(operand);
  cost = std::max<double>(cost, *StaticCount(op->getResult(0)));
  if (auto matmul = mlir::dyn_cast<ir::MatmulOp>(op)) {
    const double depth = *ir::DimsOf(matmul.getLhs()).back().constant();
    if (depth * *StaticCount(matmul) > kMostMatmulProducts) return {};
    cost += depth * *StaticCount(matmul) / kProductsPerElement;
  }
  if (!Take(cost, allowance)) return {};
  std::vector<Array> operands;
  for (Value operand : op->getOperands()) {
    absl::StatusOr<Array> expanded = Expand(operand);
    if (!expanded.ok()) return {};
    operands.push_back(*std::move(expanded));
  }
  const absl::StatusOr<Array> result = reference::Evaluate(op, operands);
  return result.ok() ? BuildConstant(builder, op, *result) : Value();
}

Value Fold(mlir::Operation* op, mlir::PatternRewriter& rewriter, int64_t& allowance) {
  if (auto constant = mlir::dyn_cast<ir::ConstantOp>(op)) return SplitUniform(constant, rewriter);
  // Kernels compute these for less than a load costs.
  if (mlir::isa<ir::BroadcastOp, ir::IotaOp>(op)) return {};
  if (mlir::isa<ir::ReshapeOp, ir::TransposeOp, ir::SliceOp>(op)) {
    if (const ir::DataAttr element = ir::SplatOf(op->getOperand(0))) {
      return BuildSplat(rewriter, op->getLoc(), element, ir::DimsOf(op->getResult(0)));
    }
  }
  if (auto map = mlir::dyn_cast<ir::MapOp>(op)) {
    if (const Value folded = FoldBeforeBroadcasts(map, rewriter, allowance)) return folded;
  }
  return FoldWhole(op, rewriter, allowance);
}

}  // namespace

int64_t FoldingAllowance(ir::ModelOp model) {
  int64_t stored = 0;
  llvm::DenseSet<mlir::Attribute> seen;
  model.walk([&](ir::ConstantOp constant) {
    if (seen.insert(constant.getData()).second) stored += ir::ElementCount(constant.getData());
  });
  return kFoldedElements + kFoldedElementsPerStored * stored;
}

void FoldConstantsWithin(ir::ModelOp model, int64_t& allowance) {
  ApplyRule(model, [&](mlir::Operation* op, mlir::PatternRewriter& rewriter) {
    return Fold(op, rewriter, allowance);
  });
}

void FoldConstants(ir::ModelOp model) {
  int64_t allowance = FoldingAllowance(model);
  FoldConstantsWithin(model, allowance);
}

}  // namespace pliant::transforms
