// What an op says about itself, so that general code never needs a list of op types.
//
// An op has the traits below, and a primitive also has the methods of `Primitive`, which
// interfaces.td describes. For example, a primitive that reverses one axis would be:
//
//   def ReverseOp : Primitive<"reverse", "$axis operands", [IsView, ReadsOnce], ["OperandIndex"]> {
//     let arguments = (ins Tensor:$input, I64Attr:$axis);
//   }
//
//   Index ReverseOp::OperandIndex(const Indexing& indexing, unsigned operand, Index index) {
//     index[getAxis()] = getType().dim(getAxis()) - 1 - index[getAxis()];
//     return index;
//   }
//
// With a verifier and a rule in the interpreter it is complete: fusion puts it in the kernels that
// read it, and the emitter follows its index map. Because it does not override KeepsAxis, no slice
// is hoisted through it and no padding is skipped across it.
#ifndef PLIANT_IR_INTERFACES_H_
#define PLIANT_IR_INTERFACES_H_

#include "ir/dialect.h"
#include "mlir/IR/Builders.h"

namespace pliant::ir {

// Defines a trait, and a function of that name that tests for it. The op may be null.
#define PLIANT_TRAIT(Name)                             \
  namespace trait {                                    \
  template <typename Op>                               \
  struct Name : mlir::OpTrait::TraitBase<Op, Name> {}; \
  }                                                    \
  inline bool Name(mlir::Operation* op) { return op != nullptr && op->hasTrait<trait::Name>(); }

// NOLINTBEGIN(bugprone-crtp-constructor-accessibility): mlir::Op, and not Op, inherits a trait.
// Each primitive has exactly one of these five, which says how its result comes to be.
PLIANT_TRAIT(IsSource)       // It has no operands.
PLIANT_TRAIT(IsView)         // Each element is the one that OperandIndex names in its one operand.
PLIANT_TRAIT(IsElementwise)  // The emitter computes any one element, in whichever kernel reads it.
PLIANT_TRAIT(IsScheduled)    // The schedule of its kernel owns its loops and its memory.
PLIANT_TRAIT(IsLibraryCall)  // It is never fused, and the runtime may have a function for it.

// Each of these three implies those before it, and ops.td adds them.
PLIANT_TRAIT(ReadsOnce)    // No two elements of the result read the same element of an operand.
PLIANT_TRAIT(IsOneToOne)   // Each element of an operand goes into one, which ResultIndex names.
PLIANT_TRAIT(IsPointwise)  // That one has the same index, and does not depend on what that is.

PLIANT_TRAIT(Selects)      // Each element is that of the first operand whose index is in bounds.
PLIANT_TRAIT(EndsSegment)  // It defines symbols, so later checks cannot run before it.
// NOLINTEND(bugprone-crtp-constructor-accessibility)
#undef PLIANT_TRAIT

class Indexing;

// A position in a tensor, with one coordinate for each axis.
using Index = std::vector<shape::Expr>;

// A model is invalid if its facts refute `condition`, which may be null, where the op can run.
struct Requirement {
  shape::Expr condition;
  const char* expected = "";  // The error says that the op expects this.
};

// These serve the interface's fallbacks and its verifier.
TensorType WithDTypeOfInput(mlir::Operation* op);
Index AnyIndex(const Indexing& indexing, mlir::Value value);
shape::Expr ArithmeticOnInput(mlir::Operation* op);
mlir::LogicalResult VerifyResultType(mlir::Operation* op);

}  // namespace pliant::ir

#include "ir/interfaces.h.inc"

#endif  // PLIANT_IR_INTERFACES_H_
