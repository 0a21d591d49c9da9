// Moves quantised integers of 4 or 8 bits between a signed type and the unsigned one of its width.
//
// Flipping the top bit moves every number by half the range. Values and their zero point move
// together, so their difference stays.
#ifndef PLIANT_COMPILER_TRANSFORMS_WEIGHTS_SIGNEDNESS_H_
#define PLIANT_COMPILER_TRANSFORMS_WEIGHTS_SIGNEDNESS_H_

#include "ir/ops.h"

namespace pliant::transforms {

// `value` in the other type. The bit is flipped above the views of `value`, which is at compile
// time for a constant, and otherwise right at the producer.
mlir::Value FlipSign(mlir::Value value);

// Makes each dequantize that reads `value`, through views and gathers, read `flipped` instead,
// which is `value` in the other type and is defined before any use of it. What else reads
// such a gather gets its elements flipped back.
void DequantizeFlipped(mlir::Value value, mlir::Value flipped);

}  // namespace pliant::transforms

#endif  // PLIANT_COMPILER_TRANSFORMS_WEIGHTS_SIGNEDNESS_H_
