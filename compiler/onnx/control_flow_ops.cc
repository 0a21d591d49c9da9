// If and Loop.
//
// A subgraph is imported into a block of its own, which becomes a region or is thrown away. One
// that contradicts the facts is no error, because it may never run: it becomes a check that it
// does not.
#include <memory>

#include "absl/strings/str_replace.h"
#include "compiler/onnx/graph_importer.h"
#include "compiler/onnx/op_table.h"
#include "compiler/onnx/tensor_data.h"
#include "shape_analysis/substitute.h"

namespace pliant::onnx {
namespace {

using onnx_schema::GraphProto;

// A block that belongs to no op yet, with its scope.
class Region {
 public:
  Region(Builder& builder, Expr condition)
      : builder_(builder),
        outer_(builder.scope()),
        block_(std::make_unique<mlir::Block>()),
        scope_(*block_, outer_.facts, &outer_) {
    reachable_ = scope_.facts.Require(condition, builder.origin()).ok();
  }

  Scope& scope() { return scope_; }
  bool reachable() const { return reachable_; }
  const Tensors& outputs() const { return outputs_; }
  bool contradicts() const { return contradiction_.has_value(); }

  // Calls `emit` inside the region. A contradiction there is no error.
  absl::Status Fill(llvm::function_ref<absl::StatusOr<Tensors>()> emit) {
    if (builder_.contradiction()) return builder_.contradiction()->status;
    builder_.set_scope(scope_);
    absl::StatusOr<Tensors> outputs = emit();
    builder_.set_scope(outer_);
    contradiction_ = builder_.TakeContradiction();
    if (builder_.contradiction()) return builder_.contradiction()->status;  // A limit was passed.
    if (contradiction_) return absl::OkStatus();
    PLIANT_ASSIGN_OR_RETURN(outputs_, std::move(outputs));
    return absl::OkStatus();
  }

  // Requires `skipped` outside the region, in the name of the node that would fail inside it.
  void RequireSkipped(Expr skipped) {
    auto [status, origin, message, values] = *contradiction_;
    for (auto [i, value] : llvm::enumerate(values)) {
      if (!scope_.Owns(value)) continue;
      absl::StrReplaceAll({{absl::StrCat("{", i, "}"), "(computed)"}}, &message);
      value = builder_.Int(0);
    }
    const std::string outer_origin = builder_.origin();
    builder_.set_origin(origin);
    builder_.Require(skipped, message, values);
    builder_.set_origin(outer_origin);
  }

  // Whether `outside` means something outside the region, and equals `inside` in it.
  bool Exports(Expr inside, Expr outside) const {
    return !scope_.Owns(outside) && scope_.facts.ProvesEqual(inside, outside);
  }

  template <typename Terminator, typename... Args>
  void MoveInto(mlir::Region& region, Args... args) {
    builder_.set_scope(scope_);
    builder_.Create<Terminator>(args..., ValuesOf(outputs_));
    builder_.set_scope(outer_);
    region.push_back(block_.release());
  }

 private:
  Builder& builder_;
  Scope& outer_;
  std::unique_ptr<mlir::Block> block_;
  Scope scope_;
  bool reachable_;
  Tensors outputs_;
  std::optional<Contradiction> contradiction_;
};

absl::StatusOr<Expr> ScalarValue(const Node& node, size_t input) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor scalar, node.ScalarInput(input));
  return node.builder().BindElements(scalar.value())[0];
}

Expr FreshDim(Builder& builder, absl::string_view stem, Dims& symbols) {
  return symbols.emplace_back(builder.exprs().Fresh(shape::SymbolKind::kDim, stem));
}

absl::StatusOr<Tensors> ImportBranch(const Node& node, bool taken) {
  const char* name = taken ? "then_branch" : "else_branch";
  const GraphProto& graph = node.Attribute(name)->g();
  if (!graph.input().empty() || graph.output_size() != node.output_count()) {
    return node.Error("needs a ", name, " without inputs and with ", node.output_count(),
                      " outputs");
  }
  return node.importer().Import(graph, {});
}

// Where the branches differ in rank, the one that is taken when no tensor is empty.
Result ImportNonEmptyBranch(const Node& node, Expr condition, Tensor a, Tensor b) {
  shape::ConstraintGraph facts = node.builder().facts();
  for (Expr symbol : condition.symbols()) {
    if (symbol.symbol_kind() != shape::SymbolKind::kDim) continue;
    facts.Require(shape::Less(0, symbol), node.origin()).IgnoreError();
  }
  const bool taken = facts.Proves(condition);
  if (!taken && !facts.Refutes(condition)) {
    return node.Error("gives ", TypeToString(a.type()), " or ", TypeToString(b.type()),
                      ", depending on ", condition.ToString(),
                      "; ranks must be static, so settle that in the model or with --dim");
  }
  node.builder().Require(taken ? condition : shape::Not(condition),
                         "gives another rank when a tensor is empty, so none may be empty here");
  return ImportBranch(node, taken);
}

// The elements of result `i`, if each branch knows its own in terms that hold outside it.
std::optional<Dims> MergedElements(Builder& builder, Expr condition, Region& yes, Region& no,
                                   size_t i) {
  std::vector<Dims> sides;
  Scope& outer = builder.scope();
  for (Region* branch : {&yes, &no}) {
    builder.set_scope(branch->scope());
    const std::optional<Dims> elements = builder.ElementsOf(branch->outputs()[i].value());
    builder.set_scope(outer);
    if (!elements || llvm::any_of(*elements, [&](Expr e) { return branch->scope().Owns(e); })) {
      return std::nullopt;
    }
    sides.push_back(*elements);
  }
  if (yes.outputs()[i].type() != no.outputs()[i].type()) return std::nullopt;
  for (auto [a, b] : llvm::zip_equal(sides[0], sides[1])) a = shape::Select(condition, a, b);
  return sides[0];
}

Tensors CreateIf(Builder& builder, Expr condition, Region& yes, Region& no) {
  Dims symbols;
  llvm::SmallVector<mlir::Type> types;
  for (auto [a, b] : llvm::zip_equal(yes.outputs(), no.outputs())) {
    Dims dims;
    for (auto [x, y] : llvm::zip_equal(a.dims(), b.dims())) {
      const auto serves = [&](Expr dim) { return yes.Exports(x, dim) && no.Exports(y, dim); };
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
  yes.MoveInto<ir::YieldOp>(op.getThenRegion());
  no.MoveInto<ir::YieldOp>(op.getElseRegion());
  return results;
}

Result ImportIf(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const Expr condition, ScalarValue(node, 0));
  Region yes(builder, condition);
  Region no(builder, shape::Not(condition));
  if (!yes.reachable() || !no.reachable()) return ImportBranch(node, yes.reachable());

  PLIANT_RETURN_IF_ERROR(yes.Fill([&] { return ImportBranch(node, true); }));
  PLIANT_RETURN_IF_ERROR(no.Fill([&] { return ImportBranch(node, false); }));
  if (yes.contradicts() || no.contradicts()) {
    const bool taken = !yes.contradicts();
    (taken ? no : yes).RequireSkipped(taken ? condition : shape::Not(condition));
    return ImportBranch(node, taken);
  }
  for (auto [a, b] : llvm::zip_equal(yes.outputs(), no.outputs())) {
    if (a.dtype() != b.dtype()) {
      return node.Error("has branches that give ", TypeToString(a.type()), " and ",
                        TypeToString(b.type()), "; their element types must be the same");
    }
    if (a.rank() != b.rank()) return ImportNonEmptyBranch(node, condition, a, b);
  }
  return CreateIf(builder, condition, yes, no);
}

// A body takes the iteration and the condition before the carried values, and gives the
// condition before them. Without a condition input, ONNX Runtime still obeys the body's.
class LoopImporter {
 public:
  explicit LoopImporter(const Node& node)
      : node_(node), builder_(node.builder()), graph_(node.Attribute("body")->g()) {
    for (size_t i = 2; i < node.inputs().size(); ++i) {
      inits_.push_back(node.input(i));
      carried_.push_back(node.input(i).dims().vec());
    }
  }

  Result Run() {
    const int64_t count = inits_.size();
    if (graph_.input_size() != count + 2 || graph_.output_size() < count + 1) {
      return node_.Error("carries ", count, " values, so its body needs ", count + 2,
                         " inputs and at least ", count + 1, " outputs");
    }
    PLIANT_ASSIGN_OR_RETURN(trips_,
                            node_.input(0) ? ScalarValue(node_, 0) : builder_.Int(INT64_MAX));
    PLIANT_ASSIGN_OR_RETURN(enters_, node_.input(1) ? ScalarValue(node_, 1) : builder_.Int(1));
    iteration_ = builder_.exprs().Fresh(shape::SymbolKind::kDim, "iteration");
    const Expr runs = shape::And(enters_, shape::Less(0, trips_));
    if (builder_.facts().Refutes(runs)) return NeverEntered();
    // Each round but the last turns a carried dim into a symbol.
    while (true) {
      Region body(builder_, shape::Less(iteration_, trips_));
      PLIANT_RETURN_IF_ERROR(body.Fill([&] { return ImportBody(); }));
      if (body.contradicts()) {
        body.RequireSkipped(shape::Not(runs));
        return Skipped();
      }
      if (!Generalize(body)) return CreateLoop(body);
    }
  }

 private:
  // Gives the carried values and then the stacked ones, and sets `continues_`.
  absl::StatusOr<Tensors> ImportBody() {
    Scope& scope = builder_.scope();
    scope.symbols = symbols_;
    scope.symbols.push_back(iteration_);
    GraphImporter::Names names;
    for (int i : {0, 1}) {
      const bool is_list = graph_.input(i).type().tensor_type().shape().dim_size() == 1;
      names[graph_.input(i).name()] =
          builder_.Literal(i == 0 ? DType::kI64 : DType::kBool, Axes(is_list ? 1 : 0, 1),
                           {i == 0 ? iteration_ : builder_.Int(1)});
    }
    for (auto [i, init] : llvm::enumerate(inits_)) {
      const mlir::Value argument =
          scope.block->addArgument(init.type().withDims(carried_[i]), builder_.location());
      names[graph_.input(i + 2).name()] = Tensor(builder_, argument);
    }
    PLIANT_ASSIGN_OR_RETURN(const Tensors outputs, node_.importer().Import(graph_, names));
    if (outputs[0].dtype() != DType::kBool || !outputs[0].type().elementCount().Is(1)) {
      return node_.Error("needs one bool as the first output of its body, which is ",
                         TypeToString(outputs[0].type()));
    }
    for (auto [init, next] : llvm::zip(inits_, llvm::drop_begin(outputs))) {
      if (init.dtype() == next.dtype() && init.rank() == next.rank()) continue;
      return node_.Error("carries a value that starts as ", TypeToString(init.type()),
                         " and becomes ", TypeToString(next.type()),
                         "; its element type and rank must not change");
    }
    Tensors values(outputs.begin() + 1, outputs.end());
    for (Tensor& stacked : llvm::drop_begin(values, inits_.size())) stacked = AsAtFirst(stacked);
    continues_ = builder_.BindElements(outputs[0].value())[0];
    return values;
  }

  // Values can be stacked only if each iteration gives the dims that the first one did.
  Tensor AsAtFirst(Tensor stacked) {
    shape::Substitution start = {{iteration_, builder_.Int(0)}};
    for (auto [init, dims] : llvm::zip_equal(inits_, carried_)) {
      for (auto [first, dim] : llvm::zip_equal(init.dims(), dims)) {
        if (llvm::is_contained(symbols_, dim)) start[dim] = first;
      }
    }
    Dims dims;
    for (Expr dim : stacked.dims()) {
      // The body's checks are not made if it never runs.
      const Expr first = shape::Max(shape::Substitute(dim, start), 0);
      dims.push_back(builder_.scope().parent->facts.Simplify(first));
      builder_.Require(shape::Equal(dim, dims.back()),
                       "cannot stack a value of size {0} on one of size {1}", {dim, dims.back()});
    }
    if (stacked.dims() == llvm::ArrayRef(dims)) return stacked;
    return builder_.Emit<ir::ReshapeOp>(stacked.type().withDims(dims), stacked.value());
  }

  // Replaces the carried dims that may change by symbols. False if there were none.
  bool Generalize(const Region& body) {
    const size_t before = symbols_.size();
    for (auto [dims, next] : llvm::zip(carried_, body.outputs())) {
      for (auto [dim, next_dim] : llvm::zip_equal(dims, next.dims())) {
        if (llvm::is_contained(symbols_, dim) || body.Exports(next_dim, dim)) continue;
        dim = FreshDim(builder_, "carried", symbols_);
      }
    }
    return symbols_.size() > before;
  }

  Result CreateLoop(Region& body) {
    llvm::SmallVector<mlir::Type> types(body.scope().block->getArgumentTypes());
    for (Tensor stacked : llvm::drop_begin(body.outputs(), inits_.size())) {
      if (llvm::any_of(stacked.dims(), [&](Expr dim) { return body.scope().Owns(dim); })) {
        return node_.Error("stacks values of type ", TypeToString(stacked.type()),
                           ", whose dims come from data in its body; they must be known before it");
      }
      Dims dims = {iteration_};
      llvm::append_range(dims, stacked.dims());
      types.push_back(stacked.type().withDims(dims));
    }
    auto op = builder_.Create<ir::LoopOp>(types, ValuesOf(inits_), iteration_, trips_, enters_,
                                          llvm::ArrayRef(symbols_));
    body.MoveInto<ir::ContinueOp>(op.getBodyRegion(), continues_);
    llvm::append_range(builder_.scope().symbols, symbols_);
    builder_.scope().symbols.push_back(iteration_);
    if (enters_.Is(1) && continues_.Is(1) && types.size() > inits_.size()) {
      builder_.Require(shape::Equal(iteration_, shape::Max(trips_, 0)),
                       "ran {0} times instead of {1}", {iteration_, trips_});
    }
    Tensors results;
    for (mlir::Value result : op.getResults()) results.emplace_back(builder_, result);
    return results;
  }

  // The empty stacks have the types that they would have if only the call knew of no iterations.
  Result NeverEntered() {
    if (graph_.output_size() == inits_.size() + 1) return inits_;
    Region body(builder_, builder_.Int(1));
    if (!body.Fill([&] { return ImportBody(); }).ok() || body.contradicts()) return Skipped();
    Tensors results = inits_;
    for (Tensor stacked : llvm::drop_begin(body.outputs(), inits_.size())) {
      if (llvm::any_of(stacked.dims(), [&](Expr dim) { return body.scope().Owns(dim); })) {
        return Skipped();
      }
      Dims dims = {builder_.Int(0)};
      llvm::append_range(dims, stacked.dims());
      results.push_back(BroadcastTo(Scalar(builder_, stacked.dtype(), 0), dims));
    }
    return results;
  }

  // The results of no iterations, where only the declared types say what would have been stacked.
  Result Skipped() {
    Tensors results = inits_;
    for (const auto& output : llvm::drop_begin(graph_.output(), inits_.size() + 1)) {
      const auto& type = output.type().tensor_type();
      if (!ElementSize(type.elem_type()).ok()) {
        return node_.Error("never runs its body, which declares no type for '", output.name(), "'");
      }
      Dims dims = {builder_.Int(0)};
      for (const auto& dim : type.shape().dim()) {
        dims.push_back(builder_.Int(std::max<int64_t>(dim.dim_value(), 0)));
      }
      results.push_back(
          BroadcastTo(Scalar(builder_, static_cast<DType>(type.elem_type()), 0), dims));
    }
    return results;
  }

  const Node& node_;
  Builder& builder_;
  const GraphProto& graph_;
  Tensors inits_;
  std::vector<Dims> carried_;
  Dims symbols_;
  Expr iteration_;
  Expr trips_;
  Expr enters_;
  Expr continues_;
};

Result ImportLoop(const Node& node) { return LoopImporter(node).Run(); }

constexpr OpRule kRules[] = {
    {"If", 1, "B", "else_branch:g! then_branch:g!", ImportIf, kAnyNumber},
    {"Loop", 1, "?iba+", "body:g!", ImportLoop, kAnyNumber},
};

}  // namespace

llvm::ArrayRef<OpRule> ControlFlowRules() { return kRules; }

}  // namespace pliant::onnx
