// The importer sums the terms of a mean in f64. That is nearly free on a CPU, but many GPUs have
// one f64 unit for every 64 of f32. Their threads also share a sum, which keeps its error small.
#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"

namespace pliant::transforms {
namespace {

// The input of `value`, if that is a cast which `user`'s own operator made.
Value CastInput(Value value, Operation* user) {
  ir::MapOp cast = ir::MapOfKind(value, MapKind::kCast);
  return cast && cast.getLoc() == user->getLoc() ? cast.getInputs().front() : Value();
}

// A model that asks for f64 has its casts in operators of their own.
Value NarrowMean(Operation* op, mlir::PatternRewriter& rewriter) {
  const Value mean = op->getResult(0);
  const Value wide = ir::DTypeOf(mean) == DType::kF32 ? CastInput(mean, op) : Value();
  ir::MapOp quotient = wide ? ir::MapOfKind(wide, MapKind::kDiv) : ir::MapOp();
  if (!quotient || ir::DTypeOf(quotient) != DType::kF64) return {};
  auto sum = quotient.getInputs()[0].getDefiningOp<ir::ReduceOp>();
  if (!sum || sum.getKind() != ir::ReduceKind::kSum || sum.getLoc() != op->getLoc()) return {};
  const Value terms = CastInput(sum.getInput(), op);
  if (!terms || ir::DTypeOf(terms) != DType::kF32) return {};

  // The count is cast where it is one number, so that no kernel is left with an f64.
  const auto narrowed = [&](const auto& again, Value count) -> Value {
    Operation* source = count.getDefiningOp();
    if (ir::IsView(source)) return CloneOn(rewriter, source, again(again, source->getOperand(0)));
    const Value integer = CastInput(count, op);
    return ir::MapOp::create(rewriter, op->getLoc(), ir::TypeOf(count).withDtype(DType::kF32),
                             MapKind::kCast, integer ? integer : count);
  };
  return ir::MapOp::create(
      rewriter, op->getLoc(), MapKind::kDiv,
      mlir::ValueRange{CloneOn(rewriter, sum, terms), narrowed(narrowed, quotient.getInputs()[1])});
}

}  // namespace

void NarrowMeans(ir::ModelOp model) { ApplyRule(model, NarrowMean); }

}  // namespace pliant::transforms
