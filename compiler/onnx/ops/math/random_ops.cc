// Ops that draw random numbers.
//
// Each number is a hash of the call's seed, the op, the iterations of the loops around it and the
// element's position. So no state is kept, and the thread count changes nothing.
#include <bit>
#include <numbers>

#include "compiler/onnx/graph/op_table.h"
#include "ir/data.h"

namespace pliant::onnx {
namespace {

Tensor Word(Builder& builder, uint64_t bits) {
  return builder.Emit<ir::ConstantOp>(
      builder.Type(DType::kU64, {}),
      ir::IntegerData(builder.context(), DType::kU64, static_cast<int64_t>(bits)));
}

// Number `position` of the SplitMix64 sequence that starts at `key`. The constants are those of
// Steele, Lea and Flood's generator, with Stafford's thirteenth mixer.
Tensor Mix(Tensor key, Tensor position) {
  Builder& builder = key.builder();
  const auto fold = [](Tensor x, int bits) {
    return Binary(MapKind::kXor, x, Binary(MapKind::kShr, x, bits));
  };
  Tensor x = key + (Cast(position, DType::kU64) + 1) * Word(builder, 0x9e3779b97f4a7c15);
  x = fold(x, 30) * Word(builder, 0xbf58476d1ce4e5b9);
  x = fold(x, 27) * Word(builder, 0x94d049bb133111eb);
  return fold(x, 31);
}

// As in ONNX Runtime, a node with a seed of its own draws the same in the n-th call after each
// load.
Tensor NewKey(const Node& node, int64_t draw) {
  Builder& builder = node.builder();
  const int64_t stream = builder.NewRandomStream();
  const auto add = [&](Tensor key, Expr number) { return Mix(key, Scalar(builder, number)); };
  Tensor key = Word(builder, node.Has("seed")
                                 ? node.Int("seed") + std::bit_cast<uint32_t>(node.Float("seed"))
                                 : stream);
  key = add(add(key, builder.Int(node.Has("seed") ? draw : -2)),
            builder.entropy()[node.Has("seed") ? 1 : 0]);
  for (const Scope* scope = &builder.scope(); scope != nullptr; scope = scope->parent) {
    if (scope->iteration) key = add(key, scope->iteration);
  }
  return key;
}

// In [0, 1), as f64 if `dtype` is that and otherwise as f32. Each `draw` of a node gives others.
Tensor Uniform(const Node& node, llvm::ArrayRef<Expr> dims, DType dtype, int64_t draw = 0) {
  Builder& builder = node.builder();
  const Tensor bits = Reshape(Mix(NewKey(node, draw), Iota(builder, Product(builder, dims))), dims);
  if (dtype == DType::kF64)
    return Cast(Cast(Binary(MapKind::kShr, bits, 11), DType::kI64), dtype) * 0x1p-53;
  return Cast(Cast(Binary(MapKind::kShr, bits, 40), DType::kI32), DType::kF32) * 0x1p-24;
}

using Distribution = Tensor (*)(const Node& node, llvm::ArrayRef<Expr> dims, DType dtype);

Tensor Between(const Node& node, llvm::ArrayRef<Expr> dims, DType dtype) {
  const double low = node.Float("low");
  return Uniform(node, dims, dtype) * (node.Float("high", 1) - low) + low;
}

// Box and Muller's transform.
Tensor Normal(const Node& node, llvm::ArrayRef<Expr> dims, DType dtype) {
  const Tensor radius = Sqrt(Log(1 - Uniform(node, dims, dtype)) * -2);
  return radius * Map(MapKind::kCos, {Uniform(node, dims, dtype, 1) * (2 * std::numbers::pi)}) *
             node.Float("scale", 1) +
         node.Float("mean");
}

// The dims, and by default the type, are those of the input if there is one.
template <Distribution kDistribution>
Result ImportRandom(const Node& node) {
  const Tensor like = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const DType dtype,
                          node.FloatDtype("dtype", like ? like.dtype() : DType::kF32));
  Dims dims = like ? like.dims().vec() : Dims();
  for (int64_t size : node.Ints("shape")) {
    if (size < 0) return node.Error("is given the negative size ", size);
    dims.push_back(node.builder().Int(size));
  }
  return Cast(kDistribution(node, dims, dtype), dtype);
}

Result ImportBernoulli(const Node& node) {
  const Tensor chances = Widen(node.input(0));
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, node.Dtype("dtype", node.input(0).dtype()));
  return Cast(Lt(Uniform(node, chances.dims(), chances.dtype()), chances), dtype);
}

// A sample is the number of classes whose running sum of weights a uniform draw has passed.
Result ImportMultinomial(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2, 2));
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, node.Dtype("dtype", DType::kI32));
  const int64_t samples = node.Int("sample_size", 1);
  if (samples < 1 || !ir::IsInteger(dtype))
    return node.Error("needs a sample_size of at least 1, and an integer as its dtype");
  const Tensor logits = Widen(node.input(0));
  builder.Require(shape::Less(0, logits.dim(1)), "has no classes to choose from");
  const Tensor sums =
      InsertAxis(Scan(ReduceKind::kSum,
                      Cast(Exp(logits - Reduce(ReduceKind::kMax, logits, {1})), DType::kF64), 1),
                 1);
  const Tensor draws =
      Uniform(node, {logits.dim(0), builder.Int(samples), builder.Int(1)}, DType::kF64) *
      Slice(sums, 2, logits.dim(1) - 1, 1);
  return Cast(ReduceAway(ReduceKind::kSum, Cast(Le(sums, draws), DType::kI64), {2}), dtype);
}

Result ImportDropout(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const Tensor trains, node.ScalarOr(2, DType::kBool, 0));
  if (builder.ElementsOf(trains.value()) == Dims{builder.Int(0)}) {
    return Tensors{
        x, BroadcastTo(Scalar(builder, node.opset() < 10 ? x.dtype() : DType::kBool, 1), x.dims())};
  }
  const Tensor wide = Widen(x);
  PLIANT_ASSIGN_OR_RETURN(Tensor ratio, node.ScalarOr(1, wide.dtype(), 0.5));
  ratio = Where(trains, Cast(ratio, wide.dtype()), 0);
  const Tensor kept = Le(ratio, Uniform(node, x.dims(), wide.dtype()));
  return Tensors{Cast(wide * Cast(kept, wide.dtype()) / (1 - ratio), x.dtype()), kept};
}

}  // namespace

constexpr Rules kRandomRules = {
    {"Bernoulli", 15, "F", "dtype:i seed:f", ImportBernoulli},
    {"Dropout", 7, "F", "ratio:f", ImportDropout, 2},
    {"Dropout", 12, "F?fb", "seed:i", ImportDropout, 2},
    {"Multinomial", 7, "F", "dtype:i sample_size:i seed:f", ImportMultinomial},
    {"RandomNormal", 1, "", "dtype:i mean:f scale:f seed:f shape:I!", ImportRandom<Normal>},
    {"RandomNormalLike", 1, "a", "dtype:i mean:f scale:f seed:f", ImportRandom<Normal>},
    {"RandomUniform", 1, "", "dtype:i high:f low:f seed:f shape:I!", ImportRandom<Between>},
    {"RandomUniformLike", 1, "a", "dtype:i high:f low:f seed:f", ImportRandom<Between>},
};

}  // namespace pliant::onnx
