// The innermost loop of a matmul in AMX's tile registers: up to 32 rows times one band.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_MATMUL_MATRIX_TILE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_MATMUL_MATRIX_TILE_H_

#include "compiler/codegen/cpu/matmul/register_tile.h"

namespace pliant::codegen::cpu {

inline constexpr int64_t kMatrixRows = 16;

// Runs `body`. If they are `needed`, the registers are set up around it for min(`rows`,
// kMatrixRows) rows, which is their height. `rows` is positive.
void WithMatrixRegisters(Builder& b, bool needed, mlir::Value rows,
                         llvm::function_ref<void()> body);

// As EmitRegisterTile. The rows must be evenly spaced, and at least as many as the height.
void EmitMatrixTile(Builder& b, const TileForm& form, const TileArguments& arguments);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_MATMUL_MATRIX_TILE_H_
