// The ops of the `pl` dialect. ops.td says what each means, and interfaces.h what it can be asked.
//
// A model is one pl.model. Its dims are expressions, and nothing broadcasts unless an op says so.
// This one doubles a list of at most 512 numbers:
//
//   pl.model(%x "x": !pl.tensor<f32[n]>) -> ["y"] {
//     pl.check <"n <= 512"> else "has {0} elements" <n>
//     %y = pl.map add %x, %x : (!pl.tensor<f32[n]>, !pl.tensor<f32[n]>) -> !pl.tensor<f32[n]>
//     pl.yield %y : !pl.tensor<f32[n]>
//   }
//
// In C++ the sum is `MapOp::create(builder, location, MapKind::kAdd, mlir::ValueRange{x, x})`.
#ifndef PLIANT_IR_OPS_H_
#define PLIANT_IR_OPS_H_

#include <string>

#include "ir/interfaces.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#define GET_OP_CLASSES
#include "ir/ops.h.inc"

namespace pliant::ir {

// Whether `op` can meet bad data, such as an index outside its table, and so fail a call.
bool MayFault(mlir::Operation* op);

// Replaces each expression in the attributes of `op` by what `replace` returns for it.
void ReplaceExprs(Primitive op, llvm::function_ref<shape::Expr(shape::Expr)> replace);
// Whether any of those expressions is not a constant.
bool UsesSymbols(Primitive op);

// Returns the map that computes `value` if it is of that kind, and null otherwise.
MapOp MapOfKind(mlir::Value value, MapKind kind);
// These go up from `value`, and return the first value that is not a view, or not a reshape.
mlir::Value BehindViews(mlir::Value value);
mlir::Value BehindReshapes(mlir::Value value);
// Returns the only element of a constant, seen through reshapes and broadcasts, or else null.
DataAttr SplatOf(mlir::Value value);

// These build nothing if `value` already has `dims`.
mlir::Value ReshapeTo(mlir::OpBuilder& builder, mlir::Location location, mlir::Value value,
                      llvm::ArrayRef<shape::Expr> dims);
mlir::Value BroadcastTo(mlir::OpBuilder& builder, mlir::Location location, mlir::Value value,
                        llvm::ArrayRef<shape::Expr> dims);

// An op's location holds its origin, such as "node '/Add_1' (Add)", which errors then name.
mlir::Location OriginLocation(mlir::MLIRContext* context, llvm::StringRef origin);
std::string OriginOf(mlir::Operation* op);

}  // namespace pliant::ir

#endif  // PLIANT_IR_OPS_H_
