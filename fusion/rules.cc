#include "fusion/rules.h"

#include "absl/strings/str_cat.h"
#include "fusion/cost_model.h"
#include "fusion/epilogue.h"
#include "fusion/reads.h"
#include "fusion/row_tiling.h"
#include "shape_analysis/status.h"

namespace pliant::fusion {
namespace {

using ir::FusionKind;
using ir::FusionOp;
using shape::ConstraintGraph;
using shape::Expr;

absl::Status RequireKinds(FusionOp first, FusionKind first_kind, FusionOp second,
                          FusionKind second_kind) {
  if (first.getKind() == first_kind && second.getKind() == second_kind) return absl::OkStatus();
  return absl::FailedPreconditionError("they are other kinds of kernel");
}

// The fusion's operand that `value` is, or is a view of; null if it is computed inside.
mlir::Value OperandBehind(mlir::Value value, FusionOp fusion) {
  auto argument = mlir::dyn_cast<mlir::BlockArgument>(ir::BehindViews(value));
  return argument ? fusion.getInputs()[argument.getArgNumber()] : mlir::Value();
}

bool ReadsOnlyInPlace(FusionOp producer, FusionOp consumer, const ConstraintGraph& facts) {
  ir::Indexing indexing(facts);
  for (mlir::Value result : consumer.getBody()->getTerminator()->getOperands()) {
    const ir::Element element = {result, indexing.NewIndex(ir::DimsOf(result))};
    for (const ir::Element& read : ReadsToUse(element, indexing).elements) {
      if (OperandBehind(read.value, consumer).getDefiningOp() == producer &&
          !facts.ProvesEqual(indexing.Flatten(read), indexing.Flatten(element))) {
        return false;
      }
    }
  }
  return true;
}

// The matmul fusion whose product `loop` narrows for `reader`, or null.
FusionOp NarrowsProductFor(FusionOp loop, FusionOp reader) {
  for (mlir::Value result : loop.getResults()) {
    if (ir::ByteSize(ir::DTypeOf(result)) > 1 || !llvm::is_contained(reader.getInputs(), result)) {
      continue;
    }
    for (mlir::Value operand : loop.getInputs()) {
      auto producer = operand.getDefiningOp<FusionOp>();
      if (producer && producer.getKind() == FusionKind::kMatmul) return producer;
    }
  }
  return {};
}

// Only one product can stay in registers, and the other is better stored once it is narrow.
bool WouldStoreAWideProduct(FusionOp first, FusionOp second) {
  const FusionOp own = NarrowsProductFor(first, second);
  return own && llvm::any_of(second.getInputs(), [&](mlir::Value operand) {
           auto other = operand.getDefiningOp<FusionOp>();
           return other && other != own && other.getKind() == FusionKind::kMatmul;
         });
}

bool BelongTogether(FusionOp first, FusionOp second, const ConstraintGraph& facts) {
  const auto same_dims = [&](mlir::Value a, mlir::Value b) {
    return llvm::equal(ir::DimsOf(a), ir::DimsOf(b),
                       [&](Expr x, Expr y) { return facts.ProvesEqual(x, y); });
  };
  for (auto a : first.getBody()->getOps<ir::MatmulOp>()) {
    for (auto b : second.getBody()->getOps<ir::MatmulOp>()) {
      if (OperandBehind(a.getLhs(), first) == OperandBehind(b.getLhs(), second) ||
          (same_dims(a.getLhs(), b.getLhs()) && same_dims(a.getRhs(), b.getRhs()))) {
        return true;
      }
    }
  }
  return false;
}

absl::StatusOr<Merge> ProposeSections(FusionOp first, FusionOp second,
                                      const ConstraintGraph& facts) {
  PLIANT_ASSIGN_OR_RETURN(Merge merge, Merge::Propose(first, second, FusionKind::kMatmul));
  ir::Indexing indexing(facts);
  PLIANT_ASSIGN_OR_RETURN(merge.proof().sections, FindSections(merge.merged(), indexing));
  if (llvm::any_of(merge.proof().sections,
                   [&](const Section& section) { return Scatters(section, indexing); }))
    return absl::FailedPreconditionError(
        "the consumer swaps the product's rows and columns, which a loop of its own does faster");
  return merge;
}

}  // namespace

absl::StatusOr<Merge> ShareLoop(FusionOp first, FusionOp second, const ConstraintGraph& facts) {
  PLIANT_RETURN_IF_ERROR(RequireKinds(first, FusionKind::kLoop, second, FusionKind::kLoop));
  const ir::TensorType a = ir::TypeOf(first.getResult(0));
  const ir::TensorType b = ir::TypeOf(second.getResult(0));
  if (!facts.SameElementCount(a.getDims(), b.getDims())) {
    return absl::FailedPreconditionError(absl::StrCat(
        "one loops over ", a.elementCount().ToString(), " elements and the other over ",
        b.elementCount().ToString(), ", so sharing a loop would repeat work"));
  }
  if (!ReadsOnlyInPlace(first, second, facts)) {
    return absl::FailedPreconditionError(
        "the consumer reads other positions than it writes, so sharing a loop would repeat work");
  }
  if (WouldStoreAWideProduct(first, second)) {
    return absl::FailedPreconditionError("each is better off as the epilogue of its own matmul");
  }
  return Merge::Propose(first, second, FusionKind::kLoop);
}

absl::StatusOr<Merge> TakeEpilogue(FusionOp first, FusionOp second, const ConstraintGraph& facts) {
  PLIANT_RETURN_IF_ERROR(RequireKinds(first, FusionKind::kMatmul, second, FusionKind::kLoop));
  return ProposeSections(first, second, facts);
}

absl::StatusOr<Merge> CombineMatmuls(FusionOp first, FusionOp second,
                                     const ConstraintGraph& facts) {
  PLIANT_RETURN_IF_ERROR(RequireKinds(first, FusionKind::kMatmul, second, FusionKind::kMatmul));
  if (llvm::is_contained(first->getUsers(), second.getOperation())) {
    return absl::FailedPreconditionError("one needs the other's result");
  }
  if (!BelongTogether(first, second, facts)) {
    return absl::FailedPreconditionError("they share neither a left operand nor a shape");
  }
  return ProposeSections(first, second, facts);
}

absl::StatusOr<Merge> Stitch(FusionOp first, FusionOp second, const ConstraintGraph& facts) {
  for (FusionOp part : {first, second}) {
    if (part.getKind() == FusionKind::kScan) {
      return absl::FailedPreconditionError("a scan has a kernel of its own");
    }
    for (auto matmul : part.getBody()->getOps<ir::MatmulOp>()) {
      PLIANT_RETURN_IF_ERROR(CheckWorthStitching(matmul, facts));
    }
  }
  PLIANT_ASSIGN_OR_RETURN(Merge merge, Merge::Propose(first, second, FusionKind::kStitch));
  if (const ir::ReduceOp windows = FindWindowReduction(merge.merged());
      windows && !HasOnlyEpilogue(merge.merged(), windows))
    return absl::FailedPreconditionError(
        "a pool or a depthwise convolution takes only an epilogue, so that it can work on several "
        "windows at once");
  ir::Indexing indexing(facts);
  RowTiling& tiling = merge.proof().tiling;
  PLIANT_ASSIGN_OR_RETURN(tiling, FindRowTiling(merge.merged(), indexing));
  if (!tiling.has_matmul() && tiling.rows.front().Is(1)) {
    PLIANT_RETURN_IF_ERROR(CheckWorthOneRow(merge.merged(), facts));
  }
  return merge;
}

}  // namespace pliant::fusion
