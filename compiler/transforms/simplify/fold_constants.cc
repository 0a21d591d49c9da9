#include <algorithm>
#include <optional>

#include "compiler/limits.h"
#include "compiler/reference/interpreter.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"
#include "ir/data.h"
#include "ir/widening.h"
#include "shape_analysis/status.h"

namespace pliant::transforms {
namespace {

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

Value BeforeBroadcast(Value value) {
  auto broadcast = value.getDefiningOp<ir::BroadcastOp>();
  return broadcast ? Value(broadcast.getInput()) : value;
}

// How many elements are stored for a view or a widening of a constant.
int64_t StoredCount(Value value) {
  int64_t in_each = 1;
  for (; !value.getDefiningOp<ir::ConstantOp>(); value = value.getDefiningOp()->getOperand(0)) {
    if (value.getDefiningOp<ir::NibblesOp>()) in_each = 2;
  }
  return in_each * ir::ElementCount(value.getDefiningOp<ir::ConstantOp>().getData());
}

// An operand whose elements are known, before any broadcast.
struct Known {
  Value value;
  int64_t count = 0;
  double cost = 0;  // The elements of all the values that computing it takes
};

// Absent if a value on the way is dynamic, packed, or has more than `most` elements.
std::optional<double> CostToCompute(Value value, int64_t most) {
  if (auto constant = value.getDefiningOp<ir::ConstantOp>()) {
    return constant.getPacked() ? std::nullopt : std::optional(0.0);
  }
  double cost = StaticCount(value).value_or(INT64_MAX);
  if (cost > most) return std::nullopt;
  for (Value operand : value.getDefiningOp()->getOperands()) {
    const std::optional<double> part = CostToCompute(operand, most);
    if (!part) return std::nullopt;
    cost += *part;
  }
  return cost;
}

// For an operand of `op` that is a constant, or a broadcast of one. Arithmetic also sees through
// the widenings that folding has left, and a widening sees through the views of its parameters.
std::optional<Known> KnownOperand(Operation* op, Value operand) {
  const Value value = BeforeBroadcast(operand);
  int64_t stored = 0;
  if (ir::IsWidening(op) && ir::IsWidenedConstant(op->getResult(0))) {
    stored = StoredCount(op->getResult(0));
  } else if (value.getDefiningOp<ir::ConstantOp>() ||
             (!ir::IsView(op) && ir::IsWidenedConstant(value))) {
    stored = StoredCount(value);
  } else {
    return std::nullopt;
  }
  // A parameter may be repeated to the end of a block that the values do not fill.
  const std::optional<double> cost = CostToCompute(value, 2 * std::max(stored, kSmallElements));
  if (!cost) return std::nullopt;
  return Known{value, *StaticCount(value), *cost};
}

// For an iota, or a value that CostToCompute has accepted, or a static broadcast of one.
absl::StatusOr<Array> Compute(Value value) {
  std::vector<Array> operands;
  for (Value operand : value.getDefiningOp()->getOperands()) {
    PLIANT_ASSIGN_OR_RETURN(operands.emplace_back(), Compute(operand));
  }
  return reference::Evaluate(value.getDefiningOp(), operands);
}

bool FeedsAMatmul(Value value, int steps = 16) {
  return steps > 0 && llvm::any_of(value.getUses(), [&](mlir::OpOperand& use) {
           Operation* user = use.getOwner();
           const bool passes_on =
               use.getOperandNumber() == 0 && (ir::IsView(user) || ir::IsWidening(user));
           return mlir::isa<ir::MatmulOp>(user) ||
                  (passes_on && FeedsAMatmul(user->getResult(0), steps - 1));
         });
}

bool HasTwoWideAxes(Value value) {
  return llvm::count_if(ir::DimsOf(value), [](Expr dim) { return !dim.Is(1); }) > 1;
}

// Whether `op` widens weights, as opposed to a bias or a few numbers.
bool WidensWeights(Operation* op) {
  const Value result = op->getResult(0);
  if (!ir::IsWidening(op) || !ir::IsWidenedConstant(result)) return false;
  const int64_t stored = StoredCount(result);
  const Value narrow = BeforeBroadcast(op->getOperand(0));
  if (stored <= kSmallElements)
    return stored > 1 && narrow == op->getOperand(0) && FeedsAMatmul(result);
  const auto makes_a_matrix = [](Operation* user) {
    return mlir::isa<ir::ReshapeOp>(user) && HasTwoWideAxes(user->getResult(0));
  };
  return mlir::isa<ir::NibblesOp>(op) || HasTwoWideAxes(narrow) ||
         llvm::any_of(op->getUsers(), makes_a_matrix) ||
         (narrow == op->getOperand(0) && FeedsAMatmul(result));
}

Value BuildConstant(mlir::OpBuilder& builder, Operation* op, const Array& array) {
  const Value constant =
      ir::ConstantOp::create(builder, op->getLoc(), array.ToData(op->getContext()), array.dims());
  return ir::BroadcastTo(builder, op->getLoc(), constant, ir::DimsOf(op->getResult(0)));
}

Value SplitUniform(ir::ConstantOp constant, mlir::OpBuilder& builder) {
  const DType dtype = ir::DTypeOf(constant);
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
  std::vector<int64_t> cover(map.getType().rank(), 1);
  int64_t budget = kSmallElements;
  double cost = 0;
  for (Value input : map.getInputs()) {
    const std::optional<Known> known = KnownOperand(map, input);
    if (!known) return {};
    budget = std::max(budget, known->count);
    cost += known->cost;
    for (auto [size, dim] : llvm::zip_equal(cover, ir::DimsOf(known->value))) {
      size = size == 1 ? *dim.constant() : size;
    }
  }
  double count = 1;
  for (int64_t size : cover) count *= size;
  if (count > budget || !Take(count + cost, allowance)) return {};
  std::vector<Array> operands;
  for (Value input : map.getInputs()) {
    absl::StatusOr<Array> operand = Compute(BeforeBroadcast(input));
    if (operand.ok()) operand = reference::EvaluateBroadcast(*operand, cover);
    if (!operand.ok()) return {};
    operands.push_back(*std::move(operand));
  }
  const absl::StatusOr<Array> result =
      reference::EvaluateMap(map.getKind(), ir::DTypeOf(map), operands);
  return result.ok() ? BuildConstant(builder, map, *result) : Value();
}

// The operands must all be known, or iotas. The result may have as many elements as they store.
Value FoldWhole(Operation* op, mlir::OpBuilder& builder, int64_t& allowance) {
  int64_t stored = 0;
  double widening = 0;
  for (Value operand : op->getOperands()) {
    if (const std::optional<Known> known = KnownOperand(op, operand)) {
      stored += known->count;
      widening += known->cost;
    } else if (!operand.getDefiningOp<ir::IotaOp>()) {
      return {};
    }
  }
  const int64_t budget =
      std::max(mlir::isa<ir::NibblesOp>(op) ? 2 * stored : stored, kSmallElements);
  const auto fits = [&](Value value) { return StaticCount(value).value_or(INT64_MAX) <= budget; };
  if (!fits(op->getResult(0)) || !llvm::all_of(op->getOperands(), fits)) return {};
  double cost = 0;
  for (Value operand : op->getOperands()) cost += *StaticCount(operand);
  cost = widening + std::max<double>(cost, *StaticCount(op->getResult(0)));
  if (auto matmul = mlir::dyn_cast<ir::MatmulOp>(op)) {
    const double depth = *ir::DimsOf(matmul.getLhs()).back().constant();
    if (depth * *StaticCount(matmul) > kMostMatmulProducts) return {};
    cost += depth * *StaticCount(matmul) / kProductsPerElement;
  }
  if (!Take(cost, allowance)) return {};
  const absl::StatusOr<Array> result = Compute(op->getResult(0));
  return result.ok() ? BuildConstant(builder, op, *result) : Value();
}

Value Fold(Operation* op, mlir::PatternRewriter& rewriter, int64_t& allowance) {
  if (auto constant = mlir::dyn_cast<ir::ConstantOp>(op)) return SplitUniform(constant, rewriter);
  // Kernels compute these for less than a load costs.
  if (mlir::isa<ir::BroadcastOp, ir::IotaOp>(op)) return {};
  if (ir::IsView(op) && ir::ReadsOnce(op)) {
    if (const ir::DataAttr element = ir::SplatOf(op->getOperand(0))) {
      return BuildSplat(rewriter, op->getLoc(), element, ir::DimsOf(op->getResult(0)));
    }
  }
  if (WidensWeights(op)) return {};
  if (auto map = mlir::dyn_cast<ir::MapOp>(op)) {
    if (const Value narrow = AsDequantize(map, rewriter)) return narrow;
    // A cast that changes nothing must not be what widens them.
    const Value input = map.getInputs().front();
    if (map.getKind() == MapKind::kCast && input.getType() == map.getType() &&
        ir::IsWidenedConstant(input)) {
      return input;
    }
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
  RemoveDeadCode(model);  // What nothing reads may be a wide form of the weights.
  ApplyRule(model, [&](Operation* op, mlir::PatternRewriter& rewriter) {
    return Fold(op, rewriter, allowance);
  });
}

void FoldConstants(ir::ModelOp model) {
  int64_t allowance = FoldingAllowance(model);
  FoldConstantsWithin(model, allowance);
}

}  // namespace pliant::transforms
