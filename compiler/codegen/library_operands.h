// Finds the operands of a library's matmul in a fusion, and how much of the epilogue it can take.
#ifndef PLIANT_COMPILER_CODEGEN_LIBRARY_OPERANDS_H_
#define PLIANT_COMPILER_CODEGEN_LIBRARY_OPERANDS_H_

#include <cstdint>
#include <optional>

#include "compiler/codegen/version_builder.h"

namespace pliant::codegen {

// As in proto::MatmulCall.
struct Place {
  void Write(ExprIds id, proto::MatmulCall::Place& to) const {
    to.set_buffer(buffer);
    to.set_offset(id(offset));
  }

  int64_t buffer = 0;
  shape::Expr offset;
};

// An element of a fusion's operand whose offset is linear in some variables.
struct Strided {
  Place place;  // Where all the variables are 0
  shape::Dims strides;
};

std::optional<Strided> AsStrided(const ir::Element& viewed, llvm::ArrayRef<shape::Expr> variables,
                                 const ir::Indexing& indexing);

// These follow `value` through the reshapes and copies that are its only use.

// The map of this kind that then uses it, if nothing else does; or null.
ir::MapOp OnlyUser(mlir::Value value, ir::MapKind kind);
// What such a map of two operands takes beside it.
mlir::Value OtherOperand(ir::MapOp map, mlir::Value value);
// Whether it is a result of the fusion, and nothing else.
bool IsResult(mlir::Value value);
// Where a library writes it: to that result, or else to the workspace, for the launches that
// follow.
Place PlaceOfResult(VersionBuilder& version, mlir::Value value);

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_LIBRARY_OPERANDS_H_
