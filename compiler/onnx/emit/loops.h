// Emits a pl.loop, for ONNX's loops and for the ops that are computed a step at a time.
#ifndef PLIANT_COMPILER_ONNX_EMIT_LOOPS_H_
#define PLIANT_COMPILER_ONNX_EMIT_LOOPS_H_

#include <optional>

#include "compiler/onnx/graph/node.h"

namespace pliant::onnx {

// What one iteration gives.
struct Turn {
  Tensors carried;  // Of the types and ranks that they started with
  // Each has the same dims in every iteration, even if those come from data.
  Tensors stacked = {};
  Tensors joined = {};  // Lists of any length
  Expr continues = {};  // Null is always.
  // If given, for each of `stacked`, the sizes that its dims from data have when nothing runs.
  std::vector<std::vector<int64_t>> sizes_when_empty = {};
};

// It may be called several times, as the loop finds out which dims change.
using LoopBody = llvm::function_ref<absl::StatusOr<Turn>(Expr iteration, const Tensors& carried)>;

// Runs `body` up to `trips` times, if `enters`. Gives the last carried values, and the others of
// all iterations, stacked on a new first axis or joined. Absent if the body cannot run without an
// error, in which case the call checks that it does not.
absl::StatusOr<std::optional<Turn>> EmitLoop(const Node& node, Expr trips, Expr enters,
                                             const Tensors& inits, LoopBody body);

// The i64 list 1, 2, 4, ..., and how many of those are below `size`.
Tensor PowersOfTwo(Builder& builder);
Expr DoublingsToReach(Builder& builder, Expr size);

// EmitLoop for a body that is always entered, and whose failure is the node's.
absl::StatusOr<Turn> Repeat(const Node& node, Expr trips, const Tensors& inits, LoopBody body);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_EMIT_LOOPS_H_
