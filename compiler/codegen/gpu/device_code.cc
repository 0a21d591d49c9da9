#include "compiler/codegen/gpu/device_code.h"

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/gpu/llvm_rewrites.h"
#include "compiler/codegen/llvm_module.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "mlir/Conversion/GPUToLLVMSPV/GPUToLLVMSPVPass.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Transforms/DialectConversion.h"
#include "ral/gpu_kernel_abi.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::gpu {
namespace {

namespace LLVM = mlir::LLVM;

struct BackEnd {
  const char* target;
  const char* level;
  const char* architecture;
  const char* triple;
  const char* llvm_cpu;
  const char* llvm_features;
  llvm::CodeGenOptLevel effort;
  llvm::CodeGenFileType file_type;
  const char* passes;
};

// Both drivers optimise again. Neither list has instcombine, which would widen the 32-bit index
// arithmetic, and makes types and intrinsics that SPIR-V lacks.
constexpr BackEnd kPtx = {
    .target = "cuda",
    .level = "sm_80",
    .architecture = "nvptx64",
    .triple = "nvptx64-nvidia-cuda",
    .llvm_cpu = "sm_80",
    .llvm_features = "+ptx70",  // CUDA 11.0
    .effort = llvm::CodeGenOptLevel::Default,
    .file_type = llvm::CodeGenFileType::AssemblyFile,
    .passes =
        "function(nvvm-intr-range,early-cse,simplifycfg,separate-const-offset-from-gep,"
        "early-cse,loop-mssa(loop-rotate,licm),early-cse<memssa>,infer-alignment,adce,"
        "simplifycfg)"};
constexpr BackEnd kSpirv = {.target = "opencl",
                            .level = "spirv",
                            .architecture = "spirv64",
                            .triple = "spirv64v1.3-unknown-unknown",  // The first with shuffles
                            .llvm_cpu = "",
                            .llvm_features = "",
                            .effort = llvm::CodeGenOptLevel::None,
                            .file_type = llvm::CodeGenFileType::ObjectFile,
                            .passes = "function(early-cse,adce)"};

// Only loads and stores keep their vectors.
constexpr const char* kFlatten =
    "always-inline,globaldce,function(sroa,early-cse,scalarizer,instsimplify,adce),"
    "cgscc(function-attrs)";

absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> CreateMachine(const BackEnd& back_end) {
  static std::once_flag once;
  std::call_once(once, [] {
    // By name, so that the library holds no other back end.
    for (const auto initialize :
         {LLVMInitializeNVPTXTargetInfo, LLVMInitializeNVPTXTarget, LLVMInitializeNVPTXTargetMC,
          LLVMInitializeNVPTXAsmPrinter, LLVMInitializeSPIRVTargetInfo, LLVMInitializeSPIRVTarget,
          LLVMInitializeSPIRVTargetMC, LLVMInitializeSPIRVAsmPrinter}) {
      initialize();
    }
  });
  const llvm::Triple triple(back_end.triple);
  PLIANT_ASSIGN_OR_RETURN(const llvm::Target* found, FindBackEnd(triple, back_end.level));
  return std::unique_ptr<llvm::TargetMachine>(
      found->createTargetMachine(triple, back_end.llvm_cpu, back_end.llvm_features, {},
                                 std::nullopt, std::nullopt, back_end.effort));
}

// ---- In MLIR

bool IsKernel(LLVM::LLVMFuncOp function) {
  return !function.isExternal() && function.getLinkage() == LLVM::Linkage::External;
}

void EraseUncalledFunctions(mlir::ModuleOp module) {
  llvm::DenseSet<llvm::StringRef> called;
  module.walk([&](LLVM::CallOp call) { called.insert(*call.getCallee()); });
  for (auto function : llvm::make_early_inc_range(module.getOps<LLVM::LLVMFuncOp>())) {
    if (!IsKernel(function) && !called.contains(function.getName())) function.erase();
  }
}

// A tile's loops have a few steps, and unrolling them makes their addresses constant offsets.
void UnrollShortLoops(mlir::ModuleOp module) {
  constexpr uint64_t kMostSteps = 16;
  constexpr uint64_t kMostOps = 768;
  std::vector<mlir::scf::ForOp> inner_first;
  module.walk([&](mlir::scf::ForOp loop) { inner_first.push_back(loop); });
  for (mlir::scf::ForOp loop : inner_first) {
    const std::optional<llvm::APInt> steps = loop.getStaticTripCount();
    if (!steps || steps->ugt(kMostSteps)) continue;
    uint64_t ops = 0;
    loop.getBody()->walk([&](mlir::Operation* op) {
      // A call stands for a whole function of the C library.
      ops += mlir::isa<LLVM::CallOp>(op) ? kMostOps / 4 : op->getNumOperands() > 0 ? 1 : 0;
    });
    // A loop that this fails on is left as it was.
    if (ops * steps->getZExtValue() <= kMostOps) (void)mlir::loopUnrollFull(loop);
  }
}

void AddNvvmPatterns(const mlir::LLVMTypeConverter& converter, mlir::RewritePatternSet& patterns,
                     mlir::ConversionTarget& legal) {
  mlir::registerNVVMDialectTranslation(*patterns.getContext());
  legal.addLegalDialect(patterns.getContext()->getOrLoadDialect("nvvm")->getNamespace());
  mlir::populateGpuToNVVMConversionPatterns(converter, patterns);
  // The others turn arithmetic into calls of libdevice, which comes with the CUDA toolkit.
  std::erase_if(patterns.getNativePatterns(), [](const auto& pattern) {
    const std::optional<mlir::OperationName> root = pattern->getRootKind();
    return !root || root->getDialectNamespace() != "gpu";
  });
}

void AddSpirvPatterns(const mlir::LLVMTypeConverter& converter, mlir::RewritePatternSet& patterns,
                      mlir::ConversionTarget& /*legal*/) {
  mlir::populateGpuToLLVMSPVConversionPatterns(converter, patterns);
}

void PrepareForLowering(mlir::ModuleOp module, Target target) {
  if (target == Target::kCuda) return UnrollShortLoops(module);
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    function.setIntelReqdSubGroupSize(PLIANT_GPU_WARP_THREADS);
    if (!IsKernel(function)) continue;
    function.setCConv(LLVM::CConv::SPIR_KERNEL);
    function.setReqdWorkGroupSize(llvm::ArrayRef<int32_t>{PLIANT_GPU_BLOCK_THREADS, 1, 1});
  }
}

// ---- In LLVM IR

// Leaves only kernels, with scalar arithmetic and nothing on the stack.
void Flatten(llvm::Module& module, llvm::TargetMachine& machine) {
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    ExpandLaneIntrinsics(function);
    if (!function.hasLocalLinkage()) continue;
    function.removeFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
    for (llvm::Argument& argument : function.args()) argument.removeAttr(llvm::Attribute::NoAlias);
  }
  RunLlvmPasses(module, machine, kFlatten);
}

std::vector<llvm::Function*> KernelsOf(llvm::Module& module) {
  std::vector<llvm::Function*> kernels;
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) kernels.push_back(&function);
  }
  return kernels;
}

// A buffer that is written is not marked `noalias`, which would let its accesses cross a barrier.
void DescribeMemory(llvm::Function& kernel) {
  llvm::LLVMContext& context = kernel.getContext();
  for (llvm::Argument& argument : kernel.args()) {
    const llvm::Type* type = argument.getType();
    if (!type->isPointerTy() || type->getPointerAddressSpace() != kGlobalMemory) continue;
    if (argument.hasAttribute(llvm::Attribute::ReadOnly))
      argument.addAttr(llvm::Attribute::NoAlias);
  }
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    auto* atomic = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction);
    if (atomic != nullptr) atomic->setSyncScopeID(context.getOrInsertSyncScopeID("device"));
  }
}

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

// Replaces `kernel` with one that lacks the scratch parameter.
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
  // Left to itself, the assembler spills registers to fit one more block on a multiprocessor.
  entry->addFnAttr("nvvm.minctasm", "1");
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

// Adds the OpenCL extensions that `kernel` needs.
void MakeSpirvEntry(llvm::Function& kernel, std::set<std::string>& extensions) {
  WidenBooleans(kernel);
  ExpandHalfConversions(kernel);
  bool shuffles = false;
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    for (const llvm::Value* operand : instruction.operands()) {
      if (operand->getType()->getScalarType()->isDoubleTy()) extensions.insert("cl_khr_fp64");
      shuffles |= llvm::isa<llvm::Function>(operand) && operand->getName().contains("sub_group_");
    }
  }
  if (shuffles) {
    extensions.insert({"cl_intel_required_subgroup_size", "cl_khr_subgroup_shuffle"});
  } else {
    kernel.setMetadata("intel_reqd_sub_group_size", nullptr);
  }
}

void RecordError(const llvm::DiagnosticInfo* diagnostic, void* errors) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream stream(*static_cast<std::string*>(errors));
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
}

absl::StatusOr<std::string> Emit(llvm::Module& module, llvm::TargetMachine& machine,
                                 llvm::CodeGenFileType file_type) {
  std::string errors;
  if (llvm::raw_string_ostream stream(errors); llvm::verifyModule(module, &stream)) {
    return CompilerBug(absl::StrCat("a GPU kernel is malformed: ", errors));
  }
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, file_type)) {
    return CompilerBug("LLVM cannot write GPU code");
  }
  module.getContext().setDiagnosticHandlerCallBack(RecordError, &errors);
  passes.run(module);
  module.getContext().setDiagnosticHandlerCallBack(nullptr);
  if (!errors.empty()) return CompilerBug(absl::StrCat("LLVM refused a GPU kernel: ", errors));
  return std::string(object);
}

}  // namespace

absl::StatusOr<proto::Code> CompileToDeviceCode(mlir::ModuleOp module, Target target,
                                                const GeneratorOptions& options) {
  const bool is_cuda = target == Target::kCuda;
  const BackEnd& back_end = is_cuda ? kPtx : kSpirv;
  proto::Code code;
  code.set_target(back_end.target);
  code.set_level(back_end.level);
  code.set_architecture(back_end.architecture);
  code.set_abi_version(PLIANT_GPU_KERNEL_ABI_VERSION);
  if (is_cuda) code.add_features(back_end.level);
  if (llvm::none_of(module.getOps<LLVM::LLVMFuncOp>(), IsKernel)) return code;

  const std::string stem = absl::StrCat("kernels-", back_end.level);
  EraseUncalledFunctions(module);
  Dump(options, stem + ".mlir", module);
  PrepareForLowering(module, target);
  PLIANT_ASSIGN_OR_RETURN(const auto machine, CreateMachine(back_end));
  llvm::LLVMContext context;
  PLIANT_ASSIGN_OR_RETURN(const auto kernels,
                          TranslateToLlvm(module, stem, *machine, context,
                                          is_cuda ? *AddNvvmPatterns : *AddSpirvPatterns));
  Flatten(*kernels, *machine);
  std::set<std::string> extensions;
  for (llvm::Function* kernel : KernelsOf(*kernels)) {
    NarrowTruncatedArithmetic(*kernel);
    DescribeMemory(*kernel);
    is_cuda ? MakePtxEntry(*kernel) : MakeSpirvEntry(*kernel, extensions);
  }
  for (const std::string& extension : extensions) code.add_features(extension);
  RunLlvmPasses(*kernels, *machine, back_end.passes);
  Dump(options, stem + ".ll", *kernels);

  PLIANT_ASSIGN_OR_RETURN(*code.mutable_object(), Emit(*kernels, *machine, back_end.file_type));
  if (is_cuda) Dump(options, stem + ".ptx", code.object());
  return code;
}

}  // namespace pliant::codegen::gpu
