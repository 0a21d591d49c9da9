#include "compiler/codegen/gpu/device_code/shader_rewrites.h"

#include <utility>

#include "compiler/codegen/gpu/device_code/device_code.h"
#include "compiler/codegen/gpu/device_code/llvm_rewrites.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/PatternMatch.h"

namespace pliant::codegen::gpu {
namespace {

using llvm::Instruction;
using llvm::Value;

constexpr unsigned kMostLanes = 4;

bool IsAccess(const Instruction& instruction) {
  return llvm::isa<llvm::LoadInst, llvm::StoreInst>(instruction);
}

bool IsShared(const Instruction& access) {
  return llvm::getLoadStoreAddressSpace(&access) == kSharedMemory;
}

// Null for a load.
Value* StoredBy(Instruction& access) {
  return llvm::isa<llvm::StoreInst>(access) ? access.getOperand(0) : nullptr;
}

Value* SplitVector(Instruction& access) {
  if (!IsAccess(access)) return nullptr;
  auto* type = llvm::dyn_cast<llvm::FixedVectorType>(llvm::getLoadStoreType(&access));
  if (type == nullptr || (type->getNumElements() <= kMostLanes && !IsShared(access)))
    return nullptr;
  llvm::IRBuilder<> b(&access);
  llvm::Type* element = type->getElementType();
  Value* result = llvm::PoisonValue::get(type);
  for (unsigned lane = 0; lane < type->getNumElements(); ++lane) {
    Value* place = b.CreateConstGEP1_32(element, llvm::getLoadStorePointerOperand(&access), lane);
    if (Value* stored = StoredBy(access)) {
      b.CreateStore(b.CreateExtractElement(stored, lane), place);
    } else {
      result = b.CreateInsertElement(result, b.CreateLoad(element, place), lane);
    }
  }
  return result;
}

// The word that holds the narrow element at `place`, and the number of its first bit there.
std::pair<Value*, Value*> WordAround(llvm::IRBuilder<>& b, Value* place) {
  Value* within = b.CreateAnd(b.CreatePtrToInt(place, b.getInt32Ty()), 3);
  return {b.CreatePtrAdd(place, b.CreateNeg(within)), b.CreateShl(within, 3)};
}

Value* LoadWords(llvm::IRBuilder<>& b, Value* place, llvm::IntegerType* type) {
  llvm::Type* word = b.getInt32Ty();
  if (type->getBitWidth() < 32) {
    const auto [around, shift] = WordAround(b, place);
    return b.CreateTrunc(b.CreateLShr(b.CreateLoad(word, around), shift), type);
  }
  Value* low = b.CreateZExt(b.CreateLoad(word, place), type);
  if (type == word) return low;
  Value* high = b.CreateZExt(b.CreateLoad(word, b.CreateConstGEP1_32(word, place, 1)), type);
  return b.CreateOr(low, b.CreateShl(high, 32));
}

void StoreWords(llvm::IRBuilder<>& b, Value* place, Value* bits) {
  llvm::Type* word = b.getInt32Ty();
  const unsigned width = bits->getType()->getIntegerBitWidth();
  if (width < 32) {
    // Another thread may be writing the rest of the word.
    const auto [around, shift] = WordAround(b, place);
    const auto update = [&](llvm::AtomicRMWInst::BinOp op, Value* operand) {
      b.CreateAtomicRMW(op, around, operand, llvm::Align(4), llvm::AtomicOrdering::Monotonic);
    };
    update(llvm::AtomicRMWInst::And, b.CreateNot(b.CreateShl(b.getInt32((1 << width) - 1), shift)));
    update(llvm::AtomicRMWInst::Or, b.CreateShl(b.CreateZExt(bits, word), shift));
    return;
  }
  b.CreateStore(b.CreateTrunc(bits, word), place);
  if (width == 32) return;
  b.CreateStore(b.CreateTrunc(b.CreateLShr(bits, 32), word), b.CreateConstGEP1_32(word, place, 1));
}

Value* AccessWords(Instruction& access) {
  if (!IsAccess(access) || !IsShared(access)) return nullptr;
  llvm::IRBuilder<> b(&access);
  llvm::Type* type = llvm::getLoadStoreType(&access);
  llvm::IntegerType* integer = b.getIntNTy(type->getPrimitiveSizeInBits());
  Value* place = llvm::getLoadStorePointerOperand(&access);
  Value* stored = StoredBy(access);
  if (stored == nullptr) return b.CreateBitCast(LoadWords(b, place, integer), type);
  StoreWords(b, place, b.CreateBitCast(stored, integer));
  return stored;
}

// Vulkan leaves OpSRem undefined for a negative operand.
Value* ExpandRemainder(Instruction& instruction) {
  if (instruction.getOpcode() != Instruction::SRem) return nullptr;
  llvm::IRBuilder<> b(&instruction);
  Value* x = instruction.getOperand(0);
  Value* y = instruction.getOperand(1);
  return b.CreateSub(x, b.CreateMul(b.CreateSDiv(x, y), y));
}

// Mesa 22 folds a product with 0, although the shader asks it to keep infinities and NaNs.
Value* GuardProductWithZero(Instruction& instruction) {
  namespace pattern = llvm::PatternMatch;
  Value* x = nullptr;
  if (!pattern::match(&instruction, pattern::m_c_FMul(pattern::m_Value(x), pattern::m_AnyZeroFP())))
    return nullptr;
  llvm::IRBuilder<> b(&instruction);
  Value* size = b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
  Value* is_finite = b.CreateFCmpOLT(size, llvm::ConstantFP::getInfinity(x->getType()));
  return b.CreateSelect(is_finite, b.Insert(instruction.clone()),
                        llvm::ConstantFP::getNaN(x->getType()));
}

}  // namespace

void AdaptToShader(llvm::Function& kernel) {
  Rewrite(kernel, SplitVector);
  Rewrite(kernel, AccessWords);
  Rewrite(kernel, ExpandRemainder);
  Rewrite(kernel, GuardProductWithZero);
}

}  // namespace pliant::codegen::gpu
