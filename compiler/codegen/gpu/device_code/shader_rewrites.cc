#include "compiler/codegen/gpu/device_code/shader_rewrites.h"

#include <utility>

#include "compiler/codegen/gpu/device_code/device_code.h"
#include "compiler/codegen/gpu/device_code/llvm_rewrites.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Transforms/Utils/Local.h"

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

bool IsNarrow(const llvm::Type* type) {
  return type->isIntOrIntVectorTy(8) || type->isIntOrIntVectorTy(16);
}

// Null unless it is an access of a vector.
llvm::FixedVectorType* VectorOf(Instruction& access) {
  return IsAccess(access) ? llvm::dyn_cast<llvm::FixedVectorType>(llvm::getLoadStoreType(&access))
                          : nullptr;
}

// A vector of narrow elements that fills whole words is accessed as those.
Value* PackVector(Instruction& access) {
  llvm::FixedVectorType* type = VectorOf(access);
  if (type == nullptr || !IsNarrow(type) || type->getPrimitiveSizeInBits() % 32 != 0)
    return nullptr;
  const llvm::Align alignment = llvm::getLoadStoreAlignment(&access);
  if (alignment < 4) return nullptr;
  llvm::IRBuilder<> b(&access);
  const unsigned bits = type->getScalarSizeInBits();
  const unsigned in_word = 32 / bits;
  auto* words_type = llvm::FixedVectorType::get(b.getInt32Ty(), type->getNumElements() / in_word);
  Value* place = llvm::getLoadStorePointerOperand(&access);
  if (Value* stored = StoredBy(access)) {
    Value* words = llvm::PoisonValue::get(words_type);
    Value* word = nullptr;
    for (unsigned lane = 0; lane < type->getNumElements(); ++lane) {
      Value* part = b.CreateZExt(b.CreateExtractElement(stored, lane), b.getInt32Ty());
      word =
          lane % in_word == 0 ? part : b.CreateOr(word, b.CreateShl(part, lane % in_word * bits));
      if ((lane + 1) % in_word == 0) words = b.CreateInsertElement(words, word, lane / in_word);
    }
    return b.CreateAlignedStore(words, place, alignment);
  }
  Value* words = b.CreateAlignedLoad(words_type, place, alignment);
  Value* result = llvm::PoisonValue::get(type);
  for (unsigned lane = 0; lane < type->getNumElements(); ++lane) {
    Value* part =
        b.CreateLShr(b.CreateExtractElement(words, lane / in_word), lane % in_word * bits);
    result = b.CreateInsertElement(result, b.CreateTrunc(part, type->getElementType()), lane);
  }
  return result;
}

Value* SplitVector(Instruction& access) {
  llvm::FixedVectorType* type = VectorOf(access);
  if (type == nullptr) return nullptr;
  const unsigned lanes = type->getNumElements();
  if (lanes > 1 && lanes <= kMostLanes && !IsNarrow(type) && !IsShared(access)) return nullptr;
  llvm::IRBuilder<> b(&access);
  llvm::Type* element = type->getElementType();
  Value* result = llvm::PoisonValue::get(type);
  for (unsigned lane = 0; lane < lanes; ++lane) {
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
  const bool is_shared = place->getType()->getPointerAddressSpace() == kSharedMemory;
  Value* within = b.CreateAnd(b.CreatePtrToInt(place, b.getIntNTy(is_shared ? 32 : 64)), 3);
  return {b.CreatePtrAdd(place, b.CreateNeg(within)),
          b.CreateShl(b.CreateTrunc(within, b.getInt32Ty()), 3)};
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
  llvm::IRBuilder<> b(&access);
  llvm::Type* type = llvm::getLoadStoreType(&access);
  llvm::IntegerType* integer = b.getIntNTy(type->getPrimitiveSizeInBits());
  Value* place = llvm::getLoadStorePointerOperand(&access);
  Value* stored = StoredBy(access);
  if (stored == nullptr) return b.CreateBitCast(LoadWords(b, place, integer), type);
  StoreWords(b, place, b.CreateBitCast(stored, integer));
  return stored;
}

bool TakesSignedOperands(const Instruction& instruction) {
  if (const auto* compare = llvm::dyn_cast<llvm::ICmpInst>(&instruction))
    return compare->isSigned();
  if (const auto* extreme = llvm::dyn_cast<llvm::MinMaxIntrinsic>(&instruction))
    return extreme->isSigned();
  return llvm::is_contained<unsigned>(
      {Instruction::SDiv, Instruction::AShr, Instruction::SExt, Instruction::SIToFP},
      instruction.getOpcode());
}

Value* ComputeInWords(Instruction& instruction) {
  const auto* cast = llvm::dyn_cast<llvm::CastInst>(&instruction);
  const auto* extreme = llvm::dyn_cast<llvm::MinMaxIntrinsic>(&instruction);
  if (!cast && !extreme && !llvm::isa<llvm::BinaryOperator, llvm::ICmpInst>(instruction))
    return nullptr;
  llvm::Type* type = instruction.getType();
  if (!IsNarrow(type) && !IsNarrow(instruction.getOperand(0)->getType())) return nullptr;
  llvm::IRBuilder<> b(&instruction);
  const bool is_signed = TakesSignedOperands(instruction);
  const auto operand = [&](unsigned number) {
    Value* x = instruction.getOperand(number);
    if (!IsNarrow(x->getType())) return x;
    const unsigned spare = 32 - x->getType()->getIntegerBitWidth();
    x = b.CreateZExt(x, b.getInt32Ty());
    return is_signed ? b.CreateAShr(b.CreateShl(x, spare), spare) : x;
  };
  Value* x = operand(0);
  Value* result = nullptr;
  if (cast != nullptr) {
    result = b.CreateCast(cast->getOpcode(), x, IsNarrow(type) ? b.getInt32Ty() : type);
  } else if (const auto* compare = llvm::dyn_cast<llvm::ICmpInst>(&instruction)) {
    result = b.CreateICmp(compare->getPredicate(), x, operand(1));
  } else if (extreme != nullptr) {
    result = b.CreateBinaryIntrinsic(extreme->getIntrinsicID(), x, operand(1));
  } else {
    result =
        b.CreateBinOp(llvm::cast<llvm::BinaryOperator>(instruction).getOpcode(), x, operand(1));
  }
  if (!IsNarrow(type)) return result;
  return b.CreateTrunc(b.CreateAnd(result, (1 << type->getIntegerBitWidth()) - 1), type);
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
  Rewrite(kernel, PackVector);
  Rewrite(kernel, SplitVector);
  Rewrite(kernel, [](Instruction& access) {
    return IsAccess(access) && IsShared(access) ? AccessWords(access) : nullptr;
  });
  Rewrite(kernel, ExpandRemainder);
  Rewrite(kernel, GuardProductWithZero);
}

void AvoidHalves(llvm::Function& kernel) {
  ExpandHalfConversions(kernel);
  // The first round cancels the pairs of casts, and the second removes what is left of them.
  for (int round = 0; round < 2; ++round) {
    for (llvm::BasicBlock& block : kernel) llvm::SimplifyInstructionsInBlock(&block);
  }
}

void WidenNarrowIntegers(llvm::Function& kernel) {
  Rewrite(kernel, [](Instruction& access) {
    return IsAccess(access) && IsNarrow(llvm::getLoadStoreType(&access)) ? AccessWords(access)
                                                                         : nullptr;
  });
  Rewrite(kernel, ComputeInWords);
}

}  // namespace pliant::codegen::gpu
