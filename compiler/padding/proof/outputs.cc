#include "compiler/padding/proof/outputs.h"

namespace pliant::padding {
namespace {

// The embeddings come before any step, but may be an output too. Its dims show which axis is which.
std::optional<Layout> LayoutByDims(Value value, const Mask& mask) {
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(value);
  Layout layout = PlainLayout(dims);
  for (auto [role, extent] :
       {std::pair(Role::kPosition, mask.length()), {Role::kBatch, mask.batch()}}) {
    if (extent.Is(1)) continue;
    if (llvm::count(dims, extent) != 1) return std::nullopt;
    layout[llvm::find(dims, extent) - dims.begin()] = AxisOf(role, extent);
  }
  return layout;
}

// The same from the step that uses it, for a length that is a number, which another dim may share.
std::optional<Layout> LayoutAsOperand(Value value, const Proof& proof,
                                      const shape::ConstraintGraph& facts) {
  llvm::SmallVector<Value> aliases = {value};
  while (!aliases.empty()) {
    for (mlir::OpOperand& use : aliases.pop_back_val().getUses()) {
      const auto step = proof.steps.find(use.getOwner());
      if (step == proof.steps.end()) {
        if (mlir::isa<ir::ReshapeOp>(use.getOwner()))
          aliases.push_back(use.getOwner()->getResult(0));
        continue;
      }
      const std::optional<Layout>& layout = step->second.operands[use.getOperandNumber()];
      if (layout && !step->second.needs_sequence) return Regroup(*layout, ir::DimsOf(value), facts);
    }
  }
  return std::nullopt;
}

}  // namespace

absl::Status AddOutput(Value value, MaskReader& reader, Proof& proof) {
  const bool zeroes_rows = proof.guess.zeroes_rows;
  std::optional<Layout>& output = proof.outputs.emplace_back();
  const Step* step = proof.StepWithPositions(value);
  if (step == nullptr) {
    if (!zeroes_rows || !ir::IsFloat(ir::DTypeOf(value))) return absl::OkStatus();
    const Expr length = proof.mask().length();
    output = length.constant() ? LayoutAsOperand(value, proof, reader.facts())
                               : LayoutByDims(value, proof.mask());
    const auto varies_with_length = [&](Expr dim) { return dim.Uses(length); };
    if (output || length.constant() || llvm::none_of(ir::DimsOf(value), varies_with_length))
      return absl::OkStatus();
    return Refusal("grows with the sequence, but is not proved to have a row for each token");
  }
  const Layout& layout = step->result;
  const std::optional<int64_t> axis = SequenceAxis(layout);
  if (!axis) return Refusal("has a value for each pair of positions");
  output = layout;
  if (zeroes_rows || reader.At(value, layout, *axis, reader.padding()).Is(0))
    return absl::OkStatus();
  return Refusal("has rows for the padding; ask to skip padding if they may be zero");
}

}  // namespace pliant::padding
