// The ops that can meet bad data, and so fail a call.
#ifndef PLIANT_IR_FAULTS_H_
#define PLIANT_IR_FAULTS_H_

#include "ir/ops.h"

namespace pliant::ir {

// Gathers, and integer divisions and remainders.
inline bool MayFault(mlir::Operation* op) {
  auto map = mlir::dyn_cast<MapOp>(op);
  if (!map) return mlir::isa<GatherOp>(op);
  return IsInteger(DTypeOf(map)) &&
         llvm::is_contained({MapKind::kDiv, MapKind::kRem, MapKind::kMod}, map.getKind());
}

}  // namespace pliant::ir

#endif  // PLIANT_IR_FAULTS_H_
