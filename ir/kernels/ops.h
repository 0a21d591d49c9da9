// The ops of the `pk` dialect, which ops.td describes.
//
// A kernel stands beside the model that launches it, so no pass over a model sees its ops. This one
// writes each program's number to its own element:
//
//   pk.kernel @number ["out"] {
//   ^bb0(%out: !pk.array<i64>):
//     %id = pk.program_id 0 : !pl.tensor<i64[]>
//     %on = pl.constant <bool [1]> : !pl.tensor<bool[]>
//     pk.store %out, %id, %on, %id
//         : !pk.array<i64>, !pl.tensor<i64[]>, !pl.tensor<bool[]>, !pl.tensor<i64[]>
//     pk.yield
//   }
#ifndef PLIANT_IR_KERNELS_OPS_H_
#define PLIANT_IR_KERNELS_OPS_H_

#include <array>
#include <string>
#include <vector>

#include "ir/kernels/dialect.h.inc"
#include "ir/ops.h"
#include "mlir/IR/SymbolTable.h"
#define GET_TYPEDEF_CLASSES
#include "ir/kernels/types.h.inc"
#define GET_OP_CLASSES
#include "ir/kernels/ops.h.inc"

namespace pliant::ir::pk {

inline constexpr int64_t kMostElementsInBlock = 1 << 20;

// A block's rows and columns. One of rank 1 is a row.
using Extents = std::array<int64_t, 2>;
Extents ExtentsOf(mlir::Value block);
inline int64_t CountOf(mlir::Value block) { return ExtentsOf(block)[0] * ExtentsOf(block)[1]; }
// Whether it has one element, whatever its rank.
inline bool IsScalar(mlir::Value block) { return CountOf(block) == 1; }

// The launch must be in a module.
KernelOp KernelOf(LaunchOp launch);
// What a result of a launch starts as. Null for zeros, and for the result of any other op.
mlir::Value StartOf(mlir::Value result);

// What loads and stores have in common.
struct Access {
  explicit Access(mlir::Operation* load_or_store) : op(load_or_store) {}

  mlir::BlockArgument array() const { return mlir::cast<mlir::BlockArgument>(op->getOperand(0)); }
  mlir::Value offsets() const { return op->getOperand(1); }
  mlir::Value mask() const { return op->getOperand(2); }
  DType dtype() const { return DTypeOf(op->getOperand(3)); }

  // Such as "at kernels.py:12:5", which follows the origin of the launch in an error.
  std::string Place() const;
  // The rest of that error. {0} stands for the offset, and {1} for the array's length.
  std::string FaultMessage() const;

  mlir::Operation* op;
};

// In the order of the text. Fault site N belongs to the one at N - 1.
std::vector<Access> AccessesOf(KernelOp kernel);
// Whether `op`, or an op inside it, stores to `array`.
bool StoresTo(mlir::Operation* op, mlir::Value array);

}  // namespace pliant::ir::pk

#endif  // PLIANT_IR_KERNELS_OPS_H_
