#include "compiler/codegen/gpu/device_code/device_code.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/gpu/device_code/llvm_rewrites.h"
#include "compiler/codegen/gpu/device_code/ptx_writer.h"
#include "compiler/codegen/gpu/device_code/shader_rewrites.h"
#include "compiler/codegen/gpu/device_code/spirv_writers.h"
#include "compiler/codegen/llvm_module.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Verifier.h"
#include "mlir/Conversion/GPUToLLVMSPV/GPUToLLVMSPVPass.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Transforms/DialectConversion.h"
#include "ral/gpu_kernel_abi.h"
#include "ral/vulkan/shader_abi.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::gpu {
namespace {

namespace LLVM = mlir::LLVM;

// Every driver optimises again. No list has instcombine, which would widen the 32-bit index
// arithmetic, and makes types and intrinsics that SPIR-V lacks.
constexpr const char* kForPtx =
    "function(nvvm-intr-range,early-cse,simplifycfg,separate-const-offset-from-gep,early-cse,"
    "loop-mssa(loop-rotate,licm),early-cse<memssa>,infer-alignment,adce,simplifycfg)";
constexpr const char* kForOpenCl = "function(unreachableblockelim,early-cse,adce)";
constexpr const char* kForVulkan = "function(unreachableblockelim,early-cse,adce,loop-simplify)";

// Only loads and stores keep their vectors.
constexpr const char* kFlatten =
    "always-inline,globaldce,function(sroa,early-cse,scalarizer,instsimplify,adce),"
    "cgscc(function-attrs)";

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

// MLIR lowers a shuffle only in a function that says this.
void RequireSubGroupSize(mlir::ModuleOp module) {
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    function.setIntelReqdSubGroupSize(PLIANT_GPU_WARP_THREADS);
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

void ExpandWhatOpenClLacks(llvm::Function& kernel) {
  WidenBooleans(kernel);
  ExpandHalfConversions(kernel);
}

void ExpandWhatShadersLack(llvm::Function& kernel) {
  WidenBooleans(kernel);
  AdaptToShader(kernel);
}

template <auto kWrite>
absl::Status WithoutMachine(llvm::Module& kernels, llvm::TargetMachine& /*machine*/,
                            proto::Code& code) {
  return kWrite(kernels, code);
}

void ShowPtx(const Dump& dump, const std::string& stem, const std::string& object) {
  dump(stem + ".ptx", object);
}

void ShowSpirv(const Dump& dump, const std::string& stem, const std::string& object) {
  dump(stem + ".spv", object);
}

void ShowShaders(const Dump& dump, const std::string& stem, const std::string& object) {
  for (const auto& [name, forms] : ral::vulkan::SplitShaders(object)) {
    for (const auto& [words, options, has_subgroups] : forms) {
      dump(
          absl::StrCat(stem, "-", name, "-", options, ".spv"),
          std::string(reinterpret_cast<const char*>(words.data()), words.size() * sizeof words[0]));
    }
  }
}

}  // namespace

struct Flavour {
  void (*prepare)(mlir::ModuleOp);
  decltype(&AddNvvmPatterns) add_patterns;
  void (*rewrite_kernel)(llvm::Function&);
  const char* llvm_passes;
  decltype(&WritePtx) write;
  decltype(&ShowPtx) show;
};

const Flavour kPtx = {UnrollShortLoops, AddNvvmPatterns, MakePtxEntry, kForPtx, WritePtx, ShowPtx};
const Flavour kOpenClSpirv = {RequireSubGroupSize,
                              AddSpirvPatterns,
                              ExpandWhatOpenClLacks,
                              kForOpenCl,
                              WithoutMachine<WriteOpenClSpirv>,
                              ShowSpirv};
const Flavour kVulkanSpirv = {RequireSubGroupSize,
                              AddSpirvPatterns,
                              ExpandWhatShadersLack,
                              kForVulkan,
                              WithoutMachine<WriteVulkanSpirv>,
                              ShowShaders};

absl::Status CompileToDeviceCode(mlir::ModuleOp module, const Flavour& flavour, const Dump& dump,
                                 proto::Code& code) {
  if (llvm::none_of(module.getOps<LLVM::LLVMFuncOp>(), IsKernel)) return absl::OkStatus();

  const std::string stem = absl::StrCat("kernels-", code.level());
  EraseUncalledFunctions(module);
  Show(dump, stem + ".mlir", module);
  flavour.prepare(module);
  // It gives the passes the sizes of types, which are the same in SPIR-V.
  PLIANT_ASSIGN_OR_RETURN(const auto machine, CreatePtxMachine());
  llvm::LLVMContext context;
  PLIANT_ASSIGN_OR_RETURN(const auto kernels,
                          TranslateToLlvm(module, stem, *machine, context, *flavour.add_patterns));
  Flatten(*kernels, *machine);
  for (llvm::Function* kernel : KernelsOf(*kernels)) {
    NarrowTruncatedArithmetic(*kernel);
    DescribeMemory(*kernel);
    flavour.rewrite_kernel(*kernel);
  }
  RunLlvmPasses(*kernels, *machine, flavour.llvm_passes);
  Show(dump, stem + ".ll", *kernels);

  std::string errors;
  if (llvm::raw_string_ostream stream(errors); llvm::verifyModule(*kernels, &stream)) {
    return CompilerBug(absl::StrCat("a GPU kernel is malformed: ", errors));
  }
  PLIANT_RETURN_IF_ERROR(flavour.write(*kernels, *machine, code));
  if (dump) flavour.show(dump, stem, code.object());
  return absl::OkStatus();
}

}  // namespace pliant::codegen::gpu
