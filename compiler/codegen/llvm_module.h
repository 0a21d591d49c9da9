// From the kernels' MLIR to LLVM IR, and LLVM's optimiser, for every target.
#ifndef PLIANT_COMPILER_CODEGEN_LLVM_MODULE_H_
#define PLIANT_COMPILER_CODEGEN_LLVM_MODULE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/codegen/kernel.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir {
class ConversionTarget;
class LLVMTypeConverter;
class RewritePatternSet;
}  // namespace mlir

namespace pliant::codegen {

// The back end must have been initialised. `level` names it in the error.
absl::StatusOr<const llvm::Target*> FindBackEnd(const llvm::Triple& triple,
                                                absl::string_view level);

// Adds the patterns for ops that only one target has, to a set that is still empty.
using TargetPatterns = llvm::function_ref<void(const mlir::LLVMTypeConverter&,
                                               mlir::RewritePatternSet&, mlir::ConversionTarget&)>;

// Lowers `module` in place on the way.
absl::StatusOr<std::unique_ptr<llvm::Module>> TranslateToLlvm(mlir::ModuleOp module,
                                                              const std::string& name,
                                                              const llvm::TargetMachine& machine,
                                                              llvm::LLVMContext& context,
                                                              TargetPatterns add_patterns = {});

// `pipeline` is spelled as for `opt -passes`.
void RunLlvmPasses(llvm::Module& module, llvm::TargetMachine& machine, llvm::StringRef pipeline);

template <typename Printable>
void Show(const Dump& dump, const std::string& name, Printable& code) {
  if (!dump) return;
  std::string text;
  llvm::raw_string_ostream(text) << code;
  dump(name, text);
}

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_LLVM_MODULE_H_
