// Loop and Scan.
#include "compiler/onnx/emit/control_flow.h"
#include "compiler/onnx/emit/sequences.h"
#include "compiler/onnx/file/dependencies.h"
#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/graph/op_table.h"

namespace pliant::onnx {
namespace {

using onnx_schema::GraphProto;

std::vector<int64_t> DeclaredSizes(const onnx_schema::ValueInfoProto& output) {
  std::vector<int64_t> sizes;
  for (const auto& dim : output.type().tensor_type().shape().dim())
    sizes.push_back(std::max<int64_t>(dim.dim_value(), 0));
  return sizes;
}

// Whether all that `body` does with a sequence is to add to its end, on its way from input to
// output.
bool OnlyAppends(const GraphProto& body, std::string input, const std::string& output) {
  const auto is_output = [&](const auto& declared) { return declared.name() == input; };
  for (int steps = 0; steps <= body.node_size(); ++steps) {
    const onnx_schema::NodeProto* user = nullptr;
    int64_t uses = llvm::count_if(body.output(), is_output);
    for (const onnx_schema::NodeProto& node : body.node()) {
      const int64_t own = llvm::count(NamesUsedBy(node), input);
      uses += own;
      if (own > 0) user = &node;
    }
    if (uses != 1 || user == nullptr) return uses == 1 && input == output;
    const bool appends =
        RuleName(*user) == "SequenceInsert" && (user->input_size() < 3 || user->input(2).empty());
    if ((!appends && RuleName(*user) != "Identity") || user->output().empty()) return false;
    input = user->output(0);
  }
  return false;
}

// A body takes the iteration and the condition before the carried values, and gives the
// condition before them. Without a condition input, ONNX Runtime still obeys the body's.
class LoopImporter {
 public:
  explicit LoopImporter(const Node& node)
      : node_(node),
        builder_(node.builder()),
        graph_(node.Attribute("body")->g()),
        first_(builder_.Int(0)) {
    for (size_t i = 2; i < node.values().size(); ++i) inits_.push_back(node.value(i));
  }

  Result Run() {
    const int64_t count = inits_.size();
    if (graph_.input_size() != count + 2 || graph_.output_size() < count + 1) {
      return node_.Error("carries ", count, " values, so its body needs ", count + 2,
                         " inputs and at least ", count + 1, " outputs");
    }
    PLIANT_ASSIGN_OR_RETURN(trips_, node_.ScalarValue(0, builder_.Int(INT64_MAX)));
    PLIANT_ASSIGN_OR_RETURN(enters_, node_.ScalarValue(1, builder_.Int(1)));
    Result results = ImportRest();
    return changes_rank_ ? PeelAndImportRest() : results;
  }

 private:
  struct Iteration {
    Expr continues;
    Values carried;
    Tensors stacked;
  };

  absl::StatusOr<Iteration> ImportBody(Expr iteration, const Values& carried) {
    Values inputs;
    for (int i : {0, 1}) {
      const bool is_list = graph_.input(i).type().tensor_type().shape().dim_size() == 1;
      inputs.emplace_back(builder_.Literal(i == 0 ? DType::kI64 : DType::kBool,
                                           Axes(is_list ? 1 : 0, 1),
                                           {i == 0 ? iteration : builder_.Int(1)}));
    }
    llvm::append_range(inputs, carried);
    PLIANT_ASSIGN_OR_RETURN(const Values outputs,
                            node_.importer().ImportSubgraph(node_, "body", inputs));
    const Tensor condition = outputs[0].tensor;
    if (!condition || condition.dtype() != DType::kBool)
      return node_.Error("needs one bool as the first output of its body");
    const Expr count = Product(builder_, condition.dims());
    builder_.Require(shape::Equal(count, 1),
                     "needs one bool as the first output of its body, but has {0}", count);
    PLIANT_RETURN_IF_ERROR(builder_.status());
    const llvm::ArrayRef<Value> rest = llvm::ArrayRef(outputs).drop_front();
    Iteration result = {ValueOf(condition), rest.take_front(carried.size()),
                        TensorsOf(rest.drop_front(carried.size()))};
    if (llvm::any_of(result.stacked, std::logical_not<>()))
      return node_.Error("cannot stack sequences");
    return result;
  }

  absl::Status ExpectSameForm(const Value& init, const Value& next) {
    if (init.tensor && next.tensor) {
      if (init.tensor.dtype() == next.tensor.dtype() && init.tensor.rank() == next.tensor.rank())
        return absl::OkStatus();
      changes_rank_ = init.tensor.dtype() == next.tensor.dtype();
      return node_.Error(
          "carries a value that starts as ", TypeToString(init.tensor.type()), " and becomes ",
          TypeToString(next.tensor.type()),
          "; its element type must not change, nor its rank after the first iteration");
    }
    if (init.sequence && next.sequence && init.sequence->dtype == next.sequence->dtype &&
        init.sequence->is_optional == next.sequence->is_optional) {
      return absl::OkStatus();
    }
    changes_rank_ = true;
    return node_.Error("carries a value that changes its kind after the first iteration");
  }

  // The rank of the items in a carried sequence. For an empty one, a trial shows what it is given.
  int64_t RankOfItems(size_t number) {
    std::optional<int64_t> rank = inits_[number].sequence->rank();
    if (rank) return *rank;
    Region(builder_, builder_.Int(1))
        .Fill([&]() -> absl::Status {
          Dims symbols;
          PLIANT_ASSIGN_OR_RETURN(const Iteration trial,
                                  ImportBody(FreshDim(builder_, "iteration", symbols), inits_));
          if (trial.carried[number].sequence) rank = trial.carried[number].sequence->rank();
          return absl::OkStatus();
        })
        .IgnoreError();
    return rank.value_or(0);
  }

  // A sequence that only grows is collected as the loop goes, and never copied. Others are carried.
  absl::StatusOr<Tensors> PrepareInits() {
    Tensors tensors;
    grows_.assign(inits_.size(), false);
    for (auto [i, init] : llvm::enumerate(inits_)) {
      if (init.tensor) {
        tensors.push_back(init.tensor);
      } else if (OnlyAppends(graph_, graph_.input(i + 2).name(), graph_.output(i + 1).name())) {
        grows_[i] = true;
      } else {
        PLIANT_ASSIGN_OR_RETURN(init, Packed(node_, *init.sequence, RankOfItems(i)));
        tensors.insert(tensors.end(), {init.sequence->elements, init.sequence->table});
      }
    }
    return tensors;
  }

  // A sequence that grows is empty here.
  Values CarriedValues(const Tensors& tensors) const {
    Values values;
    auto next = tensors.begin();
    for (auto [init, grows] : llvm::zip_equal(inits_, grows_)) {
      if (grows) {
        values.emplace_back(Sequence{.dtype = init.sequence->dtype,
                                     .is_optional = init.sequence->is_optional,
                                     .items = Tensors()});
        continue;
      }
      values.push_back(init.tensor ? Value(next[0])
                                   : Value(PackedLike(*init.sequence, next[0], next[1])));
      next += init.tensor ? 1 : 2;
    }
    return values;
  }

  // After the stacked outputs come the shapes of the items that each growing sequence gains.
  absl::StatusOr<Turn> TakeTurn(Expr iteration, const Tensors& carried) {
    PLIANT_ASSIGN_OR_RETURN(const Iteration body,
                            ImportBody(first_ + iteration, CarriedValues(carried)));
    Turn turn = {.stacked = body.stacked, .continues = body.continues};
    for (const auto& output : llvm::drop_begin(graph_.output(), inits_.size() + 1))
      turn.sizes_when_empty.push_back(DeclaredSizes(output));
    gained_dims_.clear();
    for (auto [init, next, grows] : llvm::zip_equal(inits_, body.carried, grows_)) {
      PLIANT_RETURN_IF_ERROR(ExpectSameForm(init, next));
      if (init.tensor) {
        turn.carried.push_back(next.tensor);
        continue;
      }
      const int64_t rank = init.sequence->rank().value_or(next.sequence->rank().value_or(0));
      PLIANT_ASSIGN_OR_RETURN(const Sequence packed, Packed(node_, *next.sequence, rank));
      if (!grows) {
        turn.carried.insert(turn.carried.end(), {packed.elements, packed.table});
        continue;
      }
      turn.joined.push_back(packed.elements);
      turn.stacked.push_back(Slice(packed.table, 1, 1, rank));
      for (Expr& dim : gained_dims_.emplace_back(packed.dims))
        dim = dim && builder_.scope().Owns(dim) ? Expr() : dim;
    }
    return turn;
  }

  // The iterations from `first_` on.
  Result ImportRest() {
    PLIANT_ASSIGN_OR_RETURN(const Tensors inits, PrepareInits());
    const auto body = std::bind_front(&LoopImporter::TakeTurn, this);
    PLIANT_ASSIGN_OR_RETURN(
        const std::optional<Turn> all,
        EmitLoop(node_, trips_.Is(INT64_MAX) ? trips_ : trips_ - first_, enters_, inits, body));
    if (!all) return Skipped();
    Values results = CarriedValues(all->carried);
    const size_t outputs = all->stacked.size() - all->joined.size();
    size_t number = 0;
    for (auto [init, result, grows] : llvm::zip_equal(inits_, results, grows_)) {
      if (!grows) continue;
      const Tensor shapes = all->stacked[outputs + number];
      const Sequence gained = FromShapes(
          all->joined[number], Reshape(shapes, {shapes.dim(0) * shapes.dim(1), shapes.dim(2)}),
          gained_dims_[number]);
      PLIANT_ASSIGN_OR_RETURN(
          result, Splice(node_, *init.sequence, init.sequence->length(builder_), 0, gained));
      ++number;
    }
    results.insert(results.end(), all->stacked.begin(), all->stacked.begin() + outputs);
    return results;
  }

  // Exporters start a value that only the body sets as a dummy of any rank.
  Result PeelAndImportRest() {
    if (!builder_.Settle(shape::And(enters_, shape::Less(0, trips_)), true,
                         "whether it runs at all"))
      return Skipped();
    PLIANT_ASSIGN_OR_RETURN(const Iteration first, ImportBody(first_, inits_));
    inits_ = first.carried;
    enters_ = first.continues;
    first_ = builder_.Int(1);
    PLIANT_ASSIGN_OR_RETURN(Outputs rest, ImportRest());
    for (auto [head, tail] :
         llvm::zip_equal(first.stacked, llvm::drop_begin(rest.values, inits_.size()))) {
      if (head.rank() + 1 != tail.tensor.rank())
        return node_.Error("stacks values of different ranks");
      tail = Concat({InsertAxis(head, 0), tail.tensor}, 0);
    }
    return rest;
  }

  // The results of no iterations, where only the declared types say what would have been stacked.
  Result Skipped() {
    Values results = inits_;
    for (const auto& output : llvm::drop_begin(graph_.output(), inits_.size() + 1)) {
      const int dtype = output.type().tensor_type().elem_type();
      if (!ElementSize(dtype).ok())
        return node_.Error("never runs its body, which declares no type for '", output.name(), "'");
      const Dims dims = Joined(builder_.Int(0), builder_.Ints(DeclaredSizes(output)));
      results.emplace_back(Zeros(builder_, static_cast<DType>(dtype), dims));
    }
    return results;
  }

  const Node& node_;
  Builder& builder_;
  const GraphProto& graph_;
  Expr first_;
  Expr trips_;
  Expr enters_;
  Values inits_;
  std::vector<bool> grows_;        // For each of `inits_`
  std::vector<Dims> gained_dims_;  // For each that does
  bool changes_rank_ = false;
};

Result ImportLoop(const Node& node) { return LoopImporter(node).Run(); }

// An attribute with a value for each of `count` inputs or outputs, which is 0 by default.
absl::StatusOr<std::vector<int64_t>> ForEach(const Node& node, const char* name, size_t count) {
  std::vector<int64_t> values = node.Has(name) ? node.Ints(name) : std::vector<int64_t>(count);
  if (values.size() == count) return values;
  return node.Error("needs ", count, " values in '", name, "', but has ", values.size());
}

// `inputs` are the states, and then what is scanned. `length`, if given, stops short of its end.
absl::StatusOr<Tensors> EmitScan(const Node& node, llvm::ArrayRef<Tensor> inputs,
                                 const char* directions, Expr length = {}) {
  Builder& builder = node.builder();
  const int64_t count = node.Int("num_scan_inputs");
  const int64_t states = std::ssize(inputs) - count;
  const int64_t outputs = node.Attribute("body")->g().output_size() - states;
  if (count < 1 || states < 0 || outputs < 0)
    return node.Error("has num_scan_inputs = ", count,
                      ", which does not fit its inputs and its body");
  PLIANT_ASSIGN_OR_RETURN(std::vector<int64_t> axes, ForEach(node, "scan_input_axes", count));
  PLIANT_ASSIGN_OR_RETURN(const std::vector<int64_t> reversed, ForEach(node, directions, count));
  const llvm::ArrayRef<Tensor> scanned = inputs.drop_front(states);
  for (auto [x, axis] : llvm::zip_equal(scanned, axes)) {
    PLIANT_ASSIGN_OR_RETURN(axis, node.Axis(axis, x.rank()));
    const Expr first = scanned[0].dim(axes[0]);
    builder.Require(shape::Equal(x.dim(axis), first),
                    "scans inputs of the lengths {0} and {1}; they must be equal",
                    {first, x.dim(axis)});
  }
  const Expr whole = scanned[0].dim(axes[0]);
  if (!length) length = whole;
  builder.Require(shape::And(shape::LessEqual(0, length), shape::LessEqual(length, whole)),
                  "cannot scan {0} of {1} steps", {length, whole});
  const auto body = [&](Expr step, const Tensors& carried) -> absl::StatusOr<Turn> {
    Values arguments(carried.begin(), carried.end());
    for (auto [x, axis, backwards] : llvm::zip_equal(scanned, axes, reversed))
      arguments.emplace_back(Pick(x, axis, backwards != 0 ? length - 1 - step : step));
    PLIANT_ASSIGN_OR_RETURN(const Values values,
                            node.importer().ImportSubgraph(node, "body", arguments));
    const Tensors results = TensorsOf(values);
    if (llvm::any_of(results, std::logical_not<>()))
      return node.Error("needs its body to give tensors");
    for (auto [before, after] : llvm::zip(carried, results)) {
      if (before.dtype() == after.dtype() && before.rank() == after.rank()) continue;
      return node.Error("has a state that starts as ", TypeToString(before.type()), " and becomes ",
                        TypeToString(after.type()));
    }
    return Turn{{results.begin(), results.begin() + states},
                {results.begin() + states, results.end()}};
  };
  PLIANT_ASSIGN_OR_RETURN(Turn all, Repeat(node, length, inputs.take_front(states).vec(), body));
  PLIANT_ASSIGN_OR_RETURN(const std::vector<int64_t> places,
                          ForEach(node, "scan_output_axes", outputs));
  PLIANT_ASSIGN_OR_RETURN(const std::vector<int64_t> prepends,
                          ForEach(node, "scan_output_directions", outputs));
  for (auto [y, place, backwards] : llvm::zip_equal(all.stacked, places, prepends)) {
    PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(place, y.rank()));
    all.carried.push_back(
        MoveAxis(WithSize(backwards != 0 ? Reverse(y, 0) : y, 0, whole), 0, axis));
  }
  return all.carried;
}

Result ImportScan(const Node& node) {
  return EmitScan(node, node.inputs(), "scan_input_directions");
}

// In opset 8 every input and output has a batch axis, and the first input is the lengths.
Result ImportBatchedScan(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, 1));
  const Expr batch = node.input(1).dim(0);
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(0, batch));
  for (size_t i = 2; i < node.inputs().size(); ++i) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, 1));
    node.builder().RequireEqual(batch, node.input(i).dim(0),
                                "has the batch sizes {0} and {1}; they must be equal");
  }
  const auto body = [&](Expr row, const Tensors&) -> absl::StatusOr<Turn> {
    Tensors inputs;
    for (Tensor x : llvm::drop_begin(node.inputs())) inputs.push_back(Pick(x, 0, row));
    PLIANT_ASSIGN_OR_RETURN(
        const Tensors results,
        EmitScan(node, inputs, "directions",
                 node.input(0) ? ValueOf(Pick(node.input(0), 0, row)) : Expr()));
    return Turn{{}, results};
  };
  PLIANT_ASSIGN_OR_RETURN(const Turn all, Repeat(node, batch, {}, body));
  return all.stacked;
}

}  // namespace

constexpr Rules kLoopRules = {
    {"Loop", 1, "?ibv+", "body:g!", ImportLoop, kAnyNumber},
    {"Scan", 8, "?i!a+", "body:g! directions:I num_scan_inputs:i!", ImportBatchedScan, kAnyNumber},
    {"Scan", 9, "a+",
     "body:g! num_scan_inputs:i! scan_input_axes:I scan_input_directions:I scan_output_axes:I "
     "scan_output_directions:I",
     ImportScan, kAnyNumber},
};

}  // namespace pliant::onnx
