#include "compiler/codegen/kernel.h"

namespace pliant::codegen {

std::vector<mlir::Operation*> FaultSites(ir::FusionOp fusion) {
  std::vector<mlir::Operation*> sites;
  for (mlir::Operation& op : *fusion.getBody()) {
    if (ir::MayFault(&op)) sites.push_back(&op);
  }
  return sites;
}

}  // namespace pliant::codegen
