#include "compiler/codegen/kernel.h"

#include "compiler/codegen/arithmetic.h"

namespace pliant::codegen {

std::vector<mlir::Operation*> FaultSites(ir::FusionOp fusion) {
  std::vector<mlir::Operation*> sites;
  for (mlir::Operation& op : *fusion.getBody()) {
    auto map = mlir::dyn_cast<ir::MapOp>(op);
    if (mlir::isa<ir::GatherOp>(op) || (map && DividesIntegers(map))) sites.push_back(&op);
  }
  return sites;
}

}  // namespace pliant::codegen
