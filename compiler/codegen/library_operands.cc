#include "compiler/codegen/library_operands.h"

#include "shape_analysis/substitute.h"

namespace pliant::codegen {
namespace {

using shape::Expr;

bool IsCopy(mlir::Operation* op) {
  auto map = mlir::dyn_cast_or_null<ir::MapOp>(op);
  return map && map.getKind() == ir::MapKind::kCast &&
         ir::DTypeOf(map.getInputs()[0]) == ir::DTypeOf(map);
}

Value LastCopyOf(Value value) {
  while (value.hasOneUse()) {
    mlir::Operation* user = *value.user_begin();
    if (!mlir::isa<ir::ReshapeOp>(user) && !IsCopy(user)) break;
    value = user->getResult(0);
  }
  return value;
}

}  // namespace

std::optional<Strided> AsStrided(const ir::Element& viewed, llvm::ArrayRef<Expr> variables,
                                 const ir::Indexing& indexing) {
  const ir::Element element = indexing.ThroughViews(viewed);
  const auto argument = mlir::dyn_cast<mlir::BlockArgument>(element.value);
  if (!argument) return std::nullopt;
  Strided strided = {{argument.getArgNumber(), indexing.Flatten(element)}};
  Expr& offset = strided.place.offset;
  for (Expr variable : variables) {
    const std::optional<Expr> stride =
        variable.constant() ? indexing.Constant(0) : shape::StrideAlong(offset, variable);
    if (!stride || llvm::any_of(variables, [&](Expr other) { return stride->Uses(other); })) {
      return std::nullopt;
    }
    strided.strides.push_back(*stride);
    offset = offset - *stride * variable;
  }
  offset = offset * ir::ByteSize(ir::DTypeOf(argument));
  return strided;
}

ir::MapOp OnlyUser(Value value, ir::MapKind kind) {
  const Value last = LastCopyOf(value);
  auto map = last.hasOneUse() ? mlir::dyn_cast<ir::MapOp>(*last.user_begin()) : nullptr;
  return map && map.getKind() == kind ? map : nullptr;
}

Value OtherOperand(ir::MapOp map, Value value) {
  return map.getInputs()[map.getInputs()[0] == LastCopyOf(value) ? 1 : 0];
}

bool IsResult(Value value) {
  const Value last = LastCopyOf(value);
  return last.hasOneUse() && mlir::isa<ir::YieldOp>(*last.user_begin());
}

Place PlaceOfResult(VersionBuilder& version, Value value) {
  const int64_t workspace = version.BufferCount() - 1;
  if (!IsResult(value)) return {workspace, version.KeepInWorkspace(value)};
  const int64_t number = LastCopyOf(value).use_begin()->getOperandNumber();
  return {workspace - version.fusion().getNumResults() + number,
          version.facts().context().Constant(0)};
}

}  // namespace pliant::codegen
