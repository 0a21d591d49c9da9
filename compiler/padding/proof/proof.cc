// The proof finds no mask, and the model compiles as it would without this pass, if the model has:
//
// - an op that mixes positions without the mask, such as a convolution along the sequence;
// - an op that mixes sequences, such as dynamic quantisation;
// - a slice of several positions, or a gather whose indices come from a layer's result;
// - inputs whose dims are not proved equal to the mask's, as in a decoder with past keys;
// - an output of attention weights.
//
// It finds the mask, but cannot bound the activations, if:
//
// - the weights hold NaN or an infinity, or allow a score near the mask's constant. Beside a mask
//   of -10,000, each score must be within about 4,900 of 0;
// - a norm has no epsilon, or scales the row and its mean separately, as `x * s - mean * s` does;
// - a padded query sees no key under a window of -inf, and its NaN reaches another layer.
#include "compiler/padding/proof/proof.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/padding/proof/mask_reader.h"
#include "compiler/padding/proof/outputs.h"
#include "compiler/padding/proof/phases.h"
#include "compiler/padding/ranges/row_statistics.h"
#include "compiler/transforms/rewrite.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "shape_analysis/status.h"

namespace pliant::padding {
namespace {

// Follows the layouts through the model, for one guess at the mask and at the order of the rows.
class Prover : public StepRules {
 public:
  Prover(const Problem& problem, const Guess& guess)
      : StepRules(problem.facts, proof_.steps),
        ranges_(guess.mask, problem.facts, problem.constants, guess.rigor, guess.input_limit),
        reader_(guess.mask, ranges_) {
    proof_.guess = guess;
    if (guess.starts_with_token) reader_.AssumeToken(facts_.context().Constant(0));
  }

  absl::StatusOr<Proof> Run(ir::ModelOp model) {
    PLIANT_RETURN_IF_ERROR(VisitAll(model));
    if (proof_.steps.empty())
      return Refusal("no matmul is proved to have a row for each element of a mask");
    if (masked_ops_.empty()) return Refusal("no input acts as the key mask of an attention");
    if (DropUnmaskedStarts()) PLIANT_RETURN_IF_ERROR(VisitAll(model));
    for (auto [name, value] :
         llvm::zip_equal(model.getOutputNames().getAsValueRange<mlir::StringAttr>(),
                         model.getBody()->getTerminator()->getOperands())) {
      const absl::Status status = AddOutput(value, reader_, proof_);
      if (!status.ok())
        return Refusal(absl::StrCat("output '", name.str(), "' ", status.message()));
    }
    PLIANT_RETURN_IF_ERROR(RequireUnsignedZeros(*model.getBody()));
    PLIANT_RETURN_IF_ERROR(AssignPhases(*model.getBody(), proof_));
    FindLimited(*model.getBody());
    proof_.positions = reader_.assumed_tokens();
    return std::move(proof_);
  }

  std::pair<int64_t, int64_t> progress() const { return {masked_ops_.size(), proof_.steps.size()}; }

 private:
  const Layout* LayoutOf(Value value) const override {
    const Step* step = proof_.StepWithPositions(value);
    return step == nullptr ? nullptr : &step->result;
  }

  absl::Status VisitAll(ir::ModelOp model) {
    proof_.steps.clear();
    proof_.unpacking.clear();
    after_steps_.clear();
    open_broadcasts_.clear();
    masked_ops_.clear();
    for (Operation& op : model.getBody()->without_terminator()) {
      ranges_.Add(&op);
      const absl::Status status = Visit(&op);
      if (!status.ok()) return Refusal(absl::StrCat(ir::OriginOf(&op), " ", status.message()));
    }
    return absl::OkStatus();
  }

  // Rows that never meet the mask may only happen to be as many as the tokens. Returns whether any
  // steps were of that kind.
  bool DropUnmaskedStarts() {
    llvm::EquivalenceClasses<const void*> groups;
    const auto key = [](Operation* op) { return op->getResult(0).getAsOpaquePointer(); };
    for (const auto& [op, step] : proof_.steps) {
      for (auto [operand, layout] : llvm::zip_equal(op->getOperands(), step.operands)) {
        const bool is_start = layout && mlir::isa<ir::MatmulOp>(op) && !step.needs_sequence;
        if (is_start || LayoutOf(operand)) groups.unionSets(key(op), operand.getAsOpaquePointer());
      }
    }
    llvm::DenseSet<const void*> masked;
    for (Operation* op : masked_ops_) masked.insert(groups.getLeaderValue(key(op)));
    for (const auto& [op, step] : proof_.steps) {
      if (!masked.contains(groups.getLeaderValue(key(op)))) false_starts_.insert(op);
    }
    return !false_starts_.empty();
  }

  // Where the packed path puts back +0, the dense path may have -0. The two are equal numbers, and
  // only a division, a power or a custom operator can tell them apart.
  absl::Status RequireUnsignedZeros(mlir::Block& block) const {
    if (proof_.guess.rigor == Rigor::kHopeful) return absl::OkStatus();
    llvm::DenseSet<Value> may_differ;
    const auto differs = [&](Value value) { return may_differ.contains(value); };
    for (Operation& op : block.without_terminator()) {
      const bool is_source = mlir::isa<ir::ReduceOp>(op) && proof_.unpacking.contains(&op);
      if (!is_source && llvm::none_of(op.getOperands(), differs)) continue;
      auto map = mlir::dyn_cast<ir::MapOp>(op);
      const auto is = [&](MapKind kind) { return map && map.getKind() == kind; };
      if (!mlir::isa<ir::Primitive>(op) || (is(MapKind::kDiv) && differs(op.getOperand(1))) ||
          (is(MapKind::kPow) && differs(op.getOperand(0)) &&
           ranges_.Of(op.getOperand(1)).low < 0)) {
        return Refusal(absl::StrCat(ir::OriginOf(&op), " can tell the sign of a zero at padding"));
      }
      const Value result = op.getResult(0);
      if (ir::IsFloat(ir::DTypeOf(result)) && ranges_.Of(result).MayBe(0) && !is(MapKind::kAbs) &&
          !RootOfSquare(result)) {
        may_differ.insert(result);
      }
    }
    return absl::OkStatus();
  }

  void FindLimited(mlir::Block& block) {
    llvm::DenseSet<Value> bounded = reader_.values_read();
    const auto is_limited = [&](Value value) {
      return mlir::isa<mlir::BlockArgument>(value) && value != proof_.mask().input &&
             ir::IsFloat(ir::DTypeOf(value));
    };
    for (Operation& op : llvm::reverse(block)) {
      if (op.getNumResults() == 0 || !bounded.contains(op.getResult(0))) continue;
      auto gather = mlir::dyn_cast<ir::GatherOp>(op);
      if (gather && is_limited(gather.getInput()) && !after_steps_.contains(gather)) {
        proof_.limited.insert(gather);
        bounded.insert_range(gather.getIndices());
      } else {
        bounded.insert_range(op.getOperands());
      }
    }
    for (Value input : block.getArguments()) {
      if (is_limited(input) && bounded.contains(input)) proof_.limited.insert(input);
    }
  }

  absl::Status Visit(Operation* op) {
    if (IsAfterSteps(op->getOperands())) after_steps_.insert(op);
    if (PicksRows(op) || ReducesZeroedRows(op)) {
      open_broadcasts_.erase(op->getOperand(0));
      proof_.unpacking.insert(op);
      if (mlir::isa<ir::ReduceOp>(op)) masked_ops_.push_back(op->getOperand(0).getDefiningOp());
      return absl::OkStatus();
    }
    Step step;
    if (llvm::any_of(op->getOperands(), [&](Value operand) { return LayoutOf(operand); })) {
      PLIANT_ASSIGN_OR_RETURN(step, Follow(op));
    } else if (const std::optional<Step> first = Start(op)) {
      step = *first;
    } else {
      return absl::OkStatus();
    }
    if (Count(step.result, Role::kBatch) != (proof_.mask().batch().Is(1) ? 0 : 1)) {
      return Refusal("mixes the sequences of a batch");
    }
    if (Count(step.result, Role::kPosition) > 2) return Refusal("relates three positions");
    step.needs_sequence |= Count(step.result, Role::kPosition) == 2;
    proof_.steps[op] = std::move(step);
    after_steps_.insert(op);
    return absl::OkStatus();
  }

  bool IsAfterSteps(mlir::ValueRange values) const {
    return llvm::any_of(values,
                        [&](Value value) { return after_steps_.contains(value.getDefiningOp()); });
  }

  // Absent unless the value has a row for each token.
  std::optional<int64_t> SequenceAxisOf(Value value) const {
    return LayoutOf(value) == nullptr ? std::nullopt : SequenceAxis(*LayoutOf(value));
  }

  bool PicksRows(Operation* op) const {
    auto gather = mlir::dyn_cast<ir::GatherOp>(op);
    if (!gather || IsAfterSteps(gather.getIndices())) return false;
    const std::optional<int64_t> axis = SequenceAxisOf(gather.getInput());
    return axis && gather.getSources()[*axis] < 0 && !MayPickForEachPosition(gather);
  }

  // Then its result would have padding of its own.
  bool MayPickForEachPosition(ir::GatherOp gather) const {
    const Expr length = proof_.mask().length();
    Expr picks = length.context().Constant(1);
    for (auto [axis, dim] : llvm::enumerate(ir::DimsOf(gather))) {
      if (!llvm::is_contained(gather.getSources(), static_cast<int64_t>(axis))) picks = picks * dim;
    }
    return picks.Uses(length) || facts_.ProvesEqual(Mod(picks, length), picks * 0);
  }

  // A sum is not changed by the zeros, and so is left to the loop over the sequences.
  bool ReducesZeroedRows(Operation* op) {
    auto reduce = mlir::dyn_cast<ir::ReduceOp>(op);
    if (!reduce || reduce.getKind() == ir::ReduceKind::kSum) return false;
    const Value input = reduce.getInput();
    const std::optional<int64_t> axis = SequenceAxisOf(input);
    return axis && llvm::is_contained(reduce.getAxes(), *axis) &&
           reader_.At(input, *LayoutOf(input), *axis, reader_.padding()).Is(0);
  }

  // Takes the rows of a matmul by weights as tokens, if there are as many. If they are in another
  // order, the mask hides other rows and the rest of the proof fails.
  std::optional<Step> Start(Operation* op) const {
    auto matmul = mlir::dyn_cast<ir::MatmulOp>(op);
    const Mask& mask = proof_.mask();
    if (!matmul || matmul.getType().rank() != 2 || false_starts_.contains(op) ||
        !facts_.ProvesEqual(matmul.getType().dim(0), mask.batch() * mask.length())) {
      return std::nullopt;
    }
    Axis rows = AxisOf(Role::kBatch, mask.batch());
    rows.push_back({Role::kPosition, mask.length()});
    if (proof_.guess.is_time_major) std::ranges::reverse(rows);
    const auto with_rows = [&](Value value) {
      return Layout{rows, AxisOf(Role::kPlain, ir::DimsOf(value)[1])};
    };
    return Step{with_rows(matmul), {with_rows(matmul.getLhs()), std::nullopt}};
  }

  bool ReadsOnePosition(ir::SliceOp slice, int64_t axis) override {
    const bool reads_one =
        (*LayoutOf(slice.getInput()))[axis] == AxisOf(Role::kPosition, proof_.mask().length()) &&
        facts_.Proves(shape::LessEqual(slice.getType().dim(axis), 1));
    if (reads_one) reader_.AssumeToken(slice.getStarts()[axis]);
    return reads_one;
  }

  absl::Status CombinePositions(ir::ReduceOp reduce, const Layout& layout, int64_t axis) override {
    if (!IgnoresPadding(reduce, layout, axis)) return UsesPadding();
    masked_ops_.push_back(reduce);
    return absl::OkStatus();
  }

  bool IgnoresPadding(ir::ReduceOp reduce, const Layout& layout, int64_t axis) {
    if (Count(layout[axis], Role::kPosition) != 1) return false;
    const auto at = [&](Expr key) { return reader_.At(reduce.getInput(), layout, axis, key); };
    const Bounds hidden = at(reader_.padding());
    Bounds result = at(reader_.token());
    if (reduce.getKind() == ir::ReduceKind::kSum) {
      // A padded query may be NaN where no token is.
      if (result.IsFinite() && result.low >= 0) reader_.Learn(reduce, {0, INFINITY});
      return hidden.Is(0);
    }
    if (reduce.getKind() != ir::ReduceKind::kMax || hidden.may_be_nan) return false;
    // A causal mask or a window may hide any key but the query itself.
    const auto least_maximum = [&](Expr query) {
      shape::Dims keys = reader_.assumed_tokens();
      keys.push_back(reader_.token());
      if (Count(layout, Role::kPosition) == 2) keys.push_back(query);
      double least = -INFINITY;
      for (Expr key : keys) {
        least = std::max(least, reader_.At(reduce.getInput(), layout, axis, key, query).low);
      }
      return least;
    };
    result.low = least_maximum(reader_.query());
    reader_.Learn(reduce, result);
    ranges_.Narrow(reduce,
                   {std::min(result.low, least_maximum(reader_.padding())), INFINITY, true});
    return hidden.high < result.low || hidden.Is(-INFINITY);
  }

  absl::Status CombinePositions(ir::MatmulOp matmul, const Layout& left,
                                const Layout& right) override {
    const int64_t rows = matmul.getType().rank() - 2;
    const Bounds x = reader_.At(matmul.getLhs(), left, rows + 1, reader_.padding());
    const Bounds y = reader_.At(matmul.getRhs(), right, rows, reader_.padding());
    const bool is_zero = (x.Is(0) && y.IsFinite()) || (y.Is(0) && x.IsFinite());
    if (!is_zero || Count(right[rows], Role::kPosition) != 1) return UsesPadding();
    masked_ops_.push_back(matmul);
    return absl::OkStatus();
  }

  absl::Status UsesPadding() const {
    return Refusal(
        proof_.guess.rigor == Rigor::kHopeful
            ? "combines the rows of a sequence, and no mask is proved to hide its padding"
            : "combines the rows of a sequence, and the weights do not prove that padded rows are "
              "finite, and small enough for the mask to hide them");
  }

  Ranges ranges_;
  MaskReader reader_;
  Proof proof_;
  std::vector<Operation*> masked_ops_;
  llvm::DenseSet<Operation*> false_starts_;
  llvm::DenseSet<Operation*> after_steps_;  // The steps, and all that depends on one
};

}  // namespace

const Step* Proof::StepWithPositions(Value value) const {
  const auto found = steps.find(value.getDefiningOp());
  return found != steps.end() && found->second.has_positions() ? &found->second : nullptr;
}

llvm::SmallVector<ir::GatherOp> Proof::Picks() const {
  llvm::SmallVector<ir::GatherOp> gathers;
  for (Operation* op : unpacking) {
    if (auto gather = mlir::dyn_cast<ir::GatherOp>(op)) gathers.push_back(gather);
  }
  return gathers;
}

Attempt Prove(const Problem& problem, const Guess& guess) {
  Prover prover(problem, guess);
  return {prover.Run(problem.model), prover.progress()};
}

}  // namespace pliant::padding
