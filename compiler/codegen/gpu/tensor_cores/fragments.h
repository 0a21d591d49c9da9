// The instructions with which the 32 threads of a warp multiply small matrices together.
//
// Each thread holds a fragment of each matrix. Counted in words, the layout is the same for every
// type. This is what thread 4 * g + t holds:
//
//   left, 16 rows by 8 words      word t of rows g and g + 8, then word t + 4 of the same
//   right, 8 words by 8 columns   words t and t + 4 of column g
//   sums, 16 rows by 8 columns    columns 2t and 2t + 1 of row g, then the same of row g + 8
#ifndef PLIANT_COMPILER_CODEGEN_GPU_TENSOR_CORES_FRAGMENTS_H_
#define PLIANT_COMPILER_CODEGEN_GPU_TENSOR_CORES_FRAGMENTS_H_

#include <vector>

#include "compiler/codegen/gpu/block.h"

namespace pliant::codegen::gpu {

// One ldmatrix gives so many rows or columns, and so many words of each.
inline constexpr int64_t kFragmentLines = 16;
inline constexpr int64_t kFragmentWords = 8;
// Of a square of kFragmentLines, which takes two instructions. See MultiplySquare.
inline constexpr int64_t kSumsForThread = 8;

// Those of sm_80 and later, as rows for Target::instructions. The one for f32 rounds to tf32.
std::vector<Instruction> TensorInstructions();

// The fastest that the target has for the matmul's types and rounding. Null if that is a plain
// multiplication and addition.
const Instruction* FindFastInstruction(const Target& target, ir::MatmulOp matmul);
// The same, but null unless it works on fragments.
const Instruction* FindTensorInstruction(const Target& target, ir::MatmulOp matmul);

// ldmatrix: four blocks of 8 rows by 16 bytes. Thread 8 * i + r gives the address of row r of block
// i, and each thread gets a word of each block. `transposed` treats them as 8 by 8 halves.
Values LoadFragments(Builder& b, const Instruction& instruction, mlir::Value row, bool transposed);

// Adds the product of 16 rows and 16 columns to `sums`. `right` and `sums` hold the fragment of the
// first 8 columns, and then that of the others.
void MultiplySquare(Builder& b, const Instruction& instruction, mlir::ValueRange left,
                    mlir::ValueRange right, llvm::MutableArrayRef<mlir::Value> sums);

// Where this thread's sum number `i` lies, among squares that stand side by side.
mlir::Value RowOfSum(Block& block, int i);
mlir::Value ColumnOfSum(Block& block, int i);
inline int HalfOfSum(int i) { return i / 2 % 2; }  // 0 for row g, and 1 for row g + 8

// Rounds a square of f32 sums to a 16-bit type. They are then the left operand of another product.
Values AsLeftOperand(Builder& b, mlir::ValueRange sums, ir::DType half);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_TENSOR_CORES_FRAGMENTS_H_
