// Conversions between floats and quantised integers, and products of the latter.
#include "compiler/onnx/op_table.h"
#include "compiler/onnx/quantization.h"

namespace pliant::onnx {
namespace {

bool HasOneElement(Tensor x) { return Product(x.builder(), x.dims()).Is(1); }

// Saturates, as every cast to an integer does.
Tensor Quantize(Tensor steps, Tensor zero_point, DType dtype) {
  const Tensor rounded = Map(MapKind::kRound, {Widen(steps)});
  return Cast(zero_point ? rounded + Cast(zero_point, rounded.dtype()) : rounded, dtype);
}

absl::StatusOr<Tensor> PerBlock(const Node& node, size_t input, int64_t axis, int64_t block) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  const Tensor parameter = node.input(input);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(input, x.rank(), x.rank()));
  for (int64_t i = 0; i < x.rank(); ++i) {
    const Expr wanted = i == axis ? shape::FloorDiv(x.dim(i) - 1, block) + 1 : x.dim(i);
    builder.Require(shape::Equal(parameter.dim(i), wanted),
                    "needs size {1} on axis {2} of its scale and zero point, but has {0}",
                    {parameter.dim(i), wanted, builder.Int(i)});
  }
  return Take(parameter, Iota(builder, x.dim(axis)) / Scalar(builder, builder.Int(block)), axis);
}

// A scale or a zero point, for each element of the first input; or null.
absl::StatusOr<Tensor> PerElement(const Node& node, size_t input) {
  const Tensor x = node.input(0);
  const Tensor parameter = node.input(input);
  const int64_t block = node.Int("block_size");
  if (block < 0) return node.Error("has the negative block_size ", block);
  if (!parameter) return parameter;
  // The default axis need not exist if nothing varies along it.
  if (HasOneElement(parameter) || (x.rank() < 2 && !node.Has("axis"))) {
    return node.ScalarInput(input);
  }
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis", 1), x.rank()));
  if (block > 0) return PerBlock(node, input, axis, block);
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(input, 1, 1));
  return BroadcastInto(AppendAxes(parameter, x.rank() - 1 - axis), x.dims());
}

// For attributes in which 0 means that none is given.
absl::StatusOr<DType> DtypeOr(const Node& node, llvm::StringRef attribute, DType fallback) {
  return node.Int(attribute) == 0 ? fallback : node.Dtype(attribute);
}

Result ImportQuantizeLinear(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor scale, PerElement(node, 1));
  PLIANT_ASSIGN_OR_RETURN(const Tensor zero_point, PerElement(node, 2));
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, DtypeOr(node, "output_dtype",
                                                     zero_point ? zero_point.dtype() : DType::kU8));
  if (!ir::IsInteger(dtype) || ir::ByteSize(dtype) > 2 ||
      (zero_point && zero_point.dtype() != dtype)) {
    return node.Error("needs one integer type of 8 or 16 bits for its result and its zero point");
  }
  const bool follows_scale = node.opset() >= 23 && ir::IsFloat(scale.dtype());
  PLIANT_ASSIGN_OR_RETURN(const DType precision,
                          DtypeOr(node, "precision", follows_scale ? scale.dtype() : DType::kF32));
  if (!ir::IsFloat(precision)) return node.Error("needs a float as its precision");
  // 16 bits are kept to only where the attribute asks for them.
  const auto rounded = [&](Tensor x) {
    if (node.Int("precision") == 0 || !ir::IsHalf(precision)) return Cast(x, precision);
    return ExplicitCast(ExplicitCast(Widen(x), precision), DType::kF32);
  };
  return Quantize(rounded(rounded(node.input(0)) / rounded(scale)), zero_point, dtype);
}

Result ImportDequantizeLinear(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor scale, PerElement(node, 1));
  PLIANT_ASSIGN_OR_RETURN(const Tensor zero_point, PerElement(node, 2));
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, DtypeOr(node, "output_dtype", scale.dtype()));
  if (!ir::IsFloat(dtype)) return node.Error("needs a float as its output_dtype");
  Tensor steps = node.input(0);
  if (zero_point) {
    const DType wide = ir::ByteSize(steps.dtype()) > 2 ? DType::kI64 : DType::kI32;
    steps = Cast(steps, wide) - Cast(zero_point, wide);
  }
  const Tensor step = Widen(scale);
  return Cast(Cast(steps, step.dtype()) * step, dtype);
}

// The u8 values, their scale and their zero point.
Tensors QuantizeDynamically(Tensor x) {
  x = Widen(x);
  const Axes axes = AxisRange(0, x.rank());
  const Tensor low = Minimum(Reshape(Reduce(ReduceKind::kMin, x, axes), {}), 0);
  const Tensor high = Maximum(Reshape(Reduce(ReduceKind::kMax, x, axes), {}), 0);
  const Tensor scale = Where(Eq(low, high), 1, (high - low) / 255);
  const Tensor zero_point = Quantize(-low / scale, {}, DType::kU8);
  return {Quantize(x / scale, zero_point, DType::kU8), scale, zero_point};
}

Result ImportDynamicQuantizeLinear(const Node& node) { return QuantizeDynamically(node.input(0)); }

// Gives a scale or a zero point the axes with which it broadcasts into the matrices `x`.
absl::StatusOr<Tensor> PerLine(const Node& node, Tensor parameter, Tensor x, Side side) {
  if (HasOneElement(parameter)) return Reshape(parameter, {});
  if (side == Side::kLeft && parameter.rank() == 1) parameter = AppendAxes(parameter, 1);
  if (parameter.rank() <= x.rank()) return parameter;
  return node.Error("cannot apply the scale or zero point ", TypeToString(parameter.type()), " to ",
                    TypeToString(x.type()));
}

absl::StatusOr<Tensor> IntegerProduct(const Node& node, Tensor a, Tensor a_zero_point, Tensor b,
                                      Tensor b_zero_point) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor lhs, Centered(node, a, a_zero_point, Side::kLeft));
  PLIANT_ASSIGN_OR_RETURN(const Tensor rhs, Centered(node, b, b_zero_point, Side::kRight));
  return MatrixProduct(lhs, rhs, /*integral=*/true);
}

Result ImportMatMulInteger(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor product, IntegerProduct(node, node.input(0), node.input(2),
                                                               node.input(1), node.input(3)));
  return product;
}

Result ImportQLinearMatMul(const Node& node) {
  const auto in = [&](size_t i) { return node.input(i); };
  for (size_t i : {0, 3}) {
    const bool scalars = HasOneElement(in(1)) && HasOneElement(in(4));
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, scalars ? 1 : 2));
  }
  PLIANT_ASSIGN_OR_RETURN(const Tensor sums, IntegerProduct(node, in(0), in(2), in(3), in(5)));
  PLIANT_ASSIGN_OR_RETURN(const Tensor a_scale, PerLine(node, Widen(in(1)), sums, Side::kLeft));
  PLIANT_ASSIGN_OR_RETURN(const Tensor b_scale, PerLine(node, Widen(in(4)), sums, Side::kRight));
  PLIANT_ASSIGN_OR_RETURN(const Tensor y_scale, node.ScalarInput(6));
  PLIANT_ASSIGN_OR_RETURN(const Tensor zero_point, node.ScalarInput(7));
  const Tensor scale = BroadcastInto(a_scale * b_scale / Widen(y_scale), sums.dims());
  return Quantize(Cast(sums, scale.dtype()) * scale, zero_point, zero_point.dtype());
}

// `a` is values, scale and zero point. The right operand is input 1, with its scale, its zero point
// and the bias at the given positions.
Result ScaledProduct(const Node& node, const Tensors& a, size_t scale_input, size_t zero_input) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor sums,
                          IntegerProduct(node, a[0], a[2], node.input(1), node.input(zero_input)));
  const Tensor b_scale = node.input(scale_input);
  // Either scale may be the one for each column.
  PLIANT_ASSIGN_OR_RETURN(const Tensor scale,
                          PerLine(node, Widen(a[1]) * Widen(b_scale), sums, Side::kRight));
  Tensor y = Cast(sums, scale.dtype()) * BroadcastInto(scale, sums.dims());
  if (const Tensor bias = node.input(zero_input + 1)) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(zero_input + 1, 0, y.rank()));
    y = y + BroadcastInto(Widen(bias), y.dims());
  }
  return Cast(y, b_scale.dtype());
}

Result ImportDynamicQuantizeMatMul(const Node& node) {
  return ScaledProduct(node, QuantizeDynamically(node.input(0)), 2, 3);
}

Result ImportMatMulIntegerToFloat(const Node& node) {
  Tensor zero_point = node.input(4);
  if (zero_point) {
    PLIANT_ASSIGN_OR_RETURN(zero_point, node.ScalarInput(4));
  }
  return ScaledProduct(node, {node.input(0), node.input(2), zero_point}, 3, 5);
}

constexpr OpRule kRules[] = {
    {"DequantizeLinear", 10, "Zf?Z", "", ImportDequantizeLinear},
    {"DequantizeLinear", 13, "Zf?Z", "axis:i", ImportDequantizeLinear},
    {"DequantizeLinear", 21, "Zf?Z", "axis:i block_size:i", ImportDequantizeLinear},
    {"DequantizeLinear", 23, "Zf?Z", "axis:i block_size:i output_dtype:i", ImportDequantizeLinear},
    {"DynamicQuantizeLinear", 11, "F", "", ImportDynamicQuantizeLinear, 3},
    {"MatMulInteger", 10, "zz?zz", "", ImportMatMulInteger},
    {"QLinearMatMul", 10, "zFzzFzFz", "", ImportQLinearMatMul},
    {"QuantizeLinear", 10, "nn?z", "", ImportQuantizeLinear},
    {"QuantizeLinear", 13, "nn?z", "axis:i", ImportQuantizeLinear},
    // `saturate` only concerns 8-bit floats.
    {"QuantizeLinear", 19, "nn?z", "axis:i saturate:b", ImportQuantizeLinear},
    {"QuantizeLinear", 21, "nn?z", "axis:i block_size:i output_dtype:i saturate:b",
     ImportQuantizeLinear},
    {"QuantizeLinear", 23, "nn?z", "axis:i block_size:i output_dtype:i precision:i saturate:b",
     ImportQuantizeLinear},
    {"com.microsoft.DynamicQuantizeMatMul", 1, "FzF?zF", "", ImportDynamicQuantizeMatMul},
    {"com.microsoft.MatMulIntegerToFloat", 1, "zzFF?zzF", "", ImportMatMulIntegerToFloat},
};

}  // namespace

absl::StatusOr<Tensor> Centered(const Node& node, Tensor x, Tensor zero_point, Side side) {
  if (ir::ByteSize(x.dtype()) != 1 || x.rank() == 0) {
    return node.Error("multiplies ", TypeToString(x.type()),
                      ", but needs i8 or u8 of rank 1 or more");
  }
  if (!zero_point) return Cast(x, DType::kF32);
  if (zero_point.dtype() != x.dtype()) {
    return node.Error("needs one element type for ", TypeToString(x.type()), " and its zero point ",
                      TypeToString(zero_point.type()));
  }
  PLIANT_ASSIGN_OR_RETURN(zero_point, PerLine(node, zero_point, x, side));
  return Cast(x, DType::kF32) - BroadcastInto(Cast(zero_point, DType::kF32), x.dims());
}

llvm::ArrayRef<OpRule> QuantizationRules() { return kRules; }

}  // namespace pliant::onnx
