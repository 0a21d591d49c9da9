// How each op passes on the batch and the positions of its operands.
#ifndef PLIANT_COMPILER_PADDING_PROOF_STEPS_H_
#define PLIANT_COMPILER_PADDING_PROOF_STEPS_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/padding/proof/layout.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace pliant::padding {

// An op that need only be computed at tokens.
struct Step {
  Layout result;
  // Absent for an operand that is used whole, as weights are.
  std::vector<std::optional<Layout>> operands;
  // Whether it relates a sequence's rows to each other. If not, it takes each row by itself.
  bool needs_sequence = false;

  // Whether its result has padding. If not, the result is whole and exact.
  bool has_positions() const { return Count(result, Role::kPosition) > 0; }
};

// Why padding cannot be skipped, as a phrase.
inline absl::Status Refusal(absl::string_view reason) {
  return absl::FailedPreconditionError(reason);
}

// The rules that hold whatever the mask. A proof adds what lets an op combine a sequence's rows.
class StepRules {
 public:
  virtual ~StepRules() = default;

 protected:
  // `steps` are the proof's, which adds what Follow gives.
  StepRules(const shape::ConstraintGraph& facts, llvm::DenseMap<Operation*, Step>& steps)
      : facts_(facts), steps_(steps) {}

  // For an op with an operand that has positions.
  absl::StatusOr<Step> Follow(Operation* op);

  // Null unless `value` has positions.
  virtual const Layout* LayoutOf(Value value) const = 0;
  // Whether `slice`, which cuts `axis`, is taken as reading one token of each sequence.
  virtual bool ReadsOnePosition(ir::SliceOp /*slice*/, int64_t /*axis*/) { return false; }
  // Both refuse an op that sums over positions, unless it is proved to ignore the padded ones.
  virtual absl::Status CombinePositions(ir::ReduceOp /*reduce*/, const Layout& /*input*/,
                                        int64_t /*axis*/) {
    return Refusal(kCombines);
  }
  virtual absl::Status CombinePositions(ir::MatmulOp /*matmul*/, const Layout& /*left*/,
                                        const Layout& /*right*/) {
    return Refusal(kCombines);
  }

  const shape::ConstraintGraph& facts_;
  llvm::DenseSet<Value> open_broadcasts_;

 private:
  static constexpr const char* kCombines = "combines the rows of a sequence";

  Layout LayoutOrPlain(Value value) const;
  absl::StatusOr<Axis> CommonAxis(llvm::ArrayRef<std::pair<Value, int64_t>> uses) const;
  absl::StatusOr<Axis> CommonAxis(mlir::ValueRange values, int64_t axis) const;
  bool IsOpen(Value value, int64_t axis) const;
  absl::StatusOr<Step> Resized(Operation* op, llvm::function_ref<bool(int64_t)> keeps) const;

  absl::StatusOr<Step> StepOfPointwise(Operation* op);
  absl::StatusOr<Step> StepOf(ir::BroadcastOp broadcast);
  absl::StatusOr<Step> StepOf(ir::SliceOp slice);
  absl::StatusOr<Step> StepOf(ir::ReshapeOp reshape) const;
  absl::StatusOr<Step> StepOf(ir::TransposeOp transpose) const;
  absl::StatusOr<Step> StepOf(ir::ConcatOp concat) const;
  absl::StatusOr<Step> StepOf(ir::ReduceOp reduce);
  absl::StatusOr<Step> StepOf(ir::MatmulOp matmul);

  llvm::DenseMap<Operation*, Step>& steps_;
};

// The input of a broadcast that makes `value` the same for all tokens, as a bias is; or null.
Value SharedByTokens(Value value, const Layout& layout);

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_PROOF_STEPS_H_
