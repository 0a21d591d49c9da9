#include "ir/widening.h"

namespace pliant::ir {
namespace {

// Far more than any form of weights takes. A limit keeps the passes that ask linear.
constexpr int kMostOps = 64;

bool Widens(DType from, DType to) {
  if (from == DType::kBool || BitWidth(from) > 16 || BitWidth(to) <= BitWidth(from)) return false;
  if (IsFloat(to)) return true;
  return IsUnsignedInteger(from) ? IsInteger(to) : IsSignedInteger(from) && IsSignedInteger(to);
}

}  // namespace

bool IsWidening(mlir::Operation* op) {
  auto map = mlir::dyn_cast_or_null<MapOp>(op);
  if (!map) return mlir::isa_and_nonnull<NibblesOp>(op);
  return map.getKind() == MapKind::kDequantize ||
         (map.getKind() == MapKind::kCast && Widens(DTypeOf(map.getInputs()[0]), DTypeOf(map)));
}

bool IsWidenedConstant(mlir::Value value) {
  bool widens = false;
  llvm::SmallVector<mlir::Value> pending = {value};
  for (int ops = 0; ops < kMostOps && !pending.empty(); ++ops) {
    mlir::Operation* op = pending.pop_back_val().getDefiningOp();
    if (IsWidening(op)) {
      widens = true;
    } else if (!IsView(op) && !mlir::isa_and_nonnull<ConstantOp>(op)) {
      return false;
    }
    llvm::append_range(pending, op->getOperands());
  }
  return widens && pending.empty();
}

}  // namespace pliant::ir
