// A plain interpreter of the IR: the tests' oracle, and what folds constants.
//
// It shares no code with the code generator. Floats are computed, summed and multiplied in double,
// and rounded once for each op.
//
// Bad data (an input of the wrong shape, a failed check, an index outside its table, a zero
// divisor) is kInvalidArgument, and a tensor of over 4 GiB is kResourceExhausted. IR whose dims
// turn out not to fit each other is kInternal.
#ifndef PLIANT_COMPILER_REFERENCE_INTERPRETER_H_
#define PLIANT_COMPILER_REFERENCE_INTERPRETER_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/reference/array.h"
#include "ir/ops.h"
#include "shape_analysis/substitute.h"

namespace pliant::reference {

// Runs a model, fused or not. Inputs are in the model's order, and one that is left out takes its
// default. Outputs may share elements with the inputs and with the model's constants.
absl::StatusOr<std::vector<Array>> RunWithDefaults(ir::ModelOp model,
                                                   llvm::ArrayRef<std::optional<Array>> inputs);
absl::StatusOr<std::vector<Array>> Run(ir::ModelOp model, llvm::ArrayRef<Array> inputs);

// The result of one primitive op. `symbols` has a value for each symbol in its result type and its
// attributes. Its operands' types are not looked at.
absl::StatusOr<Array> Evaluate(mlir::Operation* op, llvm::ArrayRef<Array> operands,
                               const shape::Assignment& symbols = {});

// A pl.map with a result of `dtype`, without an op. The operands have equal dims.
absl::StatusOr<Array> EvaluateMap(ir::MapKind kind, ir::DType dtype,
                                  llvm::ArrayRef<Array> operands);

// A pl.broadcast, without an op.
absl::StatusOr<Array> EvaluateBroadcast(const Array& input, const std::vector<int64_t>& dims);

}  // namespace pliant::reference

#endif  // PLIANT_COMPILER_REFERENCE_INTERPRETER_H_
