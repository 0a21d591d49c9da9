// A matmul's right operand as panels: where they lie, and the packing of those that are no weights.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_MATMUL_BAND_PANELS_H_
#define PLIANT_COMPILER_CODEGEN_CPU_MATMUL_BAND_PANELS_H_

#include "compiler/codegen/cpu/matmul/bands.h"
#include "compiler/codegen/cpu/matmul/register_tile.h"

namespace pliant::codegen::cpu {

class BandPanels {
 public:
  BandPanels(Body& body, Bands& bands);

  // The bytes in a band's panels.
  shape::Expr band_size() const;
  // The address of a band of a packed weight.
  mlir::Value WeightBand(mlir::Value band) const;
  // The current band, whose values are at `address`.
  Panels At(mlir::Value address) const;
  // Computes a band of the current matrix into memory.
  void Pack(mlir::Value band, mlir::Value destination) const;
  // All of it that does not depend on the left operand's layout, or on prefetching.
  TileForm Form() const;

  const int64_t width;
  const shape::Expr panel_size;

 private:
  Body& body_;
  Builder& b_;
  Bands& bands_;
};

// All the bands of one matrix, in scratch. They stay there for the next matrix that has the same
// right operand, as the heads of one group do in grouped-query attention.
class KeptPanels {
 public:
  KeptPanels(Body& body, Bands& bands);

  // Packs the current matrix's, unless they are there already, and then calls `also`.
  void Refresh(mlir::Value is_first_item, llvm::function_ref<void()> also = [] {});
  // Calls `action` with the number and the address of each band in [first, end), or of all.
  using Action = llvm::function_ref<void(mlir::Value band, mlir::Value address)>;
  void ForBands(mlir::Value first, mlir::Value end, Action action);
  void ForBands(Action action);

  const BandPanels panels;

 private:
  mlir::Value Identity();

  Body& body_;
  Bands& bands_;
  const mlir::Value values_, identity_;
};

// `expr` with each variable that is not already 0 replaced.
shape::Expr ReplaceVariables(
    shape::Expr expr, std::initializer_list<std::pair<shape::Expr, shape::Expr>> replacements);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_MATMUL_BAND_PANELS_H_
