#include "compiler/codegen/gpu/device_code/ptx_writer.h"

#include <mutex>
#include <string>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/gpu/device_code/device_code.h"
#include "compiler/codegen/llvm_module.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "ral/gpu_kernel_abi.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::gpu {
namespace {

llvm::Constant* DynamicSharedMemory(llvm::Module& module) {
  constexpr const char* kName = "pliant_scratch";
  llvm::Type* bytes = llvm::ArrayType::get(llvm::Type::getInt8Ty(module.getContext()), 0);
  return module.getOrInsertGlobal(kName, bytes, [&] {
    auto* memory =
        new llvm::GlobalVariable(module, bytes, false, llvm::GlobalValue::ExternalLinkage, nullptr,
                                 kName, nullptr, llvm::GlobalValue::NotThreadLocal, kSharedMemory);
    memory->setAlignment(llvm::Align(PLIANT_GPU_BUFFER_ALIGNMENT));
    return memory;
  });
}

void RecordError(const llvm::DiagnosticInfo* diagnostic, void* errors) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream stream(*static_cast<std::string*>(errors));
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
}

}  // namespace

absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> CreatePtxMachine() {
  static std::once_flag once;
  std::call_once(once, [] {
    // By name, so that the library holds no other back end.
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  const llvm::Triple triple("nvptx64-nvidia-cuda");
  PLIANT_ASSIGN_OR_RETURN(const llvm::Target* found, FindBackEnd(triple, kPtxLevel));
  constexpr const char* kCuda11 = "+ptx70";
  return std::unique_ptr<llvm::TargetMachine>(
      found->createTargetMachine(triple, kPtxLevel, kCuda11, {}, std::nullopt));
}

void MakePtxEntry(llvm::Function& kernel) {
  llvm::Module& module = *kernel.getParent();
  auto* type = llvm::FunctionType::get(kernel.getReturnType(),
                                       kernel.getFunctionType()->params().drop_back(), false);
  llvm::Function* entry = llvm::Function::Create(type, kernel.getLinkage(), "", module);
  entry->takeName(&kernel);
  entry->setCallingConv(llvm::CallingConv::PTX_Kernel);
  entry->setDoesNotThrow();
  entry->setConvergent();
  entry->addFnAttr("no-builtins");
  entry->addFnAttr("nvvm.maxntid", absl::StrCat(PLIANT_GPU_BLOCK_THREADS));
  entry->addFnAttr("nvvm.minctasm", kernel.getFnAttribute(kResidentBlocks).getValueAsString());
  entry->splice(entry->begin(), &kernel);
  for (llvm::Argument& argument : entry->args()) {
    const unsigned number = argument.getArgNo();
    llvm::AttrBuilder attributes(module.getContext(), kernel.getAttributes().getParamAttrs(number));
    argument.addAttrs(attributes);
    kernel.getArg(number)->replaceAllUsesWith(&argument);
  }
  kernel.getArg(entry->arg_size())->replaceAllUsesWith(DynamicSharedMemory(module));
  kernel.eraseFromParent();
}

absl::Status WritePtx(llvm::Module& kernels, llvm::TargetMachine& machine, proto::Code& code) {
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile)) {
    return CompilerBug("LLVM cannot write PTX");
  }
  std::string errors;
  kernels.getContext().setDiagnosticHandlerCallBack(RecordError, &errors);
  passes.run(kernels);
  kernels.getContext().setDiagnosticHandlerCallBack(nullptr);
  if (!errors.empty()) return CompilerBug(absl::StrCat("LLVM refused a GPU kernel: ", errors));
  code.set_object(std::string(text));
  return absl::OkStatus();
}

}  // namespace pliant::codegen::gpu
