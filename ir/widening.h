// The ops that stand between weights at their own width and the type that is computed with.
//
// Folding leaves them in place, and fusion repeats them in each consumer, so that no wide copy of
// the weights is ever in memory.
#ifndef PLIANT_IR_WIDENING_H_
#define PLIANT_IR_WIDENING_H_

#include "ir/ops.h"

namespace pliant::ir {

// Whether `op` is a dequantize, a pl.nibbles, or a cast that takes numbers of 16 bits or fewer to a
// wider type that holds them all. The narrow values are its first operand. `op` may be null.
bool IsWidening(mlir::Operation* op);

// Whether `value` comes from constants by way of views and at least one widening, and nothing else.
bool IsWidenedConstant(mlir::Value value);

}  // namespace pliant::ir

#endif  // PLIANT_IR_WIDENING_H_
