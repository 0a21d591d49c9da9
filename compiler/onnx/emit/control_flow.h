// Emits pl.if and pl.loop, for ONNX's control flow and for ops that are computed a step at a time.
#ifndef PLIANT_COMPILER_ONNX_EMIT_CONTROL_FLOW_H_
#define PLIANT_COMPILER_ONNX_EMIT_CONTROL_FLOW_H_

#include <memory>
#include <optional>

#include "compiler/onnx/graph/node.h"

namespace pliant::onnx {

// The block of a branch or of a loop's body, while it is being imported.
//
// It becomes a region or is thrown away. One that contradicts the facts is no error, because it may
// never run: it becomes a check that it does not.
class Region {
 public:
  // It runs where `condition` holds.
  Region(Builder& builder, Expr condition);

  Scope& scope() { return scope_; }
  bool reachable() const { return reachable_; }
  bool contradicts() const { return contradiction_.has_value(); }

  // Calls `emit` inside the region. A contradiction there is no error.
  absl::Status Fill(llvm::function_ref<absl::Status()> emit);

  // Requires `skipped` outside the region, in the name of the node that would fail inside it.
  void RequireSkipped(Expr skipped);

  // Whether `outside` means something outside the region, and equals `inside` in it.
  bool Exports(Expr inside, Expr outside) const {
    return !scope_.Owns(outside) && scope_.facts.ProvesEqual(inside, outside);
  }

  template <typename Terminator, typename... Args>
  void MoveInto(mlir::Region& region, const Args&... args) {
    builder_.set_scope(scope_);
    builder_.Create<Terminator>(args...);
    builder_.set_scope(outer_);
    region.push_back(block_.release());
  }

 private:
  Builder& builder_;
  Scope& outer_;
  std::unique_ptr<mlir::Block> block_;
  Scope scope_;
  bool reachable_;
  std::optional<Contradiction> contradiction_;
};

// A new dim symbol, which is added to `symbols`.
Expr FreshDim(Builder& builder, absl::string_view stem, Dims& symbols);

// Emits one side into the builder's scope, and may be called for it more than once.
using BranchBody = llvm::function_ref<absl::StatusOr<Values>(bool taken)>;

// A pl.if, unless only one side can run. Where the sides differ in rank, `condition` is assumed.
absl::StatusOr<Values> EmitBranches(const Node& node, Expr condition, BranchBody body);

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

#endif  // PLIANT_COMPILER_ONNX_EMIT_CONTROL_FLOW_H_
