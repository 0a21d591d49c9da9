// The innermost loop of a matmul: a few rows times one panel, with the sums in registers.
//
// It depends on no op of the model, so all kernels share a few such functions.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_REGISTER_TILE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_REGISTER_TILE_H_

#include <cstdint>
#include <set>

#include "compiler/codegen/builder.h"
#include "compiler/codegen/cpu/target.h"

namespace pliant::codegen::cpu {

// Steps along K that one iteration of the loop takes.
inline constexpr int64_t kStepsPerIteration = 4;

// What is known when the code is generated.
struct TileForm {
  std::set<int64_t> rows;     // The values that TileArguments::rows can take
  std::set<int64_t> vectors;  // and TileArguments::vectors
  int64_t panel_stride = 0;   // In floats, between steps along K
  bool unit_lhs_step = false;
  bool integer_sums = false;  // The f32 total of each call is then stored or added as an i32.
  int prefetches = 0;         // In each iteration
};

// sums[r][n] = (accumulate ? sums[r][n] : 0) + sum over k < depth of
//              lhs[row_offsets[r] + k * lhs_step] * panel[k * panel_stride + n]
// for r < rows and n < vectors * lanes. Rows of `sums` are kPanelWidth floats apart.
struct TileArguments {
  mlir::Value rows, vectors, depth;
  mlir::Value lhs, row_offsets, lhs_step;
  mlir::Value panel, sums, accumulate;
  // Each prefetch is of the address `prefetch_stride` bytes after the one before.
  mlir::Value prefetch, prefetch_stride;
};

void EmitRegisterTile(Builder& b, const Target& target, const TileForm& form,
                      const TileArguments& arguments);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_REGISTER_TILE_H_
