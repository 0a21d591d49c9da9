// A pass plugin for pliant-opt. docs/internals/adding-a-pass.md shows how to build and run it.

#include "ir/ops.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "shape_analysis/expr.h"

namespace pliant {
namespace {

// Reports the arithmetic in a model's matmuls, as a formula over its dims.
class CountFlopsPass : public mlir::PassWrapper<CountFlopsPass, mlir::OperationPass<ir::ModelOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CountFlopsPass)

  llvm::StringRef getArgument() const override { return "count-flops"; }
  llvm::StringRef getDescription() const override {
    return "Report the flops of each matmul, and their sum, as remarks";
  }

  void runOnOperation() override {
    shape::Expr total = ir::ExprsOf(&getContext()).Constant(0);
    getOperation().walk([&](ir::MatmulOp matmul) {
      const shape::Expr depth = ir::DimsOf(matmul.getLhs()).back();
      const shape::Expr flops = 2 * depth * ir::TypeOf(matmul).elementCount();
      mlir::emitRemark(matmul.getLoc()) << "flops: " << flops.ToString();
      total = total + flops;
    });
    mlir::emitRemark(getOperation().getLoc()) << "flops of all matmuls: " << total.ToString();
    markAllAnalysesPreserved();
  }
};

}  // namespace
}  // namespace pliant

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "count-flops", "1",
          [] { mlir::PassRegistration<pliant::CountFlopsPass>(); }};
}
