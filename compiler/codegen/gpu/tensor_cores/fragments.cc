#include "compiler/codegen/gpu/tensor_cores/fragments.h"

#include "compiler/codegen/elements/element_types.h"
#include "compiler/transforms/precision/operand_rounding.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::codegen::gpu {
namespace {

namespace LLVM = mlir::LLVM;
using enum ir::DType;

constexpr int kInFragment = 4;  // Registers, of the left operand and of the sums alike

// Calls an intrinsic that gives kInFragment values of `type`.
Values CallForFragment(Builder& b, const char* intrinsic, ValueRange arguments, mlir::Type type) {
  const auto all = LLVM::LLVMStructType::getLiteral(
      type.getContext(), llvm::SmallVector<mlir::Type>(kInFragment, type));
  const Value result = b.CallIntrinsic(intrinsic, arguments, all);
  Values parts;
  for (int64_t i = 0; i < kInFragment; ++i)
    parts.push_back(b.Create<LLVM::ExtractValueOp>(result, llvm::ArrayRef(i)));
  return parts;
}

mlir::Type PairOf(mlir::Type element) { return mlir::VectorType::get(2, element); }

}  // namespace

std::vector<Instruction> TensorInstructions() {
  constexpr auto kShape = Instruction::Shape::kFragments;
  return {{"mma f16", 0, "", kF16, kF16, kF32, "llvm.nvvm.mma.m16n8k16.row.col.f32.f32", kShape},
          {"mma bf16", 0, "", kBF16, kBF16, kF32, "llvm.nvvm.mma.m16n8k16.row.col.bf16", kShape},
          {"mma tf32", 0, "", kF32, kF32, kF32, "llvm.nvvm.mma.m16n8k8.row.col.tf32", kShape},
          {"mma u8", 0, "", kU8, kI8, kI32, "llvm.nvvm.mma.m16n8k32.row.col.u8.s8", kShape}};
}

const Instruction* FindFastInstruction(const Target& target, ir::MatmulOp matmul) {
  const transforms::Rounding rounding = transforms::RoundingOf(matmul);
  const bool is_float = ir::DTypeOf(matmul) == kF32;
  if (is_float && rounding == transforms::Rounding::kNone) return nullptr;
  const ir::DType lhs = is_float ? transforms::StorageOf(rounding) : ir::DTypeOf(matmul.getLhs());
  const auto found = llvm::find_if(target.instructions, [=](const Instruction& row) {
    return row.intrinsic != nullptr && row.lhs == lhs;
  });
  return found == target.instructions.end() ? nullptr : &*found;
}

const Instruction* FindTensorInstruction(const Target& target, ir::MatmulOp matmul) {
  const Instruction* found = FindFastInstruction(target, matmul);
  return found != nullptr && found->shape == Instruction::Shape::kFragments ? found : nullptr;
}

Values LoadFragments(Builder& b, const Instruction& instruction, Value row, bool transposed) {
  const mlir::Type word = b.IntType(32);
  Values words = CallForFragment(b,
                                 transposed ? "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16"
                                            : "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16",
                                 row, word);
  if (instruction.lhs != kF32) return words;
  for (Value& x : words) x = b.CallIntrinsic("llvm.nvvm.f2tf32.rna", b.Bitcast(x, b.F32()), word);
  return words;
}

void MultiplySquare(Builder& b, const Instruction& instruction, ValueRange left, ValueRange right,
                    llvm::MutableArrayRef<Value> sums) {
  for (int64_t side = 0; side < 2; ++side) {
    Values arguments(left);
    llvm::append_range(arguments, right.slice(2 * side, 2));
    if (instruction.lhs == kF16) {
      for (Value& x : arguments) x = b.Create<LLVM::BitcastOp>(PairOf(b.F16()), x);
    }
    const llvm::MutableArrayRef<Value> own = sums.slice(kInFragment * side, kInFragment);
    llvm::append_range(arguments, own);
    llvm::copy(CallForFragment(b, instruction.intrinsic, arguments, own[0].getType()), own.begin());
  }
}

Value RowOfSum(Block& block, int i) {
  return block.b.Add(block.b.Apply(Binary::kDivU, block.ThreadWithin(block.warp), 4),
                     8 * HalfOfSum(i));
}

Value ColumnOfSum(Block& block, int i) {
  return block.b.Add(block.b.Mul(block.ThreadWithin(4), 2), i / kInFragment * 8 + i % 2);
}

Values AsLeftOperand(Builder& b, ValueRange sums, ir::DType half) {
  const char* const pack = half == kF16 ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn";
  Values words;
  for (int i = 0; i < kSumsForThread; i += 2) {
    // The first argument becomes the upper half.
    const Value pair =
        b.CallIntrinsic(pack, {sums[i + 1], sums[i]}, PairOf(half == kF16 ? b.F16() : b.BF16()));
    words.push_back(b.Create<LLVM::BitcastOp>(b.IntType(32), pair));
  }
  return words;
}

}  // namespace pliant::codegen::gpu
