// Each map is computed as the model wrote it, unless a rule here proves a cheaper form harmless.
#include "compiler/transforms/passes.h"
#include "ir/softmax.h"

namespace pliant::transforms {
namespace {

using ir::MapKind;
using mlir::Value;

// How far a value is followed. A limit keeps the pass linear.
constexpr int kMostSteps = 8;

// The terms of a sum have no rounding of their own to keep, because the sum is reordered.
bool FeedsOnlyASum(Value value) {
  for (int step = 0; step < kMostSteps && value.hasOneUse(); ++step) {
    mlir::Operation* user = *value.user_begin();
    if (auto reduce = mlir::dyn_cast<ir::ReduceOp>(user)) {
      return reduce.getKind() == ir::ReduceKind::kSum;
    }
    if (!ir::IsView(user)) break;
    value = user->getResult(0);
  }
  return false;
}

// On the way, elements may be moved, replaced, or asked whether they are NaN.
bool FeedsOnlyMatmuls(Value value, int steps = kMostSteps) {
  return steps > 0 && llvm::all_of(value.getUsers(), [&](mlir::Operation* user) {
           if (mlir::isa<ir::MatmulOp>(user)) return true;
           auto map = mlir::dyn_cast<ir::MapOp>(user);
           if (map && map.getKind() == MapKind::kEq) return llvm::all_equal(map.getInputs());
           const bool passes_on = ir::IsView(user) || (map && map.getKind() == MapKind::kSelect);
           return passes_on && FeedsOnlyMatmuls(user->getResult(0), steps - 1);
         });
}

// The sum that divides a softmax's weights is at least 1 and at most their count, so its reciprocal
// is a normal number. A matmul adds the weights up, which errs by as much as the ulp that the
// reciprocal adds to each.
void RelaxAttentionWeights(ir::MapOp division) {
  ir::ReduceOp sum = ir::AppliedReduction(division, MapKind::kDiv, ir::ReduceKind::kSum);
  ir::MapOp exp = sum ? ir::MapOfKind(sum.getInput(), MapKind::kExp) : nullptr;
  if (!exp || ir::DTypeOf(exp) != ir::DType::kF32) return;
  ir::ReduceOp maximum = ir::SubtractedMaximum(exp.getInputs()[0]);
  if (!maximum || maximum.getAxes() != sum.getAxes() || !FeedsOnlyMatmuls(division)) return;
  division.setRelaxed(true);
}

}  // namespace

void RelaxArithmetic(ir::ModelOp model) {
  model.walk([](ir::MapOp map) {
    if (!ir::IsFloat(ir::DTypeOf(map))) return;
    if (map.getKind() == MapKind::kMul && FeedsOnlyASum(map)) map.setRelaxed(true);
    if (map.getKind() == MapKind::kDiv) RelaxAttentionWeights(map);
  });
}

}  // namespace pliant::transforms
