// Describes blocks of offsets and masks by a few scalars, which the generated code computes.
//
// `start + tl.arange(0, 256)` is a base and a stride, and `that < n` holds up to some column. So a
// loop can load whole vectors without computing either, and a check need test only the ends. No
// description is assumed. Each has a condition, which the code tests, and a block that fails it is
// computed element by element.
#ifndef PLIANT_COMPILER_CODEGEN_PROGRAMS_FORMS_H_
#define PLIANT_COMPILER_CODEGEN_PROGRAMS_FORMS_H_

#include <array>
#include <optional>

#include "compiler/codegen/elements/builder.h"
#include "ir/kernels/ops.h"

namespace pliant::codegen::programs {

namespace pk = ir::pk;

// For each axis of a view's operand, the axis of its result along which that runs. It is -1 where
// the operand has one element.
std::array<int, 2> SourceAxes(mlir::Operation* view);

// Where `valid` holds, element [i, j] is base + i * strides[0] + j * strides[1], wrapped to the
// block's type. The numbers are i64, and a null condition always holds.
struct Affine {
  Number base = 0;
  std::array<Number, 2> strides = {0, 0};
  mlir::Value valid;

  bool HasStride(int axis, int64_t stride) const {
    return !strides[axis].value && strides[axis].integer == stride;
  }
};

// A lane is on only if each of the terms that is valid is negative there. They never overflow.
struct Mask {
  llvm::SmallVector<Affine, 2> terms;
  // Whether that is also enough, if all are valid.
  bool is_whole = true;
};

class Forms {
 public:
  // `scalars` has the register of each value of one element.
  Forms(Builder& b, const llvm::DenseMap<mlir::Value, mlir::Value>& scalars)
      : b_(b), scalars_(scalars) {}

  // Emits the description of a value, where that is defined. Its operands must have been added.
  void Add(mlir::Value value);

  // Both are null if the value has no such form.
  const Affine* AffineOf(mlir::Value value) const;
  const Mask* MaskOf(mlir::Value value) const;

  // A mask outside which all the block's elements are the same, as a masked load's are. Or null.
  mlir::Value PaddedBy(mlir::Value value) const { return paddings_.lookup(value); }

  // Holds only if each offset that the mask leaves on is below `length`, and not negative.
  mlir::Value ProvesInside(const pk::Access& access, mlir::Value length);

  // How many lanes at the start of a row are on, of a mask whose terms have the stride 0 or 1 along
  // `axis`.
  mlir::Value LanesOn(const Mask& mask, int axis, mlir::Value row, int64_t columns);
  // Whether all the lanes of such a mask are on.
  mlir::Value AllOn(const Mask& mask, const pk::Extents& extents);

  // A null coordinate is 0.
  mlir::Value At(const Affine& affine, const std::array<mlir::Value, 2>& index);
  // Null stands for true.
  mlir::Value Both(mlir::Value a, mlir::Value b) { return a && b ? b_.And(a, b) : a ? a : b; }

 private:
  using Sizes = std::array<Number, 2>;

  void AddScalar(mlir::Value value);
  std::optional<Affine> AffineOfMap(ir::MapOp map);
  std::optional<Mask> MaskOfMap(ir::MapOp map);
  mlir::Value PaddingOf(mlir::Operation* op) const;
  // The form of `value`, valid only where its elements have not wrapped and are far from doing so.
  Affine Exact(mlir::Value value);

  // These fold what is known now.
  Number Plus(Number a, Number b);
  Number Times(Number a, Number b);
  Affine Plus(const Affine& a, const Affine& b);
  Affine Times(const Affine& a, Number factor);
  // The least or the greatest element among so many on each axis, which is at least one.
  mlir::Value Extreme(Binary which, const Affine& affine, const Sizes& sizes);

  Builder& b_;
  const llvm::DenseMap<mlir::Value, mlir::Value>& scalars_;
  llvm::DenseMap<mlir::Value, Affine> affines_;
  llvm::DenseMap<mlir::Value, Mask> masks_;
  llvm::DenseMap<mlir::Value, mlir::Value> paddings_;
};

}  // namespace pliant::codegen::programs

#endif  // PLIANT_COMPILER_CODEGEN_PROGRAMS_FORMS_H_
