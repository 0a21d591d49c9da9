// Ops that make a tensor out of constants and sizes.
#include <cmath>

#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/graph/op_table.h"
#include "ir/data.h"

namespace pliant::onnx {
namespace {

// An f32 holds every integer up to this exactly.
constexpr int64_t kMaxExactFloat = 1 << 24;

absl::StatusOr<Tensor> ValueAttribute(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Weight weight, node.importer().weights().Load(
                                                   node.Attribute("value")->t(), node.origin()));
  return weight.Emit(node.builder());
}

Result ImportConstant(const Node& node) {
  Builder& builder = node.builder();
  if (node.attributes().size() != 1)
    return node.Error("needs exactly one attribute with its value");
  if (node.Has("value")) return ValueAttribute(node);
  if (const auto* sparse = node.Attribute("sparse_value"))
    return node.importer().weights().EmitSparse(sparse->sparse_tensor(), builder);
  if (node.Has("value_float")) return Scalar(builder, DType::kF32, node.Float("value_float"));
  if (node.Has("value_int")) return Scalar(builder, node.Int("value_int"));
  const ir::DataAttr data =
      node.Has("value_floats")
          ? ir::FloatData(builder.context(), DType::kF32, node.Floats("value_floats"))
          : ir::IntegerData(builder.context(), DType::kI64, node.Ints("value_ints"));
  builder.Spend(ir::ElementCount(data));
  return List(builder, data);
}

Result ImportConstantOfShape(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor fill, node.Has("value")
                                                 ? ValueAttribute(node)
                                                 : Scalar(node.builder(), DType::kF32, 0));
  if (!fill.type().elementCount().Is(1)) {
    return node.Error("needs one element as its value, which is ", TypeToString(fill.type()));
  }
  PLIANT_ASSIGN_OR_RETURN(const Dims dims, node.Shape(0));
  for (Expr dim : dims) {
    node.builder().Require(shape::LessEqual(0, dim), "is given the negative size {0}", dim);
  }
  return BroadcastTo(Reshape(fill, {}), dims);
}

Result ImportShape(const Node& node) {
  const int64_t rank = node.input(0).rank();
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(node.Int("start"));
  const int64_t count = std::max<int64_t>(bound(node.Int("end", rank)) - start, 0);
  return node.builder().Literal(DType::kI64, count, node.input(0).dims().slice(start, count).vec());
}

Result ImportSize(const Node& node) {
  return Scalar(node.builder(), Product(node.builder(), node.input(0).dims()));
}

// For a float scalar that is a whole constant or a cast size, that integer; otherwise null.
Expr WholeValueOf(Tensor x) {
  Builder& builder = x.builder();
  if (const std::optional<double> value = OnlyElement(x)) {
    const bool whole = std::trunc(*value) == *value && std::abs(*value) <= kMaxExactFloat;
    return whole ? builder.Int(static_cast<int64_t>(*value)) : Expr();
  }
  ir::MapOp cast = ir::MapOfKind(ir::BehindReshapes(x.value()), MapKind::kCast);
  if (!cast || ir::ByteSize(x.dtype()) < 4) return {};
  const std::optional<Dims> elements = builder.ElementsOf(cast.getInputs()[0]);
  return elements ? elements->front() : Expr();
}

Tensor IntegerRange(Builder& builder, Expr start, Expr limit, Expr delta) {
  builder.Require(shape::NotEqual(delta, 0), "has a step of 0");
  Tensor values = Iota(builder, shape::Max(shape::CeilDiv(limit - start, delta), 0));
  if (!delta.Is(1)) values = values * Scalar(builder, delta);
  return start.Is(0) ? values : values + Scalar(builder, start);
}

Tensor FloatRange(Tensor start, Tensor limit, Tensor delta) {
  Builder& builder = start.builder();
  const Dims whole = {WholeValueOf(start), WholeValueOf(limit), WholeValueOf(delta)};
  const auto is_exact = [&](Expr bound) {
    return start.dtype() == DType::kF64 ||
           builder.Expect(shape::LessEqual(shape::Max(bound, -bound), kMaxExactFloat),
                          builder.Int(1), "counts to {0} in f32, which cannot hold that exactly",
                          bound);
  };
  if (!llvm::is_contained(whole, Expr()) && llvm::all_of(whole, is_exact))
    return IntegerRange(builder, whole[0], whole[1], whole[2]);
  const Tensor moves = ~Eq(delta, 0);
  const Tensor steps = Cast(limit, DType::kF64) - Cast(start, DType::kF64);
  const Tensor count = Map(MapKind::kCeil, {steps / Cast(delta, DType::kF64)});
  const Tensor size = Cast(Where(moves, Maximum(count, 0), -1), DType::kI64);
  const Expr length = builder.BindElements(size.value())[0];
  builder.Require(shape::LessEqual(0, length), "has a step of 0");
  return Cast(Iota(builder, length), start.dtype()) * delta + start;
}

Result ImportRange(const Node& node) {
  Builder& builder = node.builder();
  const DType dtype = node.input(0).dtype();
  PLIANT_ASSIGN_OR_RETURN(const DType stash, node.FloatDtype("stash_type"));
  Tensors bounds;
  for (size_t i : {0, 1, 2}) {
    PLIANT_ASSIGN_OR_RETURN(const Tensor bound, node.ScalarOr(i, dtype, 1));
    const bool stashed = ir::IsFloat(dtype) && ir::ByteSize(dtype) == 2 && stash == DType::kF64;
    bounds.push_back(stashed ? Cast(bound, stash) : Widen(bound));
  }
  if (ir::IsFloat(dtype)) return Cast(FloatRange(bounds[0], bounds[1], bounds[2]), dtype);
  Dims values;
  for (Tensor bound : bounds) values.push_back(builder.BindElements(bound.value())[0]);
  return Cast(IntegerRange(builder, values[0], values[1], values[2]), dtype);
}

Result ImportEyeLike(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2, 2));
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, node.Dtype("dtype", x.dtype()));
  const Tensor diagonal = Iota(builder, x.dim(1), 1, 2) - Iota(builder, x.dim(0), 0, 2);
  return Cast(Eq(diagonal, Scalar(builder, node.Int("k"))), dtype);
}

}  // namespace

constexpr Rules kSourceRules = {
    {"Constant", 1, "", "value:t!", ImportConstant},
    {"Constant", 11, "",
     "sparse_value:x value:t value_float:f@12 value_floats:F@12 value_int:i@12 value_ints:I@12",
     ImportConstant},
    {"ConstantOfShape", 9, "i", "value:t", ImportConstantOfShape},
    {"EyeLike", 9, "A", "dtype:i k:i", ImportEyeLike},
    {"Range", 11, "NNN", "stash_type:i@27", ImportRange},
    {"Shape", 1, "A", "start:i@15 end:i@15", ImportShape},
    {"Size", 1, "A", "", ImportSize},
    {"com.microsoft.Range", 1, "NN?N", "", ImportRange},
};

}  // namespace pliant::onnx
