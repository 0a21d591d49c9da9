#include "compiler/codegen/gpu/device_code/kernel_writer.h"
#include "compiler/codegen/gpu/device_code/spirv_writers.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::gpu {
namespace {

class OpenClWriter final : public KernelWriter {
 public:
  using KernelWriter::KernelWriter;

  void visitGetElementPtrInst(llvm::GetElementPtrInst& address) override {
    llvm::Type* element = address.getSourceElementType();
    if (address.getNumIndices() != 1) return visitInstruction(address);
    const Id moved =
        Compute(module_.PointerTo(element, address.getAddressSpace()), spv::OpPtrAccessChain,
                {Typed(address.getPointerOperand(), element), IdOf(address.getOperand(1))});
    Define(address, element->isIntegerTy(8) ? spv::OpCopyObject : spv::OpBitcast, {moved});
  }

 protected:
  void Open() override {
    Emit(spv::OpFunction,
         {module_.TypeOf(kernel_.getReturnType()), IdOf(&kernel_), spv::FunctionControlMaskNone,
          module_.TypeOf(kernel_.getFunctionType())});
    for (llvm::Argument& argument : kernel_.args()) {
      Define(argument, spv::OpFunctionParameter, {});
      if (!argument.hasNoAliasAttr()) continue;
      module_.Decorate(IdOf(&argument),
                       {spv::DecorationFuncParamAttr, spv::FunctionParameterAttributeNoAlias});
    }
    Emit(spv::OpLabel, {IdOf(&kernel_.getEntryBlock())});
  }

  Id Typed(const llvm::Value* pointer, llvm::Type* element) override {
    if (element->isIntegerTy(8)) return IdOf(pointer);
    return Compute(module_.PointerTo(element, pointer->getType()->getPointerAddressSpace()),
                   spv::OpBitcast, {IdOf(pointer)});
  }

  void DefinePosition(const llvm::CallInst& call, llvm::StringRef function) override {
    const Id coordinates = LoadBuiltIn(
        function == kBlockNumber ? spv::BuiltInWorkgroupId : spv::BuiltInLocalInvocationId,
        llvm::FixedVectorType::get(call.getType(), 3));
    Define(call, spv::OpVectorExtractDynamic, {coordinates, IdOf(call.getArgOperand(0))});
  }

  void SetModes() override {
    // Where a product may fuse with a sum is not for the driver to choose.
    SetMode(spv::ExecutionModeContractionOff);
  }
};

}  // namespace

absl::Status WriteOpenClSpirv(llvm::Module& kernels, proto::Code& code) {
  SpirvModule module(SpirvModule::Client::kOpenCl);
  for (llvm::Function& kernel : kernels) {
    if (!kernel.isDeclaration()) OpenClWriter(module, kernel).Write();
  }
  PLIANT_ASSIGN_OR_RETURN(*code.mutable_object(), module.Finish());
  if (module.Needs(spv::CapabilityFloat64)) code.add_features("cl_khr_fp64");
  if (module.Needs(spv::CapabilityGroupNonUniformShuffle))
    code.add_features("cl_khr_subgroup_shuffle");
  return absl::OkStatus();
}

}  // namespace pliant::codegen::gpu
