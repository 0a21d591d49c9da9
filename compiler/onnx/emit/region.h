// The block of a branch or of a loop's body, while it is being imported.
//
// It becomes a region or is thrown away. One that contradicts the facts is no error, because it may
// never run: it becomes a check that it does not.
#ifndef PLIANT_COMPILER_ONNX_EMIT_REGION_H_
#define PLIANT_COMPILER_ONNX_EMIT_REGION_H_

#include <memory>
#include <optional>

#include "compiler/onnx/emit/builder.h"

namespace pliant::onnx {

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

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_EMIT_REGION_H_
