// Bounds a matmul by the lengths of its rows and columns.
//
// A norm's row has a known length. Its scale and shift turn that ball into an ellipsoid, and a
// head's columns of a projection stretch it by at most their spectral norm. So the weights alone
// bound each head's queries and keys, and with them its scores.
#ifndef PLIANT_COMPILER_PADDING_RANGES_LENGTHS_H_
#define PLIANT_COMPILER_PADDING_RANGES_LENGTHS_H_

#include "compiler/padding/ranges/ranges.h"

namespace pliant::padding {

// A bound on the length of a row of the left operand times that of a column that it meets. Both
// operands must be finite. The answer may be infinite.
double GreatestLengthProduct(ir::MatmulOp matmul, const Ranges& ranges);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_RANGES_LENGTHS_H_
