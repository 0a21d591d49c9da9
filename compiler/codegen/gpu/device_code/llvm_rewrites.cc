#include "compiler/codegen/gpu/device_code/llvm_rewrites.h"

#include <vector>

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

namespace pliant::codegen::gpu {
namespace {

namespace Intrinsic = llvm::Intrinsic;
using llvm::Instruction;
using llvm::Value;

unsigned LanesOf(const Value* vector) {
  return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
}

// `data` is what to store, or what a load gives in lanes that are off.
Value* ExpandAccess(Instruction& access, bool stores, Value* address, Value* mask, Value* data) {
  llvm::Type* element = data->getType()->getScalarType();
  const llvm::Align alignment(element->getScalarSizeInBits() / 8);
  for (unsigned lane = 0; lane < LanesOf(mask); ++lane) {
    llvm::IRBuilder<> b(&access);
    llvm::BasicBlock* before = access.getParent();
    Value* is_on = b.CreateExtractElement(mask, lane);
    Value* own = b.CreateExtractElement(data, lane);
    if (is_on != b.getTrue()) {
      b.SetInsertPoint(llvm::SplitBlockAndInsertIfThen(is_on, access.getIterator(), false));
    }
    Value* place = address->getType()->isVectorTy() ? b.CreateExtractElement(address, lane)
                                                    : b.CreateConstGEP1_64(element, address, lane);
    if (stores) {
      b.CreateAlignedStore(own, place, alignment);
      continue;
    }
    Value* loaded = b.CreateAlignedLoad(element, place, alignment);
    if (llvm::BasicBlock* taken = b.GetInsertBlock(); taken != before) {
      b.SetInsertPoint(&access);
      llvm::PHINode* either = b.CreatePHI(element, 2);
      either->addIncoming(loaded, taken);
      either->addIncoming(own, before);
      loaded = either;
    }
    data = b.CreateInsertElement(data, loaded, lane);
  }
  return data;
}

Value* ExpandAnyLane(Instruction& reduction, Value* mask) {
  llvm::IRBuilder<> b(&reduction);
  Value* any = b.CreateExtractElement(mask, uint64_t{0});
  for (unsigned lane = 1; lane < LanesOf(mask); ++lane) {
    any = b.CreateOr(any, b.CreateExtractElement(mask, lane));
  }
  return any;
}

// Whether the low bits of the result follow from those of the operands.
bool KeepsLowBits(const Instruction& instruction) {
  return instruction.isBitwiseLogicOp() ||
         llvm::is_contained({Instruction::Add, Instruction::Sub, Instruction::Mul},
                            instruction.getOpcode());
}

Value* ExpandBooleanCast(Instruction& instruction) {
  const auto* cast = llvm::dyn_cast<llvm::CastInst>(&instruction);
  if (cast == nullptr) return nullptr;
  llvm::IRBuilder<> b(&instruction);
  Value* x = cast->getOperand(0);
  if (llvm::isa<llvm::TruncInst>(cast) && cast->getDestTy()->isIntegerTy(1)) {
    return b.CreateIsNotNull(b.CreateAnd(x, 1));
  }
  if (!cast->getSrcTy()->isIntegerTy(1)) return nullptr;
  const auto cast_of = [&](bool bit) {
    return b.CreateCast(cast->getOpcode(), b.getInt1(bit), cast->getDestTy());
  };
  return b.CreateSelect(x, cast_of(true), cast_of(false));
}

constexpr uint32_t kHalfSign = 0x8000;
constexpr uint32_t kHalfInfinity = 0x7C00;
constexpr uint32_t kHalfNan = 0x7E00;
constexpr uint32_t kLeastNormalHalf = 0x400;
constexpr uint32_t kFloatInfinity = 0x7F800000;
constexpr uint32_t kExtraMantissaBits = 13;
constexpr uint32_t kExtraBias = (127 - 15) << 23;

Value* HalfToFloat(llvm::IRBuilder<>& b, Value* half) {
  Value* bits = b.CreateZExt(b.CreateBitCast(half, b.getInt16Ty()), b.getInt32Ty());
  Value* size = b.CreateAnd(bits, kHalfSign - 1);
  Value* moved = b.CreateShl(size, kExtraMantissaBits);
  Value* denormal = b.CreateFMul(b.CreateUIToFP(size, b.getFloatTy()),
                                 llvm::ConstantFP::get(b.getFloatTy(), 0x1p-24));
  Value* result = b.CreateAdd(moved, b.getInt32(kExtraBias));
  const auto use_if = [&](llvm::CmpInst::Predicate test, uint32_t limit, Value* value) {
    result = b.CreateSelect(b.CreateICmp(test, size, b.getInt32(limit)), value, result);
  };
  use_if(llvm::CmpInst::ICMP_ULT, kLeastNormalHalf, b.CreateBitCast(denormal, b.getInt32Ty()));
  use_if(llvm::CmpInst::ICMP_UGE, kHalfInfinity, b.CreateOr(moved, kFloatInfinity));
  Value* sign = b.CreateShl(b.CreateAnd(bits, kHalfSign), 16);
  return b.CreateBitCast(b.CreateOr(result, sign), b.getFloatTy());
}

// Rounds to the nearest, and ties to even.
Value* FloatToHalf(llvm::IRBuilder<>& b, Value* x) {
  const auto as_float = [](uint32_t half) { return (half << kExtraMantissaBits) + kExtraBias; };
  Value* bits = b.CreateBitCast(x, b.getInt32Ty());
  Value* size = b.CreateAnd(bits, INT32_MAX);
  // The last place of 0.5 is that of a denormal half, so adding it does the rounding.
  Value* rounder = llvm::ConstantFP::get(b.getFloatTy(), 0.5);
  Value* denormal = b.CreateFAdd(b.CreateBitCast(size, b.getFloatTy()), rounder);
  Value* is_odd = b.CreateAnd(b.CreateLShr(size, kExtraMantissaBits), 1);
  constexpr uint32_t kBelowTie = (1 << (kExtraMantissaBits - 1)) - 1;
  Value* rounded = b.CreateAdd(b.CreateSub(size, b.getInt32(kExtraBias - kBelowTie)), is_odd);
  Value* result = b.CreateLShr(rounded, kExtraMantissaBits);
  const auto use_if = [&](llvm::CmpInst::Predicate test, uint32_t limit, Value* value) {
    result = b.CreateSelect(b.CreateICmp(test, size, b.getInt32(limit)), value, result);
  };
  use_if(llvm::CmpInst::ICMP_ULT, as_float(kLeastNormalHalf),
         b.CreateAnd(b.CreateBitCast(denormal, b.getInt32Ty()), kHalfSign - 1));
  use_if(llvm::CmpInst::ICMP_UGE, as_float(kHalfInfinity), b.getInt32(kHalfInfinity));
  use_if(llvm::CmpInst::ICMP_UGT, kFloatInfinity, b.getInt32(kHalfNan));
  Value* sign = b.CreateAnd(b.CreateLShr(bits, 16), kHalfSign);
  return b.CreateBitCast(b.CreateTrunc(b.CreateOr(result, sign), b.getInt16Ty()), b.getHalfTy());
}

}  // namespace

void Rewrite(llvm::Function& function, llvm::function_ref<Value*(Instruction&)> rewrite) {
  std::vector<Instruction*> instructions;
  for (Instruction& each : llvm::instructions(function)) instructions.push_back(&each);
  for (Instruction* instruction : instructions) {
    Value* replacement = rewrite(*instruction);
    if (replacement == nullptr) continue;
    if (!instruction->use_empty()) instruction->replaceAllUsesWith(replacement);
    instruction->eraseFromParent();
  }
}

void ExpandLaneIntrinsics(llvm::Function& function) {
  Rewrite(function, [](Instruction& instruction) -> Value* {
    const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    const auto operand = [&](unsigned number) { return instruction.getOperand(number); };
    switch (call != nullptr ? call->getIntrinsicID() : Intrinsic::not_intrinsic) {
      case Intrinsic::masked_load:
      case Intrinsic::masked_gather:
        return ExpandAccess(instruction, /*stores=*/false, operand(0), operand(1), operand(2));
      case Intrinsic::masked_store:
      case Intrinsic::masked_scatter:
        return ExpandAccess(instruction, /*stores=*/true, operand(1), operand(2), operand(0));
      case Intrinsic::vector_reduce_or:
        return ExpandAnyLane(instruction, operand(0));
      case Intrinsic::arithmetic_fence:
        return operand(0);
      default:
        return nullptr;
    }
  });
}

// Every such sum and product gets a narrow twin, and dead code elimination keeps those that are
// used.
void NarrowTruncatedArithmetic(llvm::Function& function) {
  llvm::IRBuilder<> b(function.getContext());
  llvm::DenseMap<Value*, Value*> twins;
  const auto narrow = [&](Value* wide) {
    if (Value* twin = twins.lookup(wide)) return twin;
    return b.CreateTrunc(wide, b.getInt32Ty());
  };
  for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal<llvm::Function*>(&function)) {
    for (Instruction& instruction : *block) {
      const auto operand = [&](unsigned number) { return instruction.getOperand(number); };
      b.SetInsertPoint(&instruction);
      if (llvm::isa<llvm::TruncInst>(instruction) && instruction.getType()->isIntegerTy(32)) {
        if (Value* twin = twins.lookup(operand(0))) instruction.replaceAllUsesWith(twin);
      }
      if (!instruction.getType()->isIntegerTy(64)) continue;
      Value* twin = nullptr;
      if (KeepsLowBits(instruction)) {
        Value* first = narrow(operand(0));
        twin = b.CreateBinOp(llvm::cast<llvm::BinaryOperator>(instruction).getOpcode(), first,
                             narrow(operand(1)));
      } else if (llvm::isa<llvm::SelectInst>(instruction)) {
        Value* first = narrow(operand(1));
        twin = b.CreateSelect(operand(0), first, narrow(operand(2)));
      } else if (llvm::isa<llvm::ZExtInst, llvm::SExtInst>(instruction)) {
        twin = b.CreateIntCast(operand(0), b.getInt32Ty(), llvm::isa<llvm::SExtInst>(instruction));
      }
      if (twin != nullptr) twins[&instruction] = twin;
    }
  }
}

void WidenBooleans(llvm::Function& function) {
  Rewrite(function, [](Instruction& instruction) -> Value* {
    llvm::IRBuilder<> b(&instruction);
    llvm::Type* const bit = b.getInt1Ty();
    llvm::Type* const byte = b.getInt8Ty();
    const auto widened = [&](unsigned number) {
      return b.CreateZExt(instruction.getOperand(number), byte);
    };
    if (auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction)) {
      if (address->getSourceElementType() != bit) return nullptr;
      return b.CreatePtrAdd(address->getPointerOperand(), address->getOperand(1));
    }
    if (llvm::isa<llvm::LoadInst>(instruction) && instruction.getType() == bit) {
      return b.CreateIsNotNull(b.CreateLoad(byte, instruction.getOperand(0)));
    }
    if (instruction.getNumOperands() < 2 || instruction.getOperand(0)->getType() != bit) {
      return nullptr;
    }
    if (llvm::isa<llvm::StoreInst>(instruction)) {
      return b.CreateStore(widened(0), instruction.getOperand(1));
    }
    const auto* compare = llvm::dyn_cast<llvm::ICmpInst>(&instruction);
    const auto* extreme = llvm::dyn_cast<llvm::MinMaxIntrinsic>(&instruction);
    const auto* binary = llvm::dyn_cast<llvm::BinaryOperator>(&instruction);
    if (!compare && !extreme && (!binary || binary->isBitwiseLogicOp())) return nullptr;
    // Extending the sign keeps both the signed and the unsigned order.
    Value* x = b.CreateSExt(instruction.getOperand(0), byte);
    Value* y = b.CreateSExt(instruction.getOperand(1), byte);
    if (compare != nullptr) return b.CreateICmp(compare->getPredicate(), x, y);
    return b.CreateTrunc(extreme != nullptr
                             ? b.CreateBinaryIntrinsic(extreme->getIntrinsicID(), x, y)
                             : b.CreateBinOp(binary->getOpcode(), x, y),
                         bit);
  });
  Rewrite(function, ExpandBooleanCast);
}

void ExpandHalfConversions(llvm::Function& function) {
  Rewrite(function, [](Instruction& instruction) -> Value* {
    if (!llvm::isa<llvm::FPExtInst, llvm::FPTruncInst>(instruction)) return nullptr;
    llvm::IRBuilder<> b(&instruction);
    Value* x = instruction.getOperand(0);
    const llvm::Type* to = instruction.getType();
    if (x->getType()->isHalfTy() && to->isFloatTy()) return HalfToFloat(b, x);
    return x->getType()->isFloatTy() && to->isHalfTy() ? FloatToHalf(b, x) : nullptr;
  });
}

}  // namespace pliant::codegen::gpu
