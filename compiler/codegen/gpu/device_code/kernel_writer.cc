#include "compiler/codegen/gpu/device_code/kernel_writer.h"

#include <optional>
#include <utility>

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "ral/gpu_kernel_abi.h"
#include "spirv/unified1/GLSL.std.450.h"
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
    {Instruction::PtrToInt, spv::OpCopyObject},  // Only shaders have it.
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
    {llvm::AtomicRMWInst::And, spv::OpAtomicAnd},
    {llvm::AtomicRMWInst::Or, spv::OpAtomicOr},
};

constexpr Pair kOpenClFunctions[] = {
    {Intrinsic::fabs, OpenCLLIB::Fabs}, {Intrinsic::floor, OpenCLLIB::Floor},
    {Intrinsic::ceil, OpenCLLIB::Ceil}, {Intrinsic::roundeven, OpenCLLIB::Rint},
    {Intrinsic::sqrt, OpenCLLIB::Sqrt}, {Intrinsic::fma, OpenCLLIB::Fma},
    {Intrinsic::smin, OpenCLLIB::SMin}, {Intrinsic::smax, OpenCLLIB::SMax},
    {Intrinsic::umin, OpenCLLIB::UMin}, {Intrinsic::umax, OpenCLLIB::UMax},
};

constexpr Pair kShaderFunctions[] = {
    {Intrinsic::fabs, GLSLstd450FAbs}, {Intrinsic::floor, GLSLstd450Floor},
    {Intrinsic::ceil, GLSLstd450Ceil}, {Intrinsic::roundeven, GLSLstd450RoundEven},
    {Intrinsic::sqrt, GLSLstd450Sqrt}, {Intrinsic::fma, GLSLstd450Fma},
    {Intrinsic::smin, GLSLstd450SMin}, {Intrinsic::smax, GLSLstd450SMax},
    {Intrinsic::umin, GLSLstd450UMin}, {Intrinsic::umax, GLSLstd450UMax},
};

std::optional<uint32_t> Find(llvm::ArrayRef<Pair> table, unsigned key) {
  const auto* found = llvm::find_if(table, [&](const Pair& pair) { return pair.first == key; });
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

llvm::StringRef CalleeOf(const llvm::CallInst& call) {
  const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand());
  return assembly != nullptr ? assembly->getAsmString() : call.getCalledOperand()->getName();
}

}  // namespace

void KernelWriter::Write() {
  Open();
  // A block must come after those that dominate it.
  for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal<llvm::Function*>(&kernel_)) {
    if (!block->isEntryBlock()) Emit(spv::OpLabel, {IdOf(block)});
    visit(*block);
  }
  Emit(spv::OpFunctionEnd, {});
  Words entry = {module_.is_shader() ? spv::ExecutionModelGLCompute : spv::ExecutionModelKernel,
                 IdOf(&kernel_)};
  llvm::append_range(entry, SpirvModule::Text(kernel_.getName()));
  llvm::append_range(entry, variables_);
  module_.Add(SpirvModule::kEntryPoints, spv::OpEntryPoint, entry);
  SetMode(spv::ExecutionModeLocalSize, {PLIANT_GPU_BLOCK_THREADS, 1, 1});
  SetModes();
}

void KernelWriter::visitInstruction(Instruction& instruction) {
  // In words, a narrow integer has the type of an i32.
  if (llvm::isa<llvm::TruncInst, llvm::ZExtInst>(instruction) &&
      module_.TypeOf(instruction.getType()) ==
          module_.TypeOf(instruction.getOperand(0)->getType())) {
    return DefineBy(spv::OpCopyObject, instruction);
  }
  const bool is_boolean = instruction.getType()->isIntegerTy(1);
  DefineBy(Find(is_boolean ? llvm::ArrayRef(kBooleanOps) : kPlainOps, instruction.getOpcode()),
           instruction);
}

void KernelWriter::visitCmpInst(CmpInst& compare) {
  DefineBy(Find(kComparisons, compare.getPredicate()), compare);
}

void KernelWriter::visitPHINode(llvm::PHINode& phi) {
  Words sources;
  for (const llvm::BasicBlock* from :
       llvm::SetVector<llvm::BasicBlock*>(llvm::from_range, phi.blocks())) {
    sources.insert(sources.end(), {IdOf(phi.getIncomingValueForBlock(from)), IdOf(from)});
  }
  Define(phi, spv::OpPhi, sources);
}

void KernelWriter::visitBranchInst(llvm::BranchInst& branch) {
  BeforeBranch(branch);
  const Id first = IdOf(branch.getSuccessor(0));
  if (branch.isUnconditional()) return Emit(spv::OpBranch, {first});
  Emit(spv::OpBranchConditional,
       {IdOf(branch.getCondition()), first, IdOf(branch.getSuccessor(1))});
}

void KernelWriter::visitLoadInst(llvm::LoadInst& load) {
  Words operands = {Typed(load.getPointerOperand(), load.getType())};
  llvm::append_range(operands, MemoryOperands(load.getPointerOperand(), load.getAlign(), false));
  Define(load, spv::OpLoad, operands);
}

void KernelWriter::visitStoreInst(llvm::StoreInst& store) {
  const llvm::Value* value = store.getValueOperand();
  Words operands = {Typed(store.getPointerOperand(), value->getType()), IdOf(value)};
  llvm::append_range(operands, MemoryOperands(store.getPointerOperand(), store.getAlign(), true));
  Emit(spv::OpStore, operands);
}

void KernelWriter::visitAtomicRMWInst(llvm::AtomicRMWInst& atomic) {
  const std::optional<uint32_t> op = Find(kAtomics, atomic.getOperation());
  if (!op || atomic.getType() != word_) return visitInstruction(atomic);
  Define(atomic, static_cast<spv::Op>(*op),
         {Typed(atomic.getPointerOperand(), atomic.getType()), Word(spv::ScopeDevice),
          Word(spv::MemorySemanticsMaskNone), IdOf(atomic.getValOperand())});
}

void KernelWriter::visitCallInst(llvm::CallInst& call) {
  const llvm::StringRef name = CalleeOf(call);
  const bool is_shader = module_.is_shader();
  if (const std::optional<uint32_t> function =
          Find(is_shader ? kShaderFunctions : kOpenClFunctions, call.getIntrinsicID())) {
    Words arguments = IdsOf(call.args());
    arguments.insert(arguments.begin(), {module_.library(), *function});
    Define(call, spv::OpExtInst, arguments);
  } else if (name == kBlockNumber || name == kThreadNumber) {
    DefinePosition(call, name);
  } else if (name == kShuffledThreads) {
    Define(call, spv::OpCopyObject,
           {module_.SpecConstant(PLIANT_GPU_SHUFFLED_THREADS_ID, PLIANT_GPU_WARP_THREADS)});
  } else if (name == kBarrier) {
    const uint32_t orders =
        spv::MemorySemanticsWorkgroupMemoryMask |
        (is_shader ? spv::MemorySemanticsAcquireReleaseMask | spv::MemorySemanticsUniformMemoryMask
                   : spv::MemorySemanticsSequentiallyConsistentMask |
                         spv::MemorySemanticsCrossWorkgroupMemoryMask);
    Emit(spv::OpControlBarrier,
         {Word(spv::ScopeWorkgroup), Word(spv::ScopeWorkgroup), Word(orders)});
  } else if (name == kShuffle) {
    module_.Need(spv::CapabilityGroupNonUniformShuffle);
    Define(call, spv::OpGroupNonUniformShuffleXor,
           {Word(spv::ScopeSubgroup), IdOf(call.getArgOperand(0)), IdOf(call.getArgOperand(1))});
  } else {
    DefineOwnOp(call, name);
  }
}

Words KernelWriter::MemoryOperands(const llvm::Value* /*pointer*/, llvm::Align alignment,
                                   bool /*stores*/) {
  return {spv::MemoryAccessAlignedMask, static_cast<uint32_t>(alignment.value())};
}

bool KernelWriter::Calls(const char* function) const {
  return llvm::any_of(llvm::instructions(kernel_), [&](const Instruction& instruction) {
    const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    return call != nullptr && CalleeOf(*call) == function;
  });
}

Id KernelWriter::IdOf(const llvm::Value* value) {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(value);
  if (constant != nullptr && value != &kernel_) return module_.ConstantOf(*constant);
  Id& id = ids_[value];
  if (id == 0) id = module_.NewId();
  return id;
}

Words KernelWriter::IdsOf(llvm::User::op_range values) {
  Words ids;
  for (const llvm::Value* value : values) ids.push_back(IdOf(value));
  return ids;
}

Id KernelWriter::Compute(Id type, spv::Op op, Words operands) {
  const Id result = module_.NewId();
  operands.insert(operands.begin(), {type, result});
  Emit(op, operands);
  return result;
}

void KernelWriter::Define(const llvm::Value& value, spv::Op op, Words operands) {
  operands.insert(operands.begin(), {module_.TypeOf(value.getType()), IdOf(&value)});
  Emit(op, operands);
  // A driver may regroup a shader's arithmetic, or skip a rounding, unless each operation forbids
  // it.
  const bool rounds = llvm::isa<llvm::BinaryOperator, llvm::CallInst, llvm::CastInst>(value) &&
                      op != spv::OpBitcast;
  if (module_.is_shader() && rounds && value.getType()->isFloatingPointTy())
    module_.Decorate(IdOf(&value), {spv::DecorationNoContraction});
}

void KernelWriter::DefineBy(std::optional<uint32_t> op, Instruction& instruction) {
  if (op) return Define(instruction, static_cast<spv::Op>(*op), IdsOf(instruction.operands()));
  module_.Refuse(instruction);
}

Id KernelWriter::LoadBuiltIn(spv::BuiltIn which, llvm::Type* type) {
  const Id variable = module_.BuiltIn(which, type);
  variables_.insert(variable);
  return Compute(module_.TypeOf(type), spv::OpLoad, {variable});
}

void KernelWriter::SetMode(spv::ExecutionMode mode, Words operands) {
  operands.insert(operands.begin(), {IdOf(&kernel_), mode});
  module_.Add(SpirvModule::kModes, spv::OpExecutionMode, operands);
}

}  // namespace pliant::codegen::gpu
