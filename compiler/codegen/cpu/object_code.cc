#include "compiler/codegen/cpu/object_code.h"

#include <memory>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/codegen/llvm_module.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::cpu {
namespace {

// The schedules have already vectorised and unrolled, so what is left is to share, hoist and tidy.
constexpr const char* kLlvmPasses =
    "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,reassociate,"
    "loop-mssa(loop-rotate,licm),gvn,instcombine<no-verify-fixpoint>,"
    "simplifycfg,loop-mssa(licm),adce,"
    "instcombine<no-verify-fixpoint>,simplifycfg),globaldce";

absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> CreateMachine(const Level& level) {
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
  const llvm::Triple triple(absl::StrCat(level.architecture, "-unknown-linux-gnu"));
  PLIANT_ASSIGN_OR_RETURN(const llvm::Target* back_end, FindBackEnd(triple, level.level));
  const std::string features = "+" + absl::StrReplaceAll(level.features, {{",", ",+"}});
  return std::unique_ptr<llvm::TargetMachine>(
      back_end->createTargetMachine(triple, level.llvm_cpu, features, {}, llvm::Reloc::PIC_));
}

// LLVM's back end, without two passes. The instruction scheduler would save registers by undoing
// the schedules' interleaving. Loop strength reduction takes half of the back end's time, and finds
// little in loops that step through whole vectors.
class BackEndPasses final : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    if (pass->getPassID() == &llvm::MachineSchedulerID ||
        pass->getPassID() == strength_reduction_) {
      delete pass;
    } else {
      PassManager::add(pass);
    }
  }

 private:
  // LLVM gives this pass's identity no public name.
  const llvm::AnalysisID strength_reduction_ =
      std::unique_ptr<llvm::Pass>(llvm::createLoopStrengthReducePass())->getPassID();
};

}  // namespace

absl::StatusOr<std::string> CompileToObject(mlir::ModuleOp module, const Level& level,
                                            const Dump& dump) {
  const std::string stem = absl::StrCat("kernels-", level.level);
  Show(dump, stem + ".mlir", module);
  PLIANT_ASSIGN_OR_RETURN(const auto machine, CreateMachine(level));
  llvm::LLVMContext context;
  PLIANT_ASSIGN_OR_RETURN(const auto code, TranslateToLlvm(module, stem, *machine, context));
  RunLlvmPasses(*code, *machine, kLlvmPasses);
  Show(dump, stem + ".ll", *code);

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  BackEndPasses passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile)) {
    return CompilerBug("LLVM cannot write an object file");
  }
  passes.run(*code);
  return std::string(object);
}

}  // namespace pliant::codegen::cpu
