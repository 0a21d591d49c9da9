// Reads a band of a matmul's right operand from its panels, as the operands of an instruction.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_MATMUL_PANEL_READER_H_
#define PLIANT_COMPILER_CODEGEN_CPU_MATMUL_PANEL_READER_H_

#include "compiler/codegen/cpu/matmul/instructions.h"

namespace pliant::codegen::cpu {

// Some columns of a band, from one step along K on. Sizes are in bytes.
struct Panels {
  mlir::Value values, panel_size;
  // These are null unless the matmul has them. They start at the first block of all K, and
  // `values` at step `first`.
  mlir::Value scales, zero_points, blocks, first;
  // Null unless the form has runs. It starts at the group at which `values` does.
  mlir::Value runs;
};

// The scales and zero points of a vector of columns, as f32. All may share one zero point.
struct Scaling {
  mlir::Value scale, zero_point;
};

class PanelReader {
 public:
  PanelReader(Builder& b, const ProductForm& form, int64_t panel_width, const Panels& panels)
      : b_(b), form_(form), width_(panel_width), panels_(panels) {}

  // What so many steps along K take of one panel. They must be whole groups.
  int64_t BytesFor(int64_t steps) const;
  mlir::Value BytesFor(mlir::Value steps) const;

  // The same panels without their first `columns`, which are whole vectors.
  Panels FromColumn(mlir::Value columns) const;
  // The same panels without their first `steps`.
  Panels FromStep(mlir::Value steps) const;

  // Of the vector that starts at `column`, `step` steps into the panels.
  Scaling ScalingAt(mlir::Value step, int64_t column) const;
  // Here `column` may be past the last panel.
  void PrefetchScaling(mlir::Value step, int64_t column) const;
  // The groups in the shortest run that starts at `step` in any of the first `columns`, as an i8.
  mlir::Value RunAt(mlir::Value step, int64_t columns) const;
  // The words of one group of that vector, in the order of K. `position` is the group's address in
  // the first panel. `scaling` is needed if the form dequantizes.
  Values Words(mlir::Value position, int64_t column, const Scaling& scaling = {}) const;

 private:
  mlir::Value GroupCount() const;
  mlir::Value ScalingPosition(mlir::Value step, int64_t column) const;
  mlir::Value Dequantize(mlir::Value group, int64_t row, const Scaling& scaling) const;
  Values SplitIntegers(mlir::Value group) const;
  Values SplitFloats(mlir::Value group, const Scaling& scaling) const;

  Builder& b_;
  const ProductForm form_;
  const int64_t width_;
  const Panels panels_;
};

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_MATMUL_PANEL_READER_H_
