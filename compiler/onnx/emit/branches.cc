
#include "compiler/onnx/emit/control_flow.h"
#include "compiler/onnx/emit/sequences.h"

namespace pliant::onnx {
namespace {

struct Branch {
  Branch(Builder& builder, Expr condition) : region(builder, condition) {}

  Region region;
  Values values;
  Tensors yielded;  // The same, with two tensors for each sequence
};

// Tensors are seldom empty. Beyond that, an exporter tests for the size that its author expected.
bool IsLikely(const Node& node, Expr condition) {
  shape::ConstraintGraph facts = node.builder().facts();
  for (Expr symbol : condition.symbols()) {
    if (symbol.symbol_kind() != shape::SymbolKind::kDim) continue;
    facts.Require(shape::Less(0, symbol), node.origin()).IgnoreError();
  }
  if (facts.Proves(condition)) return true;
  const bool is_inequality = condition.kind() == shape::ExprKind::kIsZero &&
                             condition.operands()[0].kind() == shape::ExprKind::kIsZero;
  return !facts.Refutes(condition) && !is_inequality;
}

// Where one version of the model cannot have both branches.
absl::StatusOr<Values> EmitOne(const Node& node, Expr condition, bool guess, BranchBody body) {
  return body(node.builder().Settle(condition, guess, "its condition"));
}

bool HaveOneForm(const Value& a, const Value& b) {
  if (a.tensor || b.tensor) return a.tensor && b.tensor && a.tensor.rank() == b.tensor.rank();
  const auto rank = a.sequence->rank();
  return a.sequence->is_optional == b.sequence->is_optional &&
         (!rank || b.sequence->rank().value_or(*rank) == *rank);
}

DType DTypeOf(const Value& value) {
  return value.tensor ? value.tensor.dtype() : value.sequence->dtype;
}

// Sets `yielded`, and packs the sequences.
absl::Status PrepareYield(const Node& node, Branch& branch, const Branch& other) {
  return branch.region.Fill([&]() -> absl::Status {
    for (auto [value, counterpart] : llvm::zip_equal(branch.values, other.values)) {
      if (value.tensor) {
        branch.yielded.push_back(value.tensor);
        continue;
      }
      const int64_t rank =
          value.sequence->rank().value_or(counterpart.sequence->rank().value_or(0));
      PLIANT_ASSIGN_OR_RETURN(value, Packed(node, *value.sequence, rank));
      branch.yielded.insert(branch.yielded.end(),
                            {value.sequence->elements, value.sequence->table});
    }
    return absl::OkStatus();
  });
}

// The elements of result `i`, if each branch knows its own in terms that hold outside it.
std::optional<Dims> MergedElements(Builder& builder, Expr condition, Branch& yes, Branch& no,
                                   size_t i) {
  std::vector<Dims> sides;
  Scope& outer = builder.scope();
  for (Branch* branch : {&yes, &no}) {
    Scope& scope = branch->region.scope();
    builder.set_scope(scope);
    const std::optional<Dims> elements = builder.ElementsOf(branch->yielded[i].value());
    builder.set_scope(outer);
    if (!elements || llvm::any_of(*elements, [&](Expr e) { return scope.Owns(e); }))
      return std::nullopt;
    sides.push_back(*elements);
  }
  if (yes.yielded[i].type() != no.yielded[i].type()) return std::nullopt;
  for (auto [a, b] : llvm::zip_equal(sides[0], sides[1])) a = shape::Select(condition, a, b);
  return sides[0];
}

Tensors CreateIf(Builder& builder, Expr condition, Branch& yes, Branch& no) {
  Dims symbols;
  llvm::SmallVector<mlir::Type> types;
  for (auto [a, b] : llvm::zip_equal(yes.yielded, no.yielded)) {
    Dims dims;
    for (auto [x, y] : llvm::zip_equal(a.dims(), b.dims())) {
      const auto serves = [&](Expr dim) {
        return yes.region.Exports(x, dim) && no.region.Exports(y, dim);
      };
      dims.push_back(serves(x) ? x : (serves(y) ? y : FreshDim(builder, "branch", symbols)));
    }
    types.push_back(a.type().withDims(dims));
  }
  auto op = builder.Create<ir::IfOp>(types, condition, llvm::ArrayRef(symbols));
  llvm::append_range(builder.scope().symbols, symbols);
  Tensors results;
  for (mlir::OpResult result : op.getResults()) {
    const auto dims = ir::TypeOf(result).staticDims();
    const auto elements = MergedElements(builder, condition, yes, no, result.getResultNumber());
    results.push_back(dims && elements ? builder.Literal(ir::DTypeOf(result), *dims, *elements)
                                       : Tensor(builder, result));
  }
  yes.region.MoveInto<ir::YieldOp>(op.getThenRegion(), ValuesOf(yes.yielded));
  no.region.MoveInto<ir::YieldOp>(op.getElseRegion(), ValuesOf(no.yielded));
  return results;
}

absl::StatusOr<Values> EmitBoth(const Node& node, Expr condition, Branch& yes, Branch& no,
                                BranchBody body) {
  for (auto [a, b] : llvm::zip_equal(yes.values, no.values)) {
    if (DTypeOf(a) != DTypeOf(b)) {
      const auto text = [](const Value& value) {
        return value.tensor ? TypeToString(value.tensor.type())
                            : ir::stringifyDType(DTypeOf(value)).str();
      };
      return node.Error("has branches that give ", text(a), " and ", text(b),
                        "; their element types must be the same");
    }
    if (!HaveOneForm(a, b)) return EmitOne(node, condition, IsLikely(node, condition), body);
  }
  PLIANT_RETURN_IF_ERROR(PrepareYield(node, yes, no));
  PLIANT_RETURN_IF_ERROR(PrepareYield(node, no, yes));
  const Tensors tensors = CreateIf(node.builder(), condition, yes, no);
  Values results;
  auto next = tensors.begin();
  for (const Value& like : yes.values) {
    results.push_back(like.tensor ? Value(next[0])
                                  : Value(PackedLike(*like.sequence, next[0], next[1])));
    next += like.tensor ? 1 : 2;
  }
  return results;
}

}  // namespace

absl::StatusOr<Values> EmitBranches(const Node& node, Expr condition, BranchBody body) {
  Builder& builder = node.builder();
  Branch yes(builder, condition);
  Branch no(builder, shape::Not(condition));
  if (!yes.region.reachable() || !no.region.reachable()) return body(yes.region.reachable());
  for (const bool taken : {true, false}) {
    Branch& branch = taken ? yes : no;
    const int64_t asked_before = builder.questions().count();
    const absl::Status status = branch.region.Fill([&]() -> absl::Status {
      PLIANT_ASSIGN_OR_RETURN(branch.values, body(taken));
      return absl::OkStatus();
    });
    // The branch may only fail for a wrong guess in it, or be meant for the ranks of another
    // version.
    const int64_t asked = builder.questions().count();
    if (branch.region.contradicts() ? asked > asked_before
                                    : absl::IsInvalidArgument(status) && asked > 0) {
      return EmitOne(node, condition, !taken, body);
    }
    PLIANT_RETURN_IF_ERROR(status);
    if (branch.region.contradicts()) {
      branch.region.RequireSkipped(taken ? shape::Not(condition) : condition);
      return body(!taken);
    }
  }
  return EmitBoth(node, condition, yes, no, body);
}

}  // namespace pliant::onnx
