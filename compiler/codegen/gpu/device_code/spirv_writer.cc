#include "compiler/codegen/gpu/device_code/spirv_writer.h"

#include <optional>
#include <set>
#include <utility>

#include "compiler/codegen/gpu/device_code/spirv_module.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/InstVisitor.h"
#include "ral/gpu_kernel_abi.h"
#include "shape_analysis/status.h"
#include "spirv/unified1/OpenCL.std.h"

namespace pliant::codegen::gpu {
namespace {

namespace Intrinsic = llvm::Intrinsic;
using llvm::CmpInst;
using llvm::Instruction;
using Id = SpirvModule::Id;
using Words = SpirvModule::Words;
// From a number of LLVM's to one of SPIR-V's
using Pair = std::pair<unsigned, uint32_t>;

// These take the same operands in the same order.
constexpr Pair kPlainOps[] = {
    {Instruction::Add, spv::OpIAdd},
    {Instruction::Sub, spv::OpISub},
    {Instruction::Mul, spv::OpIMul},
    {Instruction::UDiv, spv::OpUDiv},
    {Instruction::SDiv, spv::OpSDiv},
    {Instruction::URem, spv::OpUMod},
    {Instruction::SRem, spv::OpSRem},
    {Instruction::Shl, spv::OpShiftLeftLogical},
    {Instruction::LShr, spv::OpShiftRightLogical},
    {Instruction::AShr, spv::OpShiftRightArithmetic},
    {Instruction::And, spv::OpBitwiseAnd},
    {Instruction::Or, spv::OpBitwiseOr},
    {Instruction::Xor, spv::OpBitwiseXor},
    {Instruction::FNeg, spv::OpFNegate},
    {Instruction::FAdd, spv::OpFAdd},
    {Instruction::FSub, spv::OpFSub},
    {Instruction::FMul, spv::OpFMul},
    {Instruction::FDiv, spv::OpFDiv},
    {Instruction::Trunc, spv::OpUConvert},
    {Instruction::ZExt, spv::OpUConvert},
    {Instruction::SExt, spv::OpSConvert},
    {Instruction::FPTrunc, spv::OpFConvert},
    {Instruction::FPExt, spv::OpFConvert},
    {Instruction::FPToUI, spv::OpConvertFToU},
    {Instruction::FPToSI, spv::OpConvertFToS},
    {Instruction::UIToFP, spv::OpConvertUToF},
    {Instruction::SIToFP, spv::OpConvertSToF},
    {Instruction::BitCast, spv::OpBitcast},
    {Instruction::Select, spv::OpSelect},
    {Instruction::ExtractElement, spv::OpVectorExtractDynamic},
    {Instruction::InsertElement, spv::OpVectorInsertDynamic},
};

constexpr Pair kBooleanOps[] = {
    {Instruction::And, spv::OpLogicalAnd},
    {Instruction::Or, spv::OpLogicalOr},
    {Instruction::Xor, spv::OpLogicalNotEqual},
    {Instruction::Select, spv::OpSelect},
};

constexpr Pair kComparisons[] = {
    {CmpInst::ICMP_EQ, spv::OpIEqual},           {CmpInst::ICMP_NE, spv::OpINotEqual},
    {CmpInst::ICMP_ULT, spv::OpULessThan},       {CmpInst::ICMP_ULE, spv::OpULessThanEqual},
    {CmpInst::ICMP_UGT, spv::OpUGreaterThan},    {CmpInst::ICMP_UGE, spv::OpUGreaterThanEqual},
    {CmpInst::ICMP_SLT, spv::OpSLessThan},       {CmpInst::ICMP_SLE, spv::OpSLessThanEqual},
    {CmpInst::ICMP_SGT, spv::OpSGreaterThan},    {CmpInst::ICMP_SGE, spv::OpSGreaterThanEqual},
    {CmpInst::FCMP_OEQ, spv::OpFOrdEqual},       {CmpInst::FCMP_UNE, spv::OpFUnordNotEqual},
    {CmpInst::FCMP_OLT, spv::OpFOrdLessThan},    {CmpInst::FCMP_OLE, spv::OpFOrdLessThanEqual},
    {CmpInst::FCMP_OGT, spv::OpFOrdGreaterThan}, {CmpInst::FCMP_OGE, spv::OpFOrdGreaterThanEqual},
};

constexpr Pair kAtomics[] = {
    {llvm::AtomicRMWInst::Xchg, spv::OpAtomicExchange},
    {llvm::AtomicRMWInst::UMax, spv::OpAtomicUMax},
};

constexpr Pair kLibraryFunctions[] = {
    {Intrinsic::fabs, OpenCLLIB::Fabs}, {Intrinsic::floor, OpenCLLIB::Floor},
    {Intrinsic::ceil, OpenCLLIB::Ceil}, {Intrinsic::roundeven, OpenCLLIB::Rint},
    {Intrinsic::sqrt, OpenCLLIB::Sqrt}, {Intrinsic::fma, OpenCLLIB::Fma},
    {Intrinsic::smin, OpenCLLIB::SMin}, {Intrinsic::smax, OpenCLLIB::SMax},
    {Intrinsic::umin, OpenCLLIB::UMin}, {Intrinsic::umax, OpenCLLIB::UMax},
};

// What MLIR lowers the ops of the `gpu` dialect to.
constexpr const char* kBlockNumber = "_Z12get_group_idj";
constexpr const char* kThreadNumber = "_Z12get_local_idj";
constexpr const char* kBarrier = "_Z7barrierj";
constexpr const char* kShuffle = "_Z21sub_group_shuffle_xorij";

std::optional<uint32_t> Find(llvm::ArrayRef<Pair> table, unsigned key) {
  const auto* found = llvm::find_if(table, [&](const Pair& pair) { return pair.first == key; });
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

class KernelWriter : public llvm::InstVisitor<KernelWriter> {
 public:
  KernelWriter(SpirvModule& module, llvm::Function& kernel)
      : module_(module),
        kernel_(kernel),
        word_(llvm::Type::getInt32Ty(kernel.getContext())),
        coordinates_(llvm::FixedVectorType::get(llvm::Type::getInt64Ty(kernel.getContext()), 3)) {}

  void Write() {
    Emit(spv::OpFunction,
         {module_.TypeOf(kernel_.getReturnType()), IdOf(&kernel_), spv::FunctionControlMaskNone,
          module_.TypeOf(kernel_.getFunctionType())});
    for (llvm::Argument& argument : kernel_.args()) {
      Define(argument, spv::OpFunctionParameter, {});
      if (!argument.hasNoAliasAttr()) continue;
      module_.Add(
          SpirvModule::kDecorations, spv::OpDecorate,
          {IdOf(&argument), spv::DecorationFuncParamAttr, spv::FunctionParameterAttributeNoAlias});
    }
    // A block must come after those that dominate it.
    for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal<llvm::Function*>(&kernel_)) {
      Emit(spv::OpLabel, {IdOf(block)});
      visit(*block);
    }
    Emit(spv::OpFunctionEnd, {});
    DeclareEntryPoint();
  }

  void visitInstruction(Instruction& instruction) {
    const bool is_boolean = instruction.getType()->isIntegerTy(1);
    DefineBy(is_boolean ? llvm::ArrayRef(kBooleanOps) : kPlainOps, instruction.getOpcode(),
             instruction);
  }

  void visitCmpInst(CmpInst& compare) { DefineBy(kComparisons, compare.getPredicate(), compare); }

  void visitPHINode(llvm::PHINode& phi) {
    Words sources;
    for (const llvm::BasicBlock* from :
         llvm::SetVector<llvm::BasicBlock*>(llvm::from_range, phi.blocks())) {
      sources.insert(sources.end(), {IdOf(phi.getIncomingValueForBlock(from)), IdOf(from)});
    }
    Define(phi, spv::OpPhi, sources);
  }

  void visitBranchInst(llvm::BranchInst& branch) {
    const Id first = IdOf(branch.getSuccessor(0));
    if (branch.isUnconditional()) return Emit(spv::OpBranch, {first});
    Emit(spv::OpBranchConditional,
         {IdOf(branch.getCondition()), first, IdOf(branch.getSuccessor(1))});
  }

  void visitReturnInst(llvm::ReturnInst& /*unused*/) { Emit(spv::OpReturn, {}); }

  void visitGetElementPtrInst(llvm::GetElementPtrInst& address) {
    llvm::Type* element = address.getSourceElementType();
    if (address.getNumIndices() != 1) return visitInstruction(address);
    const Id moved =
        Compute(module_.PointerTo(element, address.getAddressSpace()), spv::OpPtrAccessChain,
                {Typed(address.getPointerOperand(), element), IdOf(address.getOperand(1))});
    Define(address, element->isIntegerTy(8) ? spv::OpCopyObject : spv::OpBitcast, {moved});
  }

  void visitLoadInst(llvm::LoadInst& load) {
    Define(load, spv::OpLoad,
           {Typed(load.getPointerOperand(), load.getType()), spv::MemoryAccessAlignedMask,
            static_cast<uint32_t>(load.getAlign().value())});
  }

  void visitStoreInst(llvm::StoreInst& store) {
    const llvm::Value* value = store.getValueOperand();
    Emit(spv::OpStore,
         {Typed(store.getPointerOperand(), value->getType()), IdOf(value),
          spv::MemoryAccessAlignedMask, static_cast<uint32_t>(store.getAlign().value())});
  }

  void visitAtomicRMWInst(llvm::AtomicRMWInst& atomic) {
    const std::optional<uint32_t> op = Find(kAtomics, atomic.getOperation());
    if (!op) return visitInstruction(atomic);
    Define(atomic, static_cast<spv::Op>(*op),
           {Typed(atomic.getPointerOperand(), atomic.getType()), Word(spv::ScopeDevice),
            Word(spv::MemorySemanticsMaskNone), IdOf(atomic.getValOperand())});
  }

  void visitCallInst(llvm::CallInst& call) {
    const llvm::StringRef name = call.getCalledOperand()->getName();
    Words arguments = IdsOf(call.args());
    if (const std::optional<uint32_t> function = Find(kLibraryFunctions, call.getIntrinsicID())) {
      arguments.insert(arguments.begin(), {module_.library(), *function});
      Define(call, spv::OpExtInst, arguments);
    } else if (name == kBlockNumber || name == kThreadNumber) {
      const Id variable = module_.BuiltIn(
          name == kBlockNumber ? spv::BuiltInWorkgroupId : spv::BuiltInLocalInvocationId,
          coordinates_);
      built_ins_.insert(variable);
      const Id coordinates = Compute(module_.TypeOf(coordinates_), spv::OpLoad, {variable});
      Define(call, spv::OpVectorExtractDynamic, {coordinates, arguments[0]});
    } else if (name == kBarrier) {
      const uint32_t orders = spv::MemorySemanticsSequentiallyConsistentMask |
                              spv::MemorySemanticsWorkgroupMemoryMask |
                              spv::MemorySemanticsCrossWorkgroupMemoryMask;
      Emit(spv::OpControlBarrier,
           {Word(spv::ScopeWorkgroup), Word(spv::ScopeWorkgroup), Word(orders)});
    } else if (name == kShuffle) {
      shuffles_ = true;
      Define(call, spv::OpGroupNonUniformShuffleXor,
             {Word(spv::ScopeSubgroup), arguments[0], arguments[1]});
    } else {
      module_.Refuse(call);
    }
  }

 private:
  Id IdOf(const llvm::Value* value) {
    const auto* constant = llvm::dyn_cast<llvm::Constant>(value);
    if (constant != nullptr && value != &kernel_) return module_.ConstantOf(*constant);
    Id& id = ids_[value];
    if (id == 0) id = module_.NewId();
    return id;
  }

  Words IdsOf(llvm::User::op_range values) {
    Words ids;
    for (const llvm::Value* value : values) ids.push_back(IdOf(value));
    return ids;
  }

  Id Word(uint32_t number) { return IdOf(llvm::ConstantInt::get(word_, number)); }

  void Emit(spv::Op op, const Words& operands) { module_.Add(SpirvModule::kCode, op, operands); }

  Id Compute(Id type, spv::Op op, Words operands) {
    const Id result = module_.NewId();
    operands.insert(operands.begin(), {type, result});
    Emit(op, operands);
    return result;
  }

  void Define(const llvm::Value& value, spv::Op op, Words operands) {
    operands.insert(operands.begin(), {module_.TypeOf(value.getType()), IdOf(&value)});
    Emit(op, operands);
  }

  void DefineBy(llvm::ArrayRef<Pair> table, unsigned key, Instruction& instruction) {
    if (const std::optional<uint32_t> op = Find(table, key)) {
      return Define(instruction, static_cast<spv::Op>(*op), IdsOf(instruction.operands()));
    }
    module_.Refuse(instruction);
  }

  // `pointer`, as one to `element`.
  Id Typed(const llvm::Value* pointer, llvm::Type* element) {
    if (element->isIntegerTy(8)) return IdOf(pointer);
    return Compute(module_.PointerTo(element, pointer->getType()->getPointerAddressSpace()),
                   spv::OpBitcast, {IdOf(pointer)});
  }

  void DeclareEntryPoint() {
    const Id id = IdOf(&kernel_);
    Words entry = {spv::ExecutionModelKernel, id};
    llvm::append_range(entry, SpirvModule::Text(kernel_.getName()));
    llvm::append_range(entry, built_ins_);
    module_.Add(SpirvModule::kEntryPoints, spv::OpEntryPoint, entry);
    const auto set_mode = [&](const Words& mode) {
      module_.Add(SpirvModule::kModes, spv::OpExecutionMode, mode);
    };
    set_mode({id, spv::ExecutionModeLocalSize, PLIANT_GPU_BLOCK_THREADS, 1, 1});
    // Where a product may fuse with a sum is not for the driver to choose.
    set_mode({id, spv::ExecutionModeContractionOff});
    if (!shuffles_) return;
    module_.Need(spv::CapabilityGroupNonUniformShuffle);
    module_.Need(spv::CapabilitySubgroupDispatch);
    set_mode({id, spv::ExecutionModeSubgroupSize, PLIANT_GPU_WARP_THREADS});
  }

  SpirvModule& module_;
  llvm::Function& kernel_;
  llvm::IntegerType* word_;
  llvm::Type* coordinates_;
  llvm::DenseMap<const llvm::Value*, Id> ids_;
  std::set<Id> built_ins_;
  bool shuffles_ = false;
};

}  // namespace

absl::Status WriteSpirv(llvm::Module& kernels, proto::Code& code) {
  SpirvModule module;
  for (llvm::Function& kernel : kernels) {
    if (!kernel.isDeclaration()) KernelWriter(module, kernel).Write();
  }
  PLIANT_ASSIGN_OR_RETURN(*code.mutable_object(), module.Finish());
  if (module.Needs(spv::CapabilityFloat64)) code.add_features("cl_khr_fp64");
  if (module.Needs(spv::CapabilityGroupNonUniformShuffle)) {
    code.add_features("cl_intel_required_subgroup_size");
    code.add_features("cl_khr_subgroup_shuffle");
  }
  return absl::OkStatus();
}

}  // namespace pliant::codegen::gpu
