// Which parts of a tensor's axes run over the sequences of a batch, and over their positions.
#ifndef PLIANT_COMPILER_PADDING_PROOF_LAYOUT_H_
#define PLIANT_COMPILER_PADDING_PROOF_LAYOUT_H_

#include <optional>
#include <vector>

#include "ir/ops.h"
#include "shape_analysis/constraint_graph.h"

namespace pliant::padding {

using ir::DType;
using ir::MapKind;
using mlir::Operation;
using mlir::Value;
using shape::Expr;

// An input of [batch, length], or the transpose, that holds `token` at each token, and 1 - `token`
// at padding.
struct Mask {
  mlir::BlockArgument input;
  int64_t token = 1;
  int batch_axis = 0;

  Expr batch() const { return ir::DimsOf(input)[batch_axis]; }
  Expr length() const { return ir::DimsOf(input)[1 - batch_axis]; }
};

enum class Role { kPlain, kBatch, kPosition };

struct Factor {
  Role role = Role::kPlain;
  Expr extent;

  bool operator==(const Factor&) const = default;
};

// A dim as a product, outermost first, such as batch * length or batch * heads. No factor is the
// constant 1, and no two plain ones are neighbours.
using Axis = std::vector<Factor>;
using Layout = std::vector<Axis>;

Axis AxisOf(Role role, Expr extent);
Layout PlainLayout(llvm::ArrayRef<Expr> dims);
std::vector<Factor> FactorsOf(const Layout& layout);

int Count(const Axis& axis, Role role);
int Count(const Layout& layout, Role role);
inline bool IsPlain(const Axis& axis) { return Count(axis, Role::kPlain) == std::ssize(axis); }
// The axis that runs over the positions. Absent unless they occur exactly once.
std::optional<int64_t> SequenceAxis(const Layout& layout);

// The layout after a reshape. Absent if that would split the batch or a sequence.
std::optional<Layout> Regroup(const Layout& layout, llvm::ArrayRef<Expr> dims,
                              const shape::ConstraintGraph& facts);

// Sizes to put in place of the batch's and a sequence's.
struct Extents {
  Expr batch;
  Expr length;

  Expr Of(const Factor& factor) const;
  shape::Dims OfFactors(const Layout& layout) const;
  shape::Dims OfAxes(const Layout& layout) const;
};

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_PROOF_LAYOUT_H_
