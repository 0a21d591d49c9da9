#include "compiler/codegen/llvm_module.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/DialectConversion.h"
#include "shape_analysis/status.h"

namespace pliant::codegen {
namespace {

absl::Status LowerToLlvmDialect(mlir::ModuleOp module, TargetPatterns add_patterns) {
  if (mlir::failed(mlir::verify(module))) return CompilerBug("a generated kernel is malformed");
  mlir::MLIRContext* context = module.getContext();
  context->loadDialect<mlir::cf::ControlFlowDialect>();
  const mlir::LLVMTypeConverter converter(context);
  mlir::LLVMConversionTarget legal(*context);
  legal.addLegalOp<mlir::ModuleOp>();
  mlir::RewritePatternSet patterns(context);
  if (add_patterns) add_patterns(converter, patterns, legal);
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(converter, patterns);
  mlir::populateMathToLLVMConversionPatterns(converter, patterns);
  mlir::populateVectorToLLVMConversionPatterns(converter, patterns);

  if (mlir::failed(mlir::applyFullConversion(module, legal, std::move(patterns)))) {
    return CompilerBug("a generated kernel could not be lowered");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<const llvm::Target*> FindBackEnd(const llvm::Triple& triple,
                                                absl::string_view level) {
  std::string error;
  const llvm::Target* back_end = llvm::TargetRegistry::lookupTarget(triple, error);
  if (back_end != nullptr) return back_end;
  return absl::FailedPreconditionError(
      absl::StrCat("this LLVM cannot generate code for ", level, ": ", error));
}

absl::StatusOr<std::unique_ptr<llvm::Module>> TranslateToLlvm(mlir::ModuleOp module,
                                                              const std::string& name,
                                                              const llvm::TargetMachine& machine,
                                                              llvm::LLVMContext& context,
                                                              TargetPatterns add_patterns) {
  PLIANT_RETURN_IF_ERROR(LowerToLlvmDialect(module, add_patterns));
  mlir::registerBuiltinDialectTranslation(*module.getContext());
  mlir::registerLLVMDialectTranslation(*module.getContext());
  std::unique_ptr<llvm::Module> code = mlir::translateModuleToLLVMIR(module, context, name);
  if (code == nullptr) return CompilerBug("a generated kernel could not be translated");
  code->setTargetTriple(machine.getTargetTriple());
  code->setDataLayout(machine.createDataLayout());
  for (llvm::Function& function : *code) {
    function.setDoesNotThrow();
    // LLVM must not trade a call for one that the kernel ABI does not list.
    function.addFnAttr("no-builtins");
  }
  return code;
}

void RunLlvmPasses(llvm::Module& module, llvm::TargetMachine& machine, llvm::StringRef pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

}  // namespace pliant::codegen
