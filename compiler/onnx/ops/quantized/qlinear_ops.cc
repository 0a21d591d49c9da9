// The com.microsoft ops with which ONNX Runtime's quantiser goes from 8 bits to 8 bits. An operand
// is three inputs: its values, its scale and its zero point. They round where its CPU kernels do.
#include <cmath>

#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/images/windows.h"
#include "compiler/onnx/ops/quantized/quantization.h"

namespace pliant::onnx {
namespace {

// Of the scale at this position, and the zero point after it.
absl::StatusOr<Encoding> EncodingAt(const Node& node, size_t scale) {
  return PerTensor(node, scale, scale + 1);
}

// For the kernels that add the zero point before they round, which decides ties differently.
Tensor ShiftAndRound(Tensor steps, Tensor zero_point, DType dtype) {
  return Quantize(zero_point ? steps + Cast(zero_point, DType::kF32) : steps, {}, dtype);
}

template <MapKind kKind>
Result ImportBinary(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Encoding a, EncodingAt(node, 1));
  PLIANT_ASSIGN_OR_RETURN(const Encoding b, EncodingAt(node, 4));
  PLIANT_ASSIGN_OR_RETURN(const Encoding y, EncodingAt(node, 6));
  const auto operands = [&](Tensor a_scale, Tensor b_scale) {
    return Map(kKind, {Dequantize(node.input(0), {a_scale, a.zero_point}),
                       Dequantize(node.input(3), {b_scale, b.zero_point})});
  };
  const Tensor one = Scalar(node.builder(), DType::kF32, 1);
  const Tensor steps = kKind == MapKind::kAdd ? operands(a.scale / y.scale, b.scale / y.scale)
                                              : operands(one, one) * (a.scale * b.scale / y.scale);
  return ShiftAndRound(steps, y.zero_point, node.input(0).dtype());
}

// Applies the ONNX op `name` to what the first operand stands for, and ends with `quantize`.
Result ImportAs(const Node& node, const char* name, decltype(Quantize)& quantize) {
  PLIANT_ASSIGN_OR_RETURN(const Encoding y, EncodingAt(node, 3));
  PLIANT_ASSIGN_OR_RETURN(const Encoding x, EncodingAt(node, 1));
  const Node real = node.With({Dequantize(node.input(0), x)}, node.attributes());
  PLIANT_ASSIGN_OR_RETURN(const Outputs outputs, FindRule(name, kLatestOpset)->import(real));
  return quantize(outputs.tensors()[0] / y.scale, y.zero_point, node.input(0).dtype());
}

Result ImportLeakyRelu(const Node& node) { return ImportAs(node, "LeakyRelu", Quantize); }
Result ImportSigmoid(const Node& node) { return ImportAs(node, "Sigmoid", Quantize); }
Result ImportAveragePool(const Node& node) { return ImportAs(node, "AveragePool", ShiftAndRound); }

// The axes stay as dims of 1.
absl::StatusOr<Tensor> MeanOver(const Node& node, const Axes& axes) {
  Builder& builder = node.builder();
  const Tensor values = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const Encoding x, EncodingAt(node, 1));
  PLIANT_ASSIGN_OR_RETURN(const Encoding y, EncodingAt(node, 3));
  Expr count = builder.Int(1);
  for (int64_t axis : axes) count = count * values.dim(axis);
  builder.Require(shape::LessEqual(count, INT32_MAX / UINT8_MAX),
                  "averages {0} elements, whose sum could overflow 32 bits", count);
  PLIANT_ASSIGN_OR_RETURN(const Tensor terms, Centered(node, values, x.zero_point));
  const Tensor sums = Cast(Reduce(ReduceKind::kSum, terms, axes), DType::kF32);
  const Tensor scale = x.scale / (y.scale * Scalar(builder, count, DType::kF32));
  return Quantize(sums * scale, y.zero_point, values.dtype());
}

Result ImportGlobalAveragePool(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 3));
  // ONNX Runtime refuses such scales here, and in no other op.
  for (size_t i : {1, 3}) {
    const std::optional<double> scale = OnlyElement(node.input(i));
    if (!scale || (*scale > 0 && std::isfinite(*scale))) continue;
    return node.Error("has the scale ", *scale, ", which must be positive and finite");
  }
  return MeanOver(node, AxisRange(2, node.input(0).rank()));
}

Result ImportReduceMean(const Node& node) {
  const int64_t rank = node.input(0).rank();
  PLIANT_ASSIGN_OR_RETURN(Axes axes, node.AxisList(node.Ints("axes"), rank));
  if (axes.empty()) axes = AxisRange(0, rank);
  PLIANT_ASSIGN_OR_RETURN(const Tensor y, MeanOver(node, axes));
  return node.Flag("keepdims", true) ? y : DropAxes(y, axes);
}

Result ImportSoftmax(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Encoding of_x, EncodingAt(node, 1));
  PLIANT_ASSIGN_OR_RETURN(const Encoding y, EncodingAt(node, 3));
  const Tensor x = Dequantize(node.input(0), of_x);
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis", -1), x.rank()));
  const Axes axes = AxisRange(axis, node.Int("opset") < 13 ? x.rank() : axis + 1);
  const Tensor weights = Exp(x - Reduce(ReduceKind::kMax, x, axes));
  // The kernel takes 1 to be a whole number of steps.
  const Tensor steps_in_one = Floor(1 / y.scale);
  return Quantize(weights * steps_in_one / Reduce(ReduceKind::kSum, weights, axes), y.zero_point,
                  node.input(0).dtype());
}

bool AreKnownToBeEqual(Tensor a, Tensor b) {
  const ir::DataAttr first = a.builder().DataOf(a.value());
  const ir::DataAttr second = b.builder().DataOf(b.value());
  return first && second && first.getBytes().view() == second.getBytes().view();
}

// The operand at `input` in the encoding `y`, which has a zero point of its dtype.
absl::StatusOr<Tensor> Recoded(const Node& node, size_t input, const Encoding& y) {
  const Tensor values = node.input(input);
  PLIANT_ASSIGN_OR_RETURN(const Encoding x, EncodingAt(node, input + 1));
  if (AreKnownToBeEqual(x.scale, y.scale) && AreKnownToBeEqual(x.zero_point, y.zero_point)) {
    return values;
  }
  return Quantize(Dequantize(values, x) / y.scale, y.zero_point, values.dtype());
}

Result ImportWhere(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Encoding y, EncodingAt(node, 7));
  PLIANT_ASSIGN_OR_RETURN(const Tensor a, Recoded(node, 1, y));
  PLIANT_ASSIGN_OR_RETURN(const Tensor b, Recoded(node, 4, y));
  return Where(node.input(0), a, b);
}

// The result's scale and zero point come first.
Result ImportConcat(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Encoding y, EncodingAt(node, 0));
  const int64_t rank = node.input(2).rank();
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis"), rank));
  Tensors parts;
  for (size_t i = 2; i < node.inputs().size(); i += 3) {
    const auto is = [&](size_t input, Tensor like) {
      return node.input(input) && node.input(input).dtype() == like.dtype();
    };
    if (!is(i, y.zero_point) || !is(i + 1, y.scale) || !is(i + 2, y.zero_point)) {
      return node.Error("needs values, an f32 scale and a zero point from its input ", i,
                        " on, and the element type of its result for the first and the last");
    }
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, rank, rank));
    PLIANT_ASSIGN_OR_RETURN(parts.emplace_back(), Recoded(node, i, y));
  }
  return Concat(parts, axis);
}

}  // namespace

constexpr Rules kQLinearRules = {
    {"com.microsoft.QLinearAdd", 1, "ES?E!ES?E!S?E", "", ImportBinary<MapKind::kAdd>},
    {"com.microsoft.QLinearAveragePool", 1, "ES?E!S?E",
     "auto_pad:s ceil_mode:b channels_last:b count_include_pad:b kernel_shape:I! pads:I strides:I",
     InEitherLayout<ImportAveragePool>},
    {"com.microsoft.QLinearConcat", 1, "sen+", "axis:i!", ImportConcat},
    {"com.microsoft.QLinearGlobalAveragePool", 1, "ESESE", "channels_last:b",
     InEitherLayout<ImportGlobalAveragePool>},
    {"com.microsoft.QLinearLeakyRelu", 1, "ES?E!S?E", "alpha:f", ImportLeakyRelu},
    {"com.microsoft.QLinearMul", 1, "ES?E!ES?E!S?E", "", ImportBinary<MapKind::kMul>},
    {"com.microsoft.QLinearReduceMean", 1, "ES?E!S?E", "axes:I keepdims:b", ImportReduceMean},
    {"com.microsoft.QLinearSigmoid", 1, "ES?E!S?E", "", ImportSigmoid},
    {"com.microsoft.QLinearSoftmax", 1, "ES?E!SE", "axis:i opset:i!", ImportSoftmax},
    {"com.microsoft.QLinearWhere", 1, "bESEESESE", "", ImportWhere},
};

}  // namespace pliant::onnx
