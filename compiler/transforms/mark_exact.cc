#include "compiler/transforms/passes.h"
#include "mlir/IR/Iterators.h"

namespace pliant::transforms {
namespace {

using ir::MapKind;

// Whether an ulp in a float operand can change the result by much more.
bool IsDiscontinuous(ir::MapOp map) {
  switch (map.getKind()) {
    case MapKind::kCast:
      return !ir::IsFloat(ir::DTypeOf(map));
    case MapKind::kEq:  // eq(x, x) only asks about NaN.
      return map.getInputs()[0] != map.getInputs()[1];
    case MapKind::kFloor:
    case MapKind::kCeil:
    case MapKind::kRound:
    case MapKind::kRem:
    case MapKind::kLt:
    case MapKind::kLe:
      return true;
    default:
      return false;
  }
}

// Sums are reordered anyway, so nothing is gained by exactness before a matmul or a reduction. Nor
// before erf and tanh, which every engine approximates in its own way, and which feed a rounding in
// each layer of a quantised model.
bool PassesElementsOn(mlir::Operation* op) {
  if (auto map = mlir::dyn_cast<ir::MapOp>(op)) {
    return ir::DTypeOf(map) != ir::DType::kF32 ||
           (map.getKind() != MapKind::kErf && map.getKind() != MapKind::kTanh);
  }
  return mlir::isa<ir::WindowOp, ir::BroadcastOp, ir::ReshapeOp, ir::TransposeOp, ir::SliceOp,
                   ir::PadOp, ir::ConcatOp, ir::GatherOp, ir::ScatterOp>(op);
}

}  // namespace

void MarkExact(ir::ModelOp model) {
  llvm::DenseSet<mlir::Value> sensitive;
  model->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](mlir::Operation* op) {
    if (!PassesElementsOn(op)) return;
    const bool reaches = sensitive.contains(op->getResult(0));
    auto map = mlir::dyn_cast<ir::MapOp>(op);
    if (map && reaches) map.setExact(true);
    if (!reaches && !(map && IsDiscontinuous(map))) return;
    for (mlir::Value operand : op->getOperands()) {
      if (ir::IsFloat(ir::DTypeOf(operand))) sensitive.insert(operand);
    }
  });
}

}  // namespace pliant::transforms
