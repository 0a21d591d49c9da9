// The innermost loop of a matmul: a few rows times one band, with the sums in registers.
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
  int64_t panel_width = 0;
  bool unit_lhs_step = false;
  bool integer_sums = false;  // The f32 total of each call is then stored or added as an i32.
  int prefetches = 0;         // For each iteration over a whole band, at least
};

// sums[r][n] = (accumulate ? sums[r][n] : 0) + sum over k < depth of
//              lhs[row_offsets[r] + k * lhs_step] *
//              panels[n / panel_width * panel_size + k * panel_width + n % panel_width]
// for r < rows and n < vectors * lanes. Rows of `sums` are kBandWidth floats apart.
struct TileArguments {
  mlir::Value rows, vectors, depth;
  mlir::Value lhs, row_offsets, lhs_step;
  mlir::Value panels, panel_size;
  mlir::Value sums, accumulate;
  // Where prefetching starts in a band's first panel, and the bytes of each panel that it should
  // cover for each iteration.
  mlir::Value prefetch, prefetch_pace;
};

void EmitRegisterTile(Builder& b, const Target& target, const TileForm& form,
                      const TileArguments& arguments);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_REGISTER_TILE_H_
