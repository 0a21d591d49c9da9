#include "compiler/codegen/kernel.h"

#include "absl/strings/str_cat.h"

namespace pliant::codegen {

std::vector<mlir::Operation*> FaultSites(ir::FusionOp fusion) {
  std::vector<mlir::Operation*> sites;
  for (mlir::Operation& op : *fusion.getBody()) {
    if (ir::MayFault(&op)) sites.push_back(&op);
  }
  return sites;
}

absl::Status CompilerBug(absl::string_view what) {
  return absl::InternalError(absl::StrCat("this is a bug in Pliant: ", what));
}

}  // namespace pliant::codegen
