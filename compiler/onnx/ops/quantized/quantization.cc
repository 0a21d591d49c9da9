#include "compiler/onnx/ops/quantized/quantization.h"

namespace pliant::onnx {
namespace {

// The rows go first, since a kernel that makes `x` a row at a time can do that step on the way.
Tensor Extreme(ReduceKind kind, Tensor x) {
  if (x.rank() > 1) x = Reduce(kind, x, {x.rank() - 1});
  return Reshape(Reduce(kind, x, AxisRange(0, x.rank())), {});
}

}  // namespace

absl::StatusOr<Tensor> OneOrEach(const Node& node, size_t input, Expr count) {
  Builder& builder = node.builder();
  const Tensor x = node.input(input);
  if (!x) return x;
  const Expr given = Product(builder, x.dims());
  if (given.Is(1)) return Reshape(x, {});
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(input, 0, 1));
  builder.Require(shape::Or(shape::Equal(given, count), shape::Equal(given, 1)),
                  "needs 1 or {1} scales or zero points in its input {2}, but has {0}",
                  {given, count, builder.Int(input)});
  PLIANT_RETURN_IF_ERROR(builder.status());
  return BroadcastTo(x, count);
}

absl::StatusOr<Encoding> PerTensor(const Node& node, size_t scale, size_t zero_point) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor step, node.ScalarInput(scale));
  PLIANT_ASSIGN_OR_RETURN(const Tensor zero, node.ScalarInput(zero_point));
  return Encoding{Widen(step), zero};
}

absl::StatusOr<Encoding> PerChannel(const Node& node, size_t scale, size_t zero_point, Expr count) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor steps, OneOrEach(node, scale, count));
  PLIANT_ASSIGN_OR_RETURN(const Tensor zeros, OneOrEach(node, zero_point, count));
  return Encoding{Widen(steps), zeros};
}

Expr BlockCount(Expr size, int64_t block) { return shape::FloorDiv(size - 1, block) + 1; }

Tensor SpreadOverBlocks(Tensor x, int64_t axis, int64_t block, Expr size) {
  Builder& builder = x.builder();
  x = Refresh(x);
  const Expr count = x.dim(axis);
  if (count.Is(1)) return BroadcastTo(x, x.DimsWith(axis, size));
  // A lone block may be far longer than the axis.
  const Expr length = count.constant().value_or(0) > 1
                          ? builder.Int(block)
                          : builder.Simplify(shape::Min(shape::Max(size, 1), block));
  x = InsertAxis(x, axis + 1);
  return Slice(JoinAxes(BroadcastTo(x, x.DimsWith(axis + 1, length)), axis), axis, 0, size);
}

absl::Status ExpectOneType(const Node& node, Tensor x, Tensor zero_point) {
  if (!zero_point || zero_point.dtype() == x.dtype()) return absl::OkStatus();
  return node.Error("needs one element type for ", TypeToString(x.type()), " and its zero point ",
                    TypeToString(zero_point.type()));
}

Tensor Dequantize(Tensor x, const Encoding& encoding) {
  const Tensor zero = encoding.zero_point ? encoding.zero_point : Scalar(x.builder(), x.dtype(), 0);
  return Map(MapKind::kDequantize,
             {x, BroadcastTo(zero, x.dims()), BroadcastTo(encoding.scale, x.dims())});
}

absl::StatusOr<Tensor> Centered(const Node& node, Tensor x, Tensor zero_point) {
  PLIANT_RETURN_IF_ERROR(ExpectOneType(node, x, zero_point));
  if (zero_point) zero_point = BroadcastInto(zero_point, x.dims());
  return Dequantize(x, {Scalar(node.builder(), DType::kI32, 1), zero_point});
}

Tensor Quantize(Tensor steps, Tensor zero_point, DType dtype) {
  const Tensor rounded = Map(MapKind::kRound, {Widen(steps)});
  return Cast(zero_point ? rounded + Cast(zero_point, rounded.dtype()) : rounded, dtype);
}

Tensor Requantize(Tensor sums, Tensor scale, Tensor zero_point) {
  return Quantize(Cast(sums, DType::kF32) * BroadcastInto(scale, sums.dims()), zero_point,
                  zero_point.dtype());
}

Quantized QuantizeDynamically(Tensor x) {
  x = Widen(x);
  const Tensor low = Minimum(Extreme(ReduceKind::kMin, x), 0);
  const Tensor high = Maximum(Extreme(ReduceKind::kMax, x), 0);
  const Tensor scale = Where(Eq(low, high), 1, (high - low) / 255);
  const Tensor zero_point = Quantize(-low / scale, {}, DType::kU8);
  return {Quantize(x / scale, zero_point, DType::kU8), {scale, zero_point}};
}

}  // namespace pliant::onnx
