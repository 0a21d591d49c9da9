#include "compiler/codegen/cpu/object_code.h"

#include <memory>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/PassInfo.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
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

namespace pliant::codegen::cpu {
namespace {

// The schedules have already vectorised and unrolled, so what is left is to share, hoist and tidy.
constexpr const char* kLlvmPasses =
    "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,reassociate,"
    "loop-mssa(loop-rotate,licm),gvn,instcombine<no-verify-fixpoint>,"
    "simplifycfg,loop-mssa(licm),adce,"
    "instcombine<no-verify-fixpoint>,simplifycfg),globaldce";

absl::Status Bug(absl::string_view what) {
  return absl::InternalError(absl::StrCat("this is a bug in Pliant: ", what));
}

absl::Status LowerToLlvmDialect(mlir::ModuleOp module) {
  if (mlir::failed(mlir::verify(module))) return Bug("a generated kernel is malformed");
  mlir::MLIRContext* context = module.getContext();
  context->loadDialect<mlir::cf::ControlFlowDialect>();
  const mlir::LLVMTypeConverter converter(context);
  mlir::RewritePatternSet patterns(context);
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(converter, patterns);
  mlir::populateMathToLLVMConversionPatterns(converter, patterns);
  mlir::populateVectorToLLVMConversionPatterns(converter, patterns);
  mlir::LLVMConversionTarget legal(*context);
  legal.addLegalOp<mlir::ModuleOp>();

  if (mlir::failed(mlir::applyFullConversion(module, legal, std::move(patterns)))) {
    return Bug("a generated kernel could not be lowered");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> CreateMachine(const Target& target) {
  static std::once_flag once;
  std::call_once(once, [] {
    // By name, so that the library holds no other back end.
    for (const auto initialize :
         {LLVMInitializeX86TargetInfo, LLVMInitializeX86Target, LLVMInitializeX86TargetMC,
          LLVMInitializeX86AsmPrinter, LLVMInitializeAArch64TargetInfo, LLVMInitializeAArch64Target,
          LLVMInitializeAArch64TargetMC, LLVMInitializeAArch64AsmPrinter}) {
      initialize();
    }
  });
  const llvm::Triple triple(absl::StrCat(target.architecture, "-unknown-linux-gnu"));
  std::string error;
  const llvm::Target* back_end = llvm::TargetRegistry::lookupTarget(triple, error);
  if (back_end == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("this LLVM cannot generate code for ", target.level, ": ", error));
  }
  return std::unique_ptr<llvm::TargetMachine>(
      back_end->createTargetMachine(triple, target.llvm_cpu, "", {}, llvm::Reloc::PIC_));
}

void Optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  for (llvm::Function& function : module) {
    function.setDoesNotThrow();
    // LLVM must not trade a call for one that the kernel ABI does not list.
    function.addFnAttr("no-builtins");
  }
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
  llvm::cantFail(builder.parsePassPipeline(passes, kLlvmPasses));
  passes.run(module, modules);
}

// LLVM's back end, without two passes. The instruction scheduler would save registers by undoing
// the schedules' interleaving. Loop strength reduction takes half of the back end's time, and finds
// little in loops that step through whole vectors.
class BackEndPasses final : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    const llvm::StringRef name = info != nullptr ? info->getPassArgument() : "";
    if (name == "machine-scheduler" || name == "loop-reduce") {
      delete pass;
    } else {
      PassManager::add(pass);
    }
  }
};

template <typename Printable>
void Dump(const GeneratorOptions& options, const std::string& name, Printable& code) {
  if (!options.dump) return;
  std::string text;
  llvm::raw_string_ostream(text) << code;
  options.dump(name, text);
}

}  // namespace

absl::StatusOr<std::string> CompileToObject(mlir::ModuleOp module, const Target& target,
                                            const GeneratorOptions& options) {
  const std::string stem = absl::StrCat("kernels-", target.level);
  Dump(options, stem + ".mlir", module);
  PLIANT_RETURN_IF_ERROR(LowerToLlvmDialect(module));
  PLIANT_ASSIGN_OR_RETURN(const auto machine, CreateMachine(target));

  mlir::registerBuiltinDialectTranslation(*module.getContext());
  mlir::registerLLVMDialectTranslation(*module.getContext());
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> code = mlir::translateModuleToLLVMIR(module, context, stem);
  if (code == nullptr) return Bug("a generated kernel could not be translated");
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());
  Optimize(*code, *machine);
  Dump(options, stem + ".ll", *code);

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  BackEndPasses passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile)) {
    return Bug("LLVM cannot write an object file");
  }
  passes.run(*code);
  return std::string(object);
}

}  // namespace pliant::codegen::cpu
