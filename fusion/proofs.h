// What fusion proved about each kernel that it formed, kept for the schedules.
//
// A rule merges two fusions only if it can prove that the result has the structure that its kind
// promises. The same proof might fail later, since a version's further facts change the form of its
// indices. So nothing proves it again: the schedules get it from here.
#ifndef PLIANT_FUSION_PROOFS_H_
#define PLIANT_FUSION_PROOFS_H_

#include <utility>
#include <vector>

#include "fusion/row_tiling.h"

namespace pliant::fusion {

// It refers to the values inside one fusion.
struct Proof {
  std::vector<Section> sections;   // For a `matmul` fusion, which has at least one
  RowTiling tiling = RowTiling();  // For a `stitch` fusion. Otherwise it has no steps.
};

class Proofs {
 public:
  // Any op may be asked for. A fusion that was never merged needs no proof: if it is a matmul, that
  // is its one section.
  Proof Of(mlir::Operation* op) const {
    auto fusion = mlir::dyn_cast<ir::FusionOp>(op);
    if (!fusion || merged_.contains(op)) return merged_.lookup(op);
    const mlir::Value result = fusion.getBody()->getTerminator()->getOperand(0);
    auto matmul = result.getDefiningOp<ir::MatmulOp>();
    return matmul ? Proof{.sections = {{matmul, {result}}}} : Proof();
  }

  void Replace(llvm::ArrayRef<mlir::Operation*> parts, ir::FusionOp merged, Proof proof) {
    for (mlir::Operation* part : parts) merged_.erase(part);
    merged_[merged] = std::move(proof);
  }

 private:
  llvm::DenseMap<mlir::Operation*, Proof> merged_;
};

}  // namespace pliant::fusion

#endif  // PLIANT_FUSION_PROOFS_H_
