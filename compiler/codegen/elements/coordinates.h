// Where generated code is: what each loop variable stands for, which one runs along the lanes,
// and which lanes are active. Turns index expressions into values.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_COORDINATES_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_COORDINATES_H_

#include <deque>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/codegen/elements/builder.h"
#include "ir/indexing.h"

namespace pliant::codegen {

// Conditions over dims that would have given better code. A version may take them as its guard.
struct Wishes {
  shape::Dims no_broadcast;
  shape::Dims whole_vectors;
  shape::Dims narrow_indices;
};

// What a version may assume about addresses.
struct Addressing {
  // Whole tensors start on a multiple of this many bytes. 0 promises only the element's size.
  int64_t buffer_alignment = 0;
  // Divides and computes offsets in 32 bits. That is right only where Coordinates::needs() hold.
  bool narrow = false;
  // Whether whole vectors are so much faster than gathers and masks that they repay shuffles and
  // branches.
  bool prefers_whole_vectors = false;
};

class Coordinates {
 public:
  // Symbols that nothing binds are read from the array at `scalars`, in the order of scalars().
  Coordinates(Builder& builder, const shape::ConstraintGraph& facts, mlir::Value scalars,
              Addressing addressing = {});

  // What is bound or remembered during its life is forgotten after. Every region needs one.
  class Scope {
   public:
    explicit Scope(Coordinates& coordinates);
    ~Scope() { coordinates_.frames_.pop_back(); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Coordinates& coordinates_;
  };

  Builder& builder() { return builder_; }
  ir::Indexing& indexing() { return indexing_; }
  const shape::ConstraintGraph& facts() const { return indexing_.facts(); }
  const Addressing& addressing() const { return addressing_; }
  Wishes& wishes() { return wishes_; }
  const shape::Dims& needs() const { return needs_; }
  const shape::Dims& scalars() const { return scalar_symbols_; }

  // Notes that a schedule asked for what cannot be emitted. Emitting goes on, but the code is wrong
  // and must be dropped.
  void Fail(const char* why) { failure_ = why; }
  // Null if nothing has failed.
  const char* failure() const { return failure_; }

  // `variable` must not be bound already. One that is the constant 0 is ignored.
  void Bind(shape::Expr variable, mlir::Value value);
  // Lane l stands for `first` + l, and `first` is a multiple of the lane count.
  void BindLanes(shape::Expr variable, mlir::Value first, mlir::Value mask);
  // These three loops give their body a scope. This one is otherwise the builder's.
  void For(Number begin, Number end, int64_t step, llvm::function_ref<void(mlir::Value)> body);
  // Binds `variable` to each value in [begin, end) in turn.
  void ForEach(shape::Expr variable, Number begin, Number end, llvm::function_ref<void()> body);
  // The same in steps. Each turn is given what the one before it returned, and the first `start`.
  mlir::Value Fold(shape::Expr variable, Number begin, Number end, int64_t step, mlir::Value start,
                   llvm::function_ref<mlir::Value(mlir::Value)> body);

  // At least one lane is always active. A null mask has all.
  bool has_lanes() const { return frames_.back().has_lanes; }
  mlir::Value mask() const { return frames_.back().mask; }
  void SetMask(mlir::Value mask) { frames_.back().mask = mask; }

  // An i64, which is a vector if it differs among the lanes.
  mlir::Value Emit(shape::Expr expr) { return Evaluate(expr, Varies(expr)); }
  // Its value in lane 0, active or not. It must not use a variable that is bound to a vector.
  mlir::Value EmitFirst(shape::Expr expr) { return Evaluate(expr, false); }

  bool Varies(shape::Expr expr) const;
  // How much `expr` grows from each lane to the next, if that is the same for all of them.
  std::optional<shape::Expr> LaneStride(shape::Expr expr) const;

  // `offset`, which is below `count` wherever it is used, in as few bits as Addressing allows.
  mlir::Value NarrowOffset(mlir::Value offset, shape::Expr count);
  // What the address of a vector at `offset` in a whole tensor is a multiple of, or 0.
  uint32_t VectorAlignment(shape::Expr offset, int64_t element_bytes) const;

  // Values already emitted. One remembered with an empty index stands for every index.
  void Remember(mlir::Value tensor, ir::Index index, mlir::Value value);
  mlir::Value Recall(const ir::Element& element) const;

 private:
  struct Frame {
    bool has_lanes = false;
    shape::Expr lane_variable;
    mlir::Value mask;
    // By whether the value is wanted for all lanes.
    absl::flat_hash_map<std::pair<shape::Expr, bool>, mlir::Value> exprs;
    absl::flat_hash_map<std::pair<void*, ir::Index>, mlir::Value> elements;
  };

  mlir::Value Find(shape::Expr expr, bool all_lanes) const;
  mlir::Value Evaluate(shape::Expr expr, bool all_lanes);
  mlir::Value EvaluateOperation(shape::Expr expr, mlir::ValueRange operands);
  void NeedNarrow(shape::Expr bound);
  mlir::Value LoadScalar(shape::Expr symbol);

  Builder& builder_;
  ir::Indexing indexing_;
  mlir::Value scalars_;
  shape::Dims scalar_symbols_;
  Addressing addressing_;
  Wishes wishes_;
  shape::Dims needs_;
  const char* failure_ = nullptr;
  absl::flat_hash_map<shape::Expr, shape::Expr> magnitudes_;
  std::deque<Frame> frames_;
};

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_COORDINATES_H_
