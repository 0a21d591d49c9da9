#include "compiler/padding/proof/rowwise.h"

#include "compiler/padding/proof/steps.h"
#include "compiler/transforms/rewrite.h"

namespace pliant::padding {
namespace {

class RowProver : public StepRules {
 public:
  RowProver(const shape::ConstraintGraph& facts, Extents extents)
      : StepRules(facts, steps_), extents_(extents) {}

  std::optional<Rowwise> Run(mlir::Block& body) {
    Rowwise proof = {extents_};
    for (const Value operand : body.getArguments()) {
      if (!ir::TypeOf(operand).staticDims()) operands_[operand] = LayoutByDims(operand);
      if (!AddLayout(operand, proof)) return std::nullopt;
    }
    for (Operation& op : body.without_terminator()) {
      // A size is another where several calls go together.
      if (ir::UsesSymbols(mlir::cast<ir::Primitive>(op))) return std::nullopt;
      if (llvm::none_of(op.getOperands(), [&](Value operand) { return LayoutOf(operand); }))
        continue;
      const absl::StatusOr<Step> step = Follow(&op);
      if (!step.ok() || step->needs_sequence || !IsOfTokens(step->result) ||
          !ReadsOnlyItsRow(&op, *step))
        return std::nullopt;
      steps_[&op] = *step;
    }
    for (const Value result : body.getTerminator()->getOperands()) {
      if (LayoutOf(result) == nullptr || !AddLayout(result, proof)) return std::nullopt;
    }
    return proof;
  }

 private:
  const Layout* LayoutOf(Value value) const override {
    if (const auto found = operands_.find(value); found != operands_.end()) return &found->second;
    const auto found = steps_.find(value.getDefiningOp());
    return found == steps_.end() ? nullptr : &found->second.result;
  }

  // A guess. If the rows are really in another order, they are either all in it, or a rule refuses.
  Layout LayoutByDims(Value value) const {
    Layout layout;
    for (Expr dim : ir::DimsOf(value)) {
      Axis& axis = layout.emplace_back();
      for (const Factor& factor :
           {Factor{Role::kBatch, extents_.batch}, {Role::kPosition, extents_.length}}) {
        const std::optional<Expr> rest = transforms::ExactQuotient(dim, factor.extent, facts_);
        if (factor.extent.Is(1) || !rest) continue;
        axis.push_back(factor);
        dim = *rest;
      }
      llvm::append_range(axis, AxisOf(Role::kPlain, dim));
    }
    return layout;
  }

  bool IsOfTokens(const Layout& layout) const {
    const auto is_fixed = [](const Factor& factor) {
      return factor.role != Role::kPlain || factor.extent.constant();
    };
    return Count(layout, Role::kPosition) == 1 &&
           Count(layout, Role::kBatch) == (extents_.batch.Is(1) ? 0 : 1) &&
           llvm::all_of(FactorsOf(layout), is_fixed);
  }

  bool AddLayout(Value value, Rowwise& proof) const {
    const Layout* layout = LayoutOf(value);
    proof.layouts.push_back(layout == nullptr ? std::nullopt : std::optional(*layout));
    return layout == nullptr || IsOfTokens(*layout);
  }

  // An operand without rows of its own must be the same for all of them, at every size.
  bool ReadsOnlyItsRow(Operation* op, const Step& step) const {
    return llvm::all_of(op->getOpOperands(), [&](mlir::OpOperand& operand) {
      if (LayoutOf(operand.get()) != nullptr) return true;
      const size_t number = operand.getOperandNumber();
      const bool is_whole = number >= step.operands.size() || !step.operands[number];
      const Value source =
          is_whole ? operand.get() : SharedByTokens(operand.get(), *step.operands[number]);
      return source && IsFixed(source);
    });
  }

  static bool IsFixed(Value value) {
    Operation* op = value.getDefiningOp();
    return ir::TypeOf(value).staticDims() &&
           (op == nullptr || llvm::all_of(op->getOperands(), IsFixed));
  }

  const Extents extents_;
  llvm::DenseMap<Value, Layout> operands_;
  llvm::DenseMap<Operation*, Step> steps_;
};

}  // namespace

std::optional<Rowwise> ProveRowwise(ir::FusionOp fusion) {
  const shape::ConstraintGraph facts(ir::ExprsOf(fusion.getContext()));
  const Expr count = ir::TypeOf(fusion.getResult(0)).elementCount();
  const absl::Span<const Expr> symbols = count.symbols();
  if (symbols.empty() || symbols.size() > 2) return std::nullopt;
  if (symbols.size() == 1)
    return RowProver(facts, {facts.context().Constant(1), symbols[0]}).Run(*fusion.getBody());
  // The batch comes first.
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(fusion.getResult(0));
  const bool is_swapped =
      !llvm::find_if(dims, [](Expr dim) { return !dim.constant(); })->Uses(symbols[0]);
  for (const bool swaps : {is_swapped, !is_swapped}) {
    const Extents extents = {symbols[swaps ? 1 : 0], symbols[swaps ? 0 : 1]};
    if (std::optional<Rowwise> proof = RowProver(facts, extents).Run(*fusion.getBody()))
      return proof;
  }
  return std::nullopt;
}

}  // namespace pliant::padding
