// The innermost loop of a matmul: a few rows times one band, with the sums in registers.
//
// It depends on no op of the model, so all kernels share a few such functions.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_MATMUL_REGISTER_TILE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_MATMUL_REGISTER_TILE_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "compiler/codegen/cpu/matmul/panel_reader.h"

namespace pliant::codegen::cpu {

// What is known when the code is generated.
struct TileForm {
  // Steps along K that one iteration of the loop takes.
  int64_t IterationDepth() const;

  ProductForm product;
  std::set<int64_t> rows;     // The values that TileArguments::rows can take
  std::set<int64_t> vectors;  // and TileArguments::vectors
  int64_t panel_width = 0;
  bool unit_lhs_step = false;
  // Of each 16 cache lines of weights that a tile uses, it prefetches at least so many.
  int prefetches = 0;
  // Whether the panels are a decoded copy of the weights that are prefetched.
  bool is_decoded = false;
  int64_t weight_bits = 0;  // Of one of those weights
  std::optional<int64_t>
      sums_stride;  // The elements from one row of sums to the next, if not kBandWidth
};

// sums[r][n] = (accumulate ? sums[r][n] : 0) + sum over k < depth of lhs[r][k] * panels[k][n]
// for r < rows and n < vectors * lanes.
struct TileArguments {
  mlir::Value rows, vectors, depth;  // The last is a multiple of the form's granule.
  // Word w of row r is at `lhs` + row_offsets[r] + w * lhs_step, in bytes.
  mlir::Value lhs, row_offsets, lhs_step;
  // For rows that are rounded to integers, the same for the scale and the offset of block 0.
  mlir::Value lhs_scales, lhs_offsets;
  // For a form with runs of the left operand, the byte of the first group.
  mlir::Value lhs_runs;
  Panels panels;
  mlir::Value sums, accumulate;
  // Where prefetching starts in a band's first panel, how far apart those panels are, and the bytes
  // of each that it should cover for each iteration.
  mlir::Value prefetch, prefetch_stride, prefetch_pace;
};

// Calls the function named for `stem` and `form`, which `body` defines if it is the first call.
void CallTileFunction(Builder& b, const std::string& stem, const TileForm& form,
                      const TileArguments& arguments,
                      llvm::function_ref<void(const TileArguments&)> body);

// For the instructions that work on vector registers.
void EmitRegisterTile(Builder& b, const Target& target, const TileForm& form,
                      const TileArguments& arguments);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_MATMUL_REGISTER_TILE_H_
