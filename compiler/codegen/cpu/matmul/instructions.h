// The multiply-accumulate instructions that matmuls are generated from, and the choice among them.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_MATMUL_INSTRUCTIONS_H_
#define PLIANT_COMPILER_CODEGEN_CPU_MATMUL_INSTRUCTIONS_H_

#include <cstdint>
#include <string>

#include "compiler/codegen/elements/builder.h"
#include "compiler/codegen/target.h"
#include "ir/ops.h"

namespace pliant::codegen::cpu {

// Those that a CPU with the lanes and features of `target` has, the fastest first.
std::vector<Instruction> InstructionsOf(const Target& target);

// Each block of pl.matmul's scales is a multiple of so many steps along K.
inline constexpr int64_t kStepsWithOneScale = 16;

// How one matmul is computed on one target. It is the same for every shape, so that no row's result
// depends on how many others there are.
struct ProductForm {
  // The steps along K that both the instruction and the panels divide into.
  int64_t Granule() const;
  // The rows of a register tile, at most.
  int64_t TileRows(const Target& target) const;
  bool UsesMatrices() const { return instruction->shape == Instruction::Shape::kTiles; }
  // Whether the panels hold something other than the instruction's operands.
  bool Decodes() const {
    return stored != instruction->rhs || ir::IsNibble(stored) || Dequantizes();
  }
  // Whether the scales apply to each weight. If there are any, they otherwise apply to the sums.
  bool Dequantizes() const { return block != 0 && lhs_block == 0; }
  // Whether bytes in the panels get their sign bit flipped, which moves each by 128.
  bool Flips() const;
  // The form for panels that are already decoded.
  ProductForm Decoded() const;
  // Forms with equal names have equal code.
  std::string Name() const;

  const Instruction* instruction = nullptr;
  ir::DType stored = ir::DType::kF32;  // In the panels
  // These are pl.matmul's, if it has scales.
  int64_t block = 0;
  ir::DType scale_dtype = ir::DType::kF32;
  int64_t zero_point = 0;
  bool has_zero_points = false;
  // If not 0, the left operand is rounded to integers in blocks of so many.
  int64_t lhs_block = 0;
  // If not 0, so many steps are summed in 16 bits wherever pl.matmul's `runs` allow it.
  int64_t run = 0;
  // Whether the left operand's runs allow it too.
  bool has_lhs_runs = false;
};

// The fastest that `matmul`'s types and precision allow.
ProductForm ChooseForm(ir::MatmulOp matmul, const Target& target);

// `sums` plus the products. Operands are vectors of words, which are i32 unless they are f32.
mlir::Value EmitInstruction(Builder& b, const Instruction& instruction, mlir::Value sums,
                            mlir::Value lhs, mlir::Value rhs);

// Gives an instruction's sums as i32, if they are narrower. The constant that this takes stays in
// memory until Start, since a tile has no register to spare for it.
class SumWidener {
 public:
  SumWidener(Builder& b, const Instruction& instruction);

  void Start();
  mlir::Value Widen(mlir::Value sums) const;

 private:
  Builder& b_;
  const Instruction& instruction_;
  mlir::Value place_, ones_;
};

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_MATMUL_INSTRUCTIONS_H_
