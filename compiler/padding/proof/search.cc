#include "compiler/padding/proof/search.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/shape_facts.h"
#include "ir/widening.h"

namespace pliant::padding {
namespace {

constexpr size_t kMostMasksTried = 32;
// The limit on inputs is a power of two from 1, which few calls would pass if it were lower, to 2
// to this, which few weights or activations exceed.
constexpr int kGreatestLimitExponent = 16;

bool HasRowsToZero(const Proof& proof) {
  return llvm::any_of(proof.outputs, [](const auto& rows) { return rows.has_value(); });
}

// Token ids can mask too, as in `ids != 0`, but they are never only 0 and 1.
bool IndexesATable(Value value) {
  return llvm::any_of(value.getUses(), [](mlir::OpOperand& use) {
    Operation* user = use.getOwner();
    if (mlir::isa<ir::ReshapeOp, ir::BroadcastOp>(user)) return IndexesATable(user->getResult(0));
    return mlir::isa<ir::GatherOp>(user) && use.getOperandNumber() > 0;
  });
}

// A model that takes its weights as inputs has many of rank 2.
bool IsMatrixOfWeights(Value value) {
  return llvm::any_of(value.getUses(), [](mlir::OpOperand& use) {
    Operation* user = use.getOwner();
    auto map = mlir::dyn_cast<ir::MapOp>(user);
    if (ir::IsView(user) || ir::IsWidening(user) || (map && map.getKind() == MapKind::kCast))
      return IsMatrixOfWeights(user->getResult(0));
    return mlir::isa<ir::MatmulOp>(user) && use.getOperandNumber() == 1 &&
           ir::TypeOf(use.get()).rank() == 2;
  });
}

std::vector<Mask> Candidates(ir::ModelOp model) {
  std::vector<Mask> masks;
  for (mlir::BlockArgument input : model.getBody()->getArguments()) {
    if (ir::TypeOf(input).rank() != 2 || ir::TypeOf(input).elementCount().Is(0) ||
        IndexesATable(input) || IsMatrixOfWeights(input))
      continue;
    for (const Mask& mask : {Mask{input, 1, 0}, {input, 0, 0}, {input, 1, 1}, {input, 0, 1}}) {
      if (!mask.length().Is(1) && masks.size() < kMostMasksTried) masks.push_back(mask);
    }
  }
  return masks;
}

// `proof` holds for inputs within 1. Finds the greatest limit for which it still does.
Proof WithGreatestLimit(const Problem& problem, Proof proof) {
  Guess guess = proof.guess;
  const auto holds_for = [&](int exponent) {
    guess.input_limit = std::exp2(exponent);
    absl::StatusOr<Proof> wider = Prove(problem, guess).proof;
    if (!wider.ok()) return false;
    proof = *std::move(wider);
    return true;
  };
  if (holds_for(kGreatestLimitExponent)) return proof;
  guess.rigor = Rigor::kTight;
  for (int holds = 0, fails = kGreatestLimitExponent + 1; fails - holds > 1;) {
    const int middle = (holds + fails) / 2;
    (holds_for(middle) ? holds : fails) = middle;
  }
  return proof;
}

}  // namespace

absl::StatusOr<Proof> FindMask(ir::ModelOp model, bool zeroes_rows, Constants& constants) {
  absl::Status refusal = Refusal("no input could be a mask of [batch, length]");
  const std::vector<Mask> masks = Candidates(model);
  if (masks.empty()) return refusal;
  for (Operation& op : *model.getBody()) {
    if (ir::EndsSegment(&op)) {
      return Refusal(
          absl::StrCat(ir::OriginOf(&op), " has control flow, or a size that depends on data"));
    }
  }
  const ir::ShapeFacts facts(model);
  const Problem problem = {model, facts.global(), constants};
  std::pair<int64_t, int64_t> furthest = {-1, -1};
  std::optional<Proof> found;
  for (const Mask& mask : masks) {
    for (const bool is_time_major : {false, true}) {
      if (found && found->mask().input == mask.input) continue;
      auto [proof, progress] = Prove(problem, {mask, is_time_major, zeroes_rows});
      if (!proof.ok()) {
        if (progress > furthest) refusal = proof.status();
        furthest = std::max(furthest, progress);
      } else if (!zeroes_rows) {
        return std::move(proof);
      } else if (!found || HasRowsToZero(*proof)) {
        if (found && HasRowsToZero(*found))
          return Refusal("two inputs are masks, and only one's padding can be zeroed");
        found = *std::move(proof);
      }
    }
  }
  if (found) return *std::move(found);
  return refusal;
}

absl::StatusOr<Proof> ProvePaddingUnused(ir::ModelOp model, const Proof& sketch,
                                         Constants& constants) {
  const ir::ShapeFacts facts(model);
  const Problem problem = {model, facts.global(), constants};
  Guess guess = sketch.guess;
  absl::Status refusal;
  for (const bool starts_with_token : {false, true}) {
    for (const Rigor rigor : {Rigor::kCoarse, Rigor::kTight}) {
      guess.starts_with_token = starts_with_token;
      guess.rigor = rigor;
      absl::StatusOr<Proof> proof = Prove(problem, guess).proof;
      if (proof.ok())
        return proof->limited.empty() ? proof : WithGreatestLimit(problem, *std::move(proof));
      refusal = proof.status();
    }
  }
  return refusal;
}

}  // namespace pliant::padding
