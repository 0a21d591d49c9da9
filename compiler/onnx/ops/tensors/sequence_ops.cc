// Ops on sequences and optionals.
#include "compiler/onnx/emit/control_flow.h"
#include "compiler/onnx/emit/sequences.h"
#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/graph/op_table.h"

namespace pliant::onnx {
namespace {

// A longer sequence is only kept packed.
constexpr int64_t kMostListedItems = 256;

// The position in `input`, or else `fallback`, counted from the start. It must be below `end`.
absl::StatusOr<Expr> Position(const Node& node, size_t input, Expr fallback, Expr end) {
  Builder& builder = node.builder();
  const Expr length = node.value(0).sequence->length(builder);
  PLIANT_ASSIGN_OR_RETURN(const Expr given, node.ScalarValue(input, fallback));
  const Expr position = shape::Select(shape::LessEqual(0, given), given, given + length);
  for (Expr inside : {shape::LessEqual(0, position), shape::Less(position, end)}) {
    builder.Require(inside, "has the position {0}, which is out of range for a sequence of {1}",
                    {given, length});
  }
  return position;
}

Result ImportEmpty(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, node.Dtype("dtype"));
  return Value(Sequence{.dtype = dtype, .items = Tensors()});
}

Result ImportConstruct(const Node& node) {
  return Value(Sequence{.dtype = node.input(0).dtype(), .items = node.inputs()});
}

Result ImportLength(const Node& node) {
  return Scalar(node.builder(), node.value(0).sequence->length(node.builder()));
}

Result ImportAt(const Node& node) {
  const Sequence& sequence = *node.values()[0].sequence;
  PLIANT_ASSIGN_OR_RETURN(const Expr position,
                          Position(node, 1, {}, sequence.length(node.builder())));
  return ItemAt(node, sequence, position);
}

Result ImportInsert(const Node& node) {
  const Sequence& sequence = *node.values()[0].sequence;
  const Tensor item = node.input(1);
  if (item.dtype() != sequence.dtype) {
    return node.Error("cannot put ", TypeToString(item.type()), " in a sequence of ",
                      ir::stringifyDType(sequence.dtype).str());
  }
  const Expr length = sequence.length(node.builder());
  PLIANT_ASSIGN_OR_RETURN(const Expr position, Position(node, 2, length, length + 1));
  return Splice(node, sequence, position, 0, {.dtype = item.dtype(), .items = Tensors{item}});
}

Result ImportErase(const Node& node) {
  const Sequence& sequence = *node.values()[0].sequence;
  const Expr length = sequence.length(node.builder());
  PLIANT_ASSIGN_OR_RETURN(const Expr position, Position(node, 1, length - 1, length));
  return Splice(node, sequence, position, 1, {.dtype = sequence.dtype, .items = Tensors()});
}

// The i64 size of each part. They are known to add up to `whole`.
absl::StatusOr<Tensor> PartSizes(const Node& node, Expr whole) {
  Builder& builder = node.builder();
  if (!node.input(1)) return BroadcastTo(Scalar(builder, 1), whole);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, 0, 1));
  const Tensor given = Cast(node.input(1), DType::kI64);
  if (given.rank() == 0) {
    const Expr size = ValueOf(given);
    builder.Require(shape::Less(0, size), "cannot split into parts of size {0}", size);
    PLIANT_RETURN_IF_ERROR(builder.status());
    return Minimum(Scalar(builder, whole) - Iota(builder, shape::CeilDiv(whole, size)) * given,
                   given);
  }
  const Expr least = ValueOf(Reduce(ReduceKind::kMin, given, {0}));
  const Expr total =
      ValueOf(Reduce(ReduceKind::kSum, Minimum(given, Scalar(builder, whole + 1)), {0}));
  builder.Require(shape::LessEqual(0, least), "cannot split a part of size {0} from the size {1}",
                  {least, whole});
  builder.Require(shape::Equal(total, whole),
                  "cannot split the size {0} into parts that do not add up to it", whole);
  return given;
}

Result ImportSplit(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis"), x.rank()));
  PLIANT_ASSIGN_OR_RETURN(const Tensor sizes, PartSizes(node, x.dim(axis)));
  PLIANT_RETURN_IF_ERROR(builder.status());
  // PyTorch writes unbind with a size of 1, and as in ONNX Runtime keepdims then still counts.
  const bool by_ones =
      !node.input(1) || (node.input(1).rank() == 0 &&
                         builder.ElementsOf(node.input(1).value()) == Dims{builder.Int(1)});
  const bool keeps_axis = !by_ones || node.Flag("keepdims", true);
  Sequence parts = SplitPacked(x, axis, sizes, keeps_axis);
  if (by_ones && keeps_axis) parts.dims[axis] = builder.Int(1);
  const std::optional<Dims> known = builder.ElementsOf(sizes.value());
  if (known && std::ssize(*known) <= kMostListedItems) {
    parts.items.emplace();
    Expr start = builder.Int(0);
    for (Expr size : *known) {
      parts.items->push_back(keeps_axis ? Slice(x, axis, start, size) : Pick(x, axis, start));
      start = start + size;
    }
  }
  return Value(std::move(parts));
}

Result ImportConcat(const Node& node) {
  Builder& builder = node.builder();
  const Sequence& sequence = *node.values()[0].sequence;
  builder.Require(shape::Less(0, sequence.length(builder)),
                  "has an empty sequence, and so nothing to join");
  PLIANT_RETURN_IF_ERROR(builder.status());
  const bool stacks = node.Flag("new_axis");
  const int64_t rank = *sequence.rank();
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis"), rank + (stacks ? 1 : 0)));
  if (!sequence.items) return JoinPacked(sequence, axis, stacks);
  for (Tensor item : *sequence.items) {
    if (item.rank() != rank)
      return node.Error("cannot join tensors of the ranks ", rank, " and ", item.rank());
  }
  return stacks ? Stack(*sequence.items, axis) : Concat(*sequence.items, axis);
}

// The body's results for the items at `position`.
absl::StatusOr<Tensors> MapItems(const Node& node, Expr position) {
  Values inputs = node.values();
  for (Value& input : inputs) {
    if (!input.sequence) continue;
    PLIANT_ASSIGN_OR_RETURN(input, ItemAt(node, *input.sequence, position));
  }
  PLIANT_ASSIGN_OR_RETURN(const Values outputs,
                          node.importer().ImportSubgraph(node, "body", inputs));
  if (llvm::any_of(outputs, [](const Value& output) { return !output.tensor; }))
    return node.Error("needs its body to give tensors");
  return TensorsOf(outputs);
}

Result ImportMap(const Node& node) {
  Builder& builder = node.builder();
  const Expr length = node.value(0).sequence->length(builder);
  for (const Value& input : node.values()) {
    if (!input.sequence) continue;
    builder.RequireEqual(length, input.sequence->length(builder),
                         "has sequences of the lengths {0} and {1}; they must be equal");
  }
  const auto body = [&](Expr position, const Tensors&) -> absl::StatusOr<Turn> {
    PLIANT_ASSIGN_OR_RETURN(const Tensors items, MapItems(node, position));
    Turn turn;
    for (Tensor item : items) {
      turn.stacked.push_back(builder.Literal(DType::kI64, item.rank(), item.dims().vec()));
      turn.joined.push_back(Flatten(item));
    }
    return turn;
  };
  PLIANT_ASSIGN_OR_RETURN(const Turn all, Repeat(node, length, {}, body));
  Values results;
  for (auto [elements, shapes] : llvm::zip_equal(all.joined, all.stacked))
    results.emplace_back(FromShapes(elements, shapes, Dims(*shapes.dim(1).constant())));
  return results;
}

Result ImportOptional(const Node& node) {
  if (node.value(0).sequence) return node.value(0);
  if (const Tensor x = node.input(0))
    return Value(Sequence{.dtype = x.dtype(), .is_optional = true, .items = Tensors{x}});
  if (!node.Has("type")) return node.Error("has neither an input nor a type");
  const onnx_schema::TypeProto& type = node.Attribute("type")->tp();
  const int dtype = (type.has_sequence_type() ? type.sequence_type().elem_type() : type)
                        .tensor_type()
                        .elem_type();
  if (const auto size = ElementSize(dtype); !size.ok()) return node.Error(size.status().message());
  return Value(
      Sequence{.dtype = static_cast<DType>(dtype), .is_optional = true, .items = Tensors()});
}

Expr HasElement(const Node& node) {
  const Value value = node.value(0);
  if (!value.sequence || !value.sequence->is_optional) return node.builder().Int(value ? 1 : 0);
  return shape::Less(0, value.sequence->length(node.builder()));
}

Result ImportHasElement(const Node& node) {
  return node.builder().Literal(DType::kBool, {}, {HasElement(node)});
}

Result ImportGetElement(const Node& node) {
  node.builder().Require(HasElement(node), "has an empty optional");
  Value value = node.value(0);
  if (!value.sequence || !value.sequence->is_optional) return value;
  return ItemAt(node, *value.sequence, node.builder().Int(0));
}

}  // namespace

constexpr Rules kSequenceRules = {
    {"ConcatFromSequence", 11, "l", "axis:i! new_axis:b", ImportConcat},
    {"Optional", 15, "?v", "type:p", ImportOptional},
    {"OptionalGetElement", 15, "v", "", ImportGetElement},
    {"OptionalHasElement", 15, "?v", "", ImportHasElement},
    {"SequenceAt", 11, "li", "", ImportAt},
    {"SequenceConstruct", 11, "A+", "", ImportConstruct},
    {"SequenceEmpty", 11, "", "dtype:i", ImportEmpty},
    {"SequenceErase", 11, "l?i", "", ImportErase},
    {"SequenceInsert", 11, "la?i", "", ImportInsert},
    {"SequenceLength", 11, "l", "", ImportLength},
    {"SequenceMap", 17, "l?v+", "body:g!", ImportMap, kAnyNumber},
    {"SplitToSequence", 11, "a?i", "axis:i keepdims:b", ImportSplit},
};

}  // namespace pliant::onnx
