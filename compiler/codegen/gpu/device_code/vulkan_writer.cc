// A pointer to global memory is its address, as an i64. One to shared memory is its offset, as an
// i32, in the shader's one array of words.
#include <map>
#include <optional>
#include <utility>

#include "compiler/codegen/gpu/device_code/control_structure.h"
#include "compiler/codegen/gpu/device_code/device_code.h"
#include "compiler/codegen/gpu/device_code/kernel_writer.h"
#include "compiler/codegen/gpu/device_code/shader_ops.h"
#include "compiler/codegen/gpu/device_code/shader_rewrites.h"
#include "compiler/codegen/gpu/device_code/spirv_writers.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "ral/gpu_kernel_abi.h"
#include "ral/vulkan/shader_abi.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::gpu {
namespace {

namespace shader = ral::vulkan;

class ShaderWriter final : public KernelWriter {
 public:
  ShaderWriter(SpirvModule& module, llvm::Function& kernel, const Constructs& structure)
      : KernelWriter(module, kernel),
        structure_(structure),
        long_(llvm::Type::getInt64Ty(kernel.getContext())),
        has_matrices_(Calls(shader_op::kMultiplyAdd)),
        shares_buffers_(Calls(kBarrier) && !has_matrices_),
        has_subgroups_(Calls(kShuffle) || has_matrices_) {}

  void visitGetElementPtrInst(llvm::GetElementPtrInst& address) override {
    if (address.getNumIndices() != 1) return visitInstruction(address);
    llvm::Type* integer = address.getAddressSpace() == kSharedMemory ? word_ : long_;
    const Id type = module_.TypeOf(integer);
    const llvm::Value* index = address.getOperand(1);
    Id offset = IdOf(index);
    if (index->getType() != integer) offset = Compute(type, spv::OpSConvert, {offset});
    const uint64_t bytes = kernel_.getDataLayout().getTypeAllocSize(address.getSourceElementType());
    if (bytes != 1)
      offset = Compute(type, spv::OpIMul, {offset, IdOf(llvm::ConstantInt::get(integer, bytes))});
    Define(address, spv::OpIAdd, {IdOf(address.getPointerOperand()), offset});
  }

 protected:
  void Open() override {
    llvm::Type* nothing = kernel_.getReturnType();
    Emit(spv::OpFunction, {module_.TypeOf(nothing), IdOf(&kernel_), spv::FunctionControlMaskNone,
                           module_.TypeOf(llvm::FunctionType::get(nothing, false))});
    Emit(spv::OpLabel, {IdOf(&kernel_.getEntryBlock())});
    const uint32_t count = kernel_.arg_size() - 1;  // The last is the scratch.
    Define(*kernel_.getArg(count), spv::OpCopyObject, {Word(0)});
    ReadArguments(count);
  }

  void BeforeBranch(const llvm::BranchInst& branch) override {
    const auto found = structure_.find(branch.getParent());
    if (found == structure_.end()) return;
    const auto [merge, latch] = found->second;
    if (merge == nullptr) {
      module_.Refuse(branch);
    } else if (latch != nullptr) {
      Emit(spv::OpLoopMerge, {IdOf(merge), IdOf(latch), spv::LoopControlMaskNone});
    } else {
      Emit(spv::OpSelectionMerge, {IdOf(merge), spv::SelectionControlMaskNone});
    }
  }

  Id Typed(const llvm::Value* pointer, llvm::Type* element) override {
    if (pointer->getType()->getPointerAddressSpace() == kSharedMemory) {
      const Id word = module_.TypeOf(word_);
      const Id index = Compute(word, spv::OpShiftRightLogical, {IdOf(pointer), Word(2)});
      return Compute(PointerIn(spv::StorageClassWorkgroup, word), spv::OpAccessChain,
                     {Scratch(), index});
    }
    const unsigned bits = element->getScalarSizeInBits();
    if (bits == 8) module_.Need(spv::CapabilityStorageBuffer8BitAccess);
    if (bits == 16) module_.Need(spv::CapabilityStorageBuffer16BitAccess);
    // A barrier shows one thread's writes to another only in memory that is coherent.
    const auto* buffer = llvm::dyn_cast<llvm::Argument>(llvm::getUnderlyingObject(pointer, 0));
    const bool is_read_only = buffer != nullptr && buffer->onlyReadsMemory();
    return At(IdOf(pointer), element, shares_buffers_ && !is_read_only);
  }

  // Cooperative matrices need Vulkan's own memory model, in which each access says who must see it.
  Words MemoryOperands(const llvm::Value* pointer, llvm::Align alignment, bool stores) override {
    if (pointer->getType()->getPointerAddressSpace() != kSharedMemory)
      return KernelWriter::MemoryOperands(pointer, alignment, stores);
    if (!has_matrices_) return {};
    return {
        spv::MemoryAccessNonPrivatePointerMask | (stores ? spv::MemoryAccessMakePointerAvailableMask
                                                         : spv::MemoryAccessMakePointerVisibleMask),
        Word(spv::ScopeWorkgroup)};
  }

  void DefineOwnOp(llvm::CallInst& call, llvm::StringRef name) override {
    Words operands = IdsOf(call.args());
    if (name == shader_op::kSplat) return Define(call, spv::OpCompositeConstruct, operands);
    if (name == shader_op::kMultiplyAdd)
      return Define(call, spv::OpCooperativeMatrixMulAddKHR, operands);
    if (name == shader_op::kDot) {
      module_.Need(spv::CapabilityDotProduct, "SPV_KHR_integer_dot_product");
      module_.Need(spv::CapabilityDotProductInput4x8BitPacked);
      operands.push_back(spv::PackedVectorFormatPackedVectorFormat4x8Bit);
      return Define(call, spv::OpSUDot, operands);
    }
    if (const bool stores = name == shader_op::kStore; stores || name == shader_op::kLoad) {
      operands[0] = Typed(call.getArgOperand(0), word_);
      llvm::append_range(operands, MemoryOperands(call.getArgOperand(0), {}, stores));
      return stores ? Emit(spv::OpCooperativeMatrixStoreKHR, operands)
                    : Define(call, spv::OpCooperativeMatrixLoadKHR, operands);
    }
    for (const auto& [size, number] : {std::pair(shader_op::kMatrixRows, shader::kMatrixRows),
                                       std::pair(shader_op::kMatrixColumns, shader::kMatrixColumns),
                                       std::pair(shader_op::kMatrixDepth, shader::kMatrixDepth)}) {
      if (name == size)
        return Define(call, spv::OpCopyObject,
                      {module_.SpecConstant(number, shader::kUsualMatrixSize)});
    }
    module_.Refuse(call);
  }

  void DefinePosition(const llvm::CallInst& call, llvm::StringRef function) override {
    const Id word = module_.TypeOf(word_);
    Id position = 0;
    if (function == kBlockNumber) {
      const Id all = LoadBuiltIn(spv::BuiltInWorkgroupId, llvm::FixedVectorType::get(word_, 3));
      position = Compute(word, spv::OpCompositeExtract, {all, 0});
    } else if (!has_subgroups_) {
      position = LoadBuiltIn(spv::BuiltInLocalInvocationIndex, word_);
    } else {
      // Vulkan does not say which invocations make up a subgroup, nor that SubgroupSize is their
      // number. Counting by subgroups puts consecutive threads in one.
      module_.Need(spv::CapabilityGroupNonUniform);
      const Id groups = LoadBuiltIn(spv::BuiltInNumSubgroups, word_);
      const Id size = Compute(word, spv::OpUDiv, {Word(PLIANT_GPU_BLOCK_THREADS), groups});
      const Id first =
          Compute(word, spv::OpIMul, {LoadBuiltIn(spv::BuiltInSubgroupId, word_), size});
      position = Compute(word, spv::OpIAdd,
                         {first, LoadBuiltIn(spv::BuiltInSubgroupLocalInvocationId, word_)});
    }
    Define(call, spv::OpUConvert, {position});
  }

  void SetModes() override {
    module_.Need(spv::CapabilitySignedZeroInfNanPreserve);
    SetMode(spv::ExecutionModeSignedZeroInfNanPreserve, {32});
    if (module_.Needs(spv::CapabilityFloat64))
      SetMode(spv::ExecutionModeSignedZeroInfNanPreserve, {64});
    if (module_.Needs(spv::CapabilityFloat16))
      SetMode(spv::ExecutionModeSignedZeroInfNanPreserve, {16});
    if (!has_matrices_) return;
    module_.Need(spv::CapabilityVulkanMemoryModel);
    module_.Need(spv::CapabilityVulkanMemoryModelDeviceScope);
  }

 private:
  void ReadArguments(uint32_t count) {
    const Id type = module_.TypeOf(long_);
    const Id array = module_.DeclareType(spv::OpTypeArray, {type, Word(shader::kPushedArguments)});
    module_.Decorate(array, {spv::DecorationArrayStride, sizeof(int64_t)});
    const Id pushed = Variable(spv::StorageClassPushConstant, BlockOf(array, false));
    const auto pushed_word = [&](uint32_t number) {
      const Id place = Compute(PointerIn(spv::StorageClassPushConstant, type), spv::OpAccessChain,
                               {pushed, Word(0), Word(number)});
      return Compute(type, spv::OpLoad, {place});
    };
    const uint32_t direct = shader::DirectArguments(count);
    for (const llvm::Argument& argument : llvm::drop_end(kernel_.args())) {
      const uint32_t number = argument.getArgNo();
      if (argument.use_empty()) continue;
      if (number < direct) {
        Define(argument, spv::OpCopyObject, {pushed_word(number)});
        continue;
      }
      const Id offset = IdOf(llvm::ConstantInt::get(long_, (number - direct) * sizeof(int64_t)));
      const Id address = Compute(type, spv::OpIAdd, {pushed_word(direct), offset});
      Define(argument, spv::OpLoad,
             {At(address, long_, false), spv::MemoryAccessAlignedMask, sizeof(int64_t)});
    }
  }

  // A pointer to the `element` at an address in global memory.
  Id At(Id address, llvm::Type* element, bool is_coherent) {
    constexpr spv::StorageClass kStorage = spv::StorageClassPhysicalStorageBuffer;
    const Id type = module_.TypeOf(element);
    const Id block =
        Compute(PointerIn(kStorage, BlockOf(type, is_coherent)), spv::OpConvertUToPtr, {address});
    return Compute(PointerIn(kStorage, type), spv::OpAccessChain, {block, Word(0)});
  }

  Id BlockOf(Id member, bool is_coherent) {
    Id& block = blocks_[{member, is_coherent}];
    if (block != 0) return block;
    block = module_.NewId();
    module_.Add(SpirvModule::kGlobals, spv::OpTypeStruct, {block, member});
    module_.Decorate(block, {spv::DecorationBlock});
    module_.Add(SpirvModule::kDecorations, spv::OpMemberDecorate,
                {block, 0, spv::DecorationOffset, 0});
    if (is_coherent) {
      module_.Add(SpirvModule::kDecorations, spv::OpMemberDecorate,
                  {block, 0, spv::DecorationCoherent});
    }
    return block;
  }

  Id Scratch() {
    if (scratch_ != 0) return scratch_;
    const Id words =
        module_.SpecConstant(shader::kScratchWords, PLIANT_GPU_SCRATCH_BYTES / sizeof(uint32_t));
    const Id array = module_.DeclareType(spv::OpTypeArray, {module_.TypeOf(word_), words});
    return scratch_ = Variable(spv::StorageClassWorkgroup, array);
  }

  Id PointerIn(spv::StorageClass storage, Id type) {
    return module_.DeclareType(spv::OpTypePointer, {storage, type});
  }

  Id Variable(spv::StorageClass storage, Id type) {
    const Id pointer = PointerIn(storage, type);
    const Id id = module_.NewId();
    module_.Add(SpirvModule::kGlobals, spv::OpVariable, {pointer, id, storage});
    variables_.insert(id);
    return id;
  }

  const Constructs& structure_;
  llvm::IntegerType* long_;
  const bool has_matrices_;
  const bool shares_buffers_;  // The threads of a matmul share only the scratch.
  const bool has_subgroups_;
  std::map<std::pair<Id, bool>, Id> blocks_;
  Id scratch_ = 0;
};

bool UsesHalves(const llvm::Function& kernel) {
  return llvm::any_of(llvm::instructions(kernel), [](const llvm::Instruction& instruction) {
    return instruction.getType()->isHalfTy();
  });
}

// Each form is a rewrite of the one before, with the same blocks. Returns whether they use f64.
absl::StatusOr<bool> WriteForms(llvm::Function& kernel, std::string& object) {
  using enum SpirvModule::Client;
  const Constructs structure = Structure(kernel);
  std::optional<SpirvModule> module;
  const auto write = [&](SpirvModule::Client client) -> absl::Status {
    module.emplace(client);
    if (UsesHalves(kernel)) module->Need(spv::CapabilityRoundingModeRTE);
    ShaderWriter(*module, kernel, structure).Write();
    PLIANT_ASSIGN_OR_RETURN(const std::string words, module->Finish());
    object += words;
    return absl::OkStatus();
  };
  if (UsesHalves(kernel)) {
    PLIANT_RETURN_IF_ERROR(write(kVulkan));
    AvoidHalves(kernel);
  }
  PLIANT_RETURN_IF_ERROR(write(kVulkan));
  if (module->Needs(spv::CapabilityInt8) || module->Needs(spv::CapabilityInt16)) {
    WidenNarrowIntegers(kernel);
    PLIANT_RETURN_IF_ERROR(write(kVulkanInWords));
  }
  return module->Needs(spv::CapabilityFloat64);
}

}  // namespace

absl::Status WriteVulkanSpirv(llvm::Module& kernels, proto::Code& code) {
  bool has_doubles = false;
  for (llvm::Function& kernel : kernels) {
    if (kernel.isDeclaration()) continue;
    PLIANT_ASSIGN_OR_RETURN(const bool uses_doubles, WriteForms(kernel, *code.mutable_object()));
    has_doubles |= uses_doubles;
  }
  if (has_doubles) {
    code.add_features("shaderFloat64");
    code.add_features("shaderSignedZeroInfNanPreserveFloat64");
  }
  return absl::OkStatus();
}

}  // namespace pliant::codegen::gpu
