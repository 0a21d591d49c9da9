#include "compiler/kernels/front_end.h"

#include <string>

#include "compiler/reference/interpreter.h"
#include "ir/kernels/ops.h"
#include "mlir/Interfaces/FoldInterfaces.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

namespace pliant::kernels {
namespace {

// Folds the scalars of a kernel. A model's constants are left to `fold-constants`, which has a
// limit on its work.
class Folder : public mlir::DialectFoldInterface {
 public:
  using DialectFoldInterface::DialectFoldInterface;

  mlir::LogicalResult fold(mlir::Operation* op, llvm::ArrayRef<mlir::Attribute> operands,
                           llvm::SmallVectorImpl<mlir::OpFoldResult>& results) const override {
    if (!op->getParentOfType<ir::pk::KernelOp>() || !ir::pk::IsScalar(op->getResult(0)) ||
        llvm::is_contained(operands, mlir::Attribute())) {
      return mlir::failure();
    }
    std::vector<reference::Array> arrays;
    for (auto [data, operand] : llvm::zip_equal(operands, op->getOperands()))
      arrays.emplace_back(mlir::cast<ir::DataAttr>(data), *ir::TypeOf(operand).staticDims());
    const absl::StatusOr<reference::Array> result = reference::Evaluate(op, arrays);
    if (result.ok()) results.push_back(result->ToData(op->getContext()));
    return mlir::success(result.ok());
  }
};

// The canonicalizer folds, and both passes remove what is dead.
void AddSimplifyingPasses(mlir::OpPassManager& module) {
  mlir::OpPassManager& kernel = module.nest<ir::pk::KernelOp>();
  for (int round = 0; round < 2; ++round) {
    kernel.addPass(mlir::createCanonicalizerPass());
    kernel.addPass(mlir::createCSEPass());
  }
}

}  // namespace

void RegisterDialects(mlir::DialectRegistry& registry) {
  registry.insert<ir::PliantDialect, ir::pk::KernelDialect>();
  registry.addExtension(+[](mlir::MLIRContext* /*context*/, ir::PliantDialect* dialect) {
    dialect->addInterfaces<Folder>();
  });
}

void RegisterPasses() {
  mlir::PassPipelineRegistration<>("simplify-kernels", "Fold, merge and clean up in each pk.kernel",
                                   AddSimplifyingPasses);
}

absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> ReadIr(mlir::MLIRContext& context,
                                                         absl::string_view text) {
  mlir::DialectRegistry registry;
  RegisterDialects(registry);
  context.appendDialectRegistry(registry);
  std::string complaints;
  const mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic& note) {
    llvm::raw_string_ostream(complaints) << "\n  " << note.getLocation() << ": " << note.str();
  });
  // MLIR's lexer needs a NUL at the end.
  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::parseSourceString<mlir::ModuleOp>(std::string(text), &context);
  mlir::PassManager passes(&context);
  AddSimplifyingPasses(passes);
  if (module && llvm::hasSingleElement(module->getOps<ir::ModelOp>()) &&
      mlir::succeeded(passes.run(*module))) {
    return module;
  }
  return absl::InternalError("this is a bug in Pliant: the IR of a kernel is malformed" +
                             complaints);
}

}  // namespace pliant::kernels
