// A pointer to global memory is its address, as an i64. One to shared memory is its offset, as an
// i32, in the shader's one array of words.
#include <map>
#include <set>
#include <utility>

#include "compiler/codegen/gpu/device_code/control_structure.h"
#include "compiler/codegen/gpu/device_code/device_code.h"
#include "compiler/codegen/gpu/device_code/kernel_writer.h"
#include "compiler/codegen/gpu/device_code/spirv_writers.h"
#include "llvm/Analysis/ValueTracking.h"
#include "ral/gpu_kernel_abi.h"
#include "ral/vulkan/shader_abi.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::gpu {
namespace {

namespace shader = ral::vulkan;

constexpr std::pair<spv::Capability, const char*> kFeatures[] = {
    {spv::CapabilityFloat64, "shaderFloat64"},
    {spv::CapabilityFloat64, "shaderSignedZeroInfNanPreserveFloat64"},
    {spv::CapabilityInt8, "shaderInt8"},
    {spv::CapabilityInt16, "shaderInt16"},
    {spv::CapabilityStorageBuffer8BitAccess, "storageBuffer8BitAccess"},
    {spv::CapabilityStorageBuffer16BitAccess, "storageBuffer16BitAccess"},
};

class ShaderWriter final : public KernelWriter {
 public:
  ShaderWriter(SpirvModule& module, llvm::Function& kernel)
      : KernelWriter(module, kernel),
        structure_(Structure(kernel)),
        long_(llvm::Type::getInt64Ty(kernel.getContext())),
        has_barriers_(Calls(kBarrier)),
        has_shuffles_(Calls(kShuffle)) {}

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
    return At(IdOf(pointer), element, has_barriers_ && !is_read_only);
  }

  void DefinePosition(const llvm::CallInst& call, llvm::StringRef function) override {
    const Id word = module_.TypeOf(word_);
    if (function == kShuffledThreads) {
      if (shuffled_threads_ == 0)
        shuffled_threads_ = SpecConstant(shader::kShuffledThreads, shader::kLeastSubgroup);
      return Define(call, spv::OpCopyObject, {shuffled_threads_});
    }
    Id position = 0;
    if (function == kBlockNumber) {
      const Id all = LoadBuiltIn(spv::BuiltInWorkgroupId, llvm::FixedVectorType::get(word_, 3));
      position = Compute(word, spv::OpCompositeExtract, {all, 0});
    } else if (!has_shuffles_) {
      position = LoadBuiltIn(spv::BuiltInLocalInvocationIndex, word_);
    } else {
      // Vulkan does not say which invocations make up a subgroup, nor that SubgroupSize is their
      // number. Counting by subgroups puts consecutive threads in one.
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
        SpecConstant(shader::kScratchWords, PLIANT_GPU_SCRATCH_BYTES / sizeof(uint32_t));
    const Id array = module_.DeclareType(spv::OpTypeArray, {module_.TypeOf(word_), words});
    return scratch_ = Variable(spv::StorageClassWorkgroup, array);
  }

  Id SpecConstant(shader::SpecId number, uint32_t otherwise) {
    const Id type = module_.TypeOf(word_);
    const Id id = module_.NewId();
    module_.Add(SpirvModule::kGlobals, spv::OpSpecConstant, {type, id, otherwise});
    module_.Decorate(id, {spv::DecorationSpecId, number});
    return id;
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

  const Constructs structure_;
  llvm::IntegerType* long_;
  const bool has_barriers_;
  const bool has_shuffles_;
  std::map<std::pair<Id, bool>, Id> blocks_;
  Id scratch_ = 0;
  Id shuffled_threads_ = 0;
};

}  // namespace

absl::Status WriteVulkanSpirv(llvm::Module& kernels, proto::Code& code) {
  std::set<std::string> features;
  for (llvm::Function& kernel : kernels) {
    if (kernel.isDeclaration()) continue;
    SpirvModule module(SpirvModule::Client::kVulkan);
    ShaderWriter(module, kernel).Write();
    PLIANT_ASSIGN_OR_RETURN(const std::string words, module.Finish());
    code.mutable_object()->append(words);
    for (const auto& [capability, feature] : kFeatures) {
      if (module.Needs(capability)) features.insert(feature);
    }
  }
  for (const std::string& feature : features) code.add_features(feature);
  return absl::OkStatus();
}

}  // namespace pliant::codegen::gpu
