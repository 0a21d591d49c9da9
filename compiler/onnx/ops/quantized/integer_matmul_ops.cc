// Products of matrices of 8-bit integers, and ONNX Runtime's fused forms.
#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/quantized/quantization.h"

namespace pliant::onnx {
namespace {

// The axis of an operand's matrices that the product keeps.
enum Lines : int8_t { kRows = -2, kColumns = -1 };

// A scale or a zero point with one element, or with one for each of the lines of `x`, and perhaps
// of its batch. The result broadcasts into `x` and into the product. It is null if the input is.
absl::StatusOr<Tensor> PerLine(const Node& node, size_t input, Tensor x, Lines lines) {
  Builder& builder = node.builder();
  const Tensor given = node.input(input);
  if (!given) return given;
  if (x.rank() < 2 || Product(builder, given.dims()).Is(1)) return node.ScalarInput(input);
  if (given.rank() == 1) {
    PLIANT_ASSIGN_OR_RETURN(const Tensor list, OneOrEach(node, input, x.dim(lines)));
    return lines == kRows ? AppendAxes(list, 1) : list;
  }
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(input, 0, x.rank()));
  return BroadcastInto(given, x.DimsWith(lines == kRows ? -1 : -2, builder.Int(1)));
}

// An operand less its zero point. Both are given by their positions among the node's inputs.
absl::StatusOr<Tensor> Operand(const Node& node, size_t input, size_t zero_point, Lines lines) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(input, 1));
  PLIANT_ASSIGN_OR_RETURN(const Tensor zero, PerLine(node, zero_point, node.input(input), lines));
  return Centered(node, node.input(input), zero);
}

Result ImportMatMulInteger(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor a, Operand(node, 0, 2, kRows));
  PLIANT_ASSIGN_OR_RETURN(const Tensor b, Operand(node, 1, 3, kColumns));
  return MatrixProduct(a, b);
}

Result ImportQLinearMatMul(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor a, Operand(node, 0, 2, kRows));
  PLIANT_ASSIGN_OR_RETURN(const Tensor b, Operand(node, 3, 5, kColumns));
  PLIANT_ASSIGN_OR_RETURN(const Tensor a_scale, PerLine(node, 1, a, kRows));
  PLIANT_ASSIGN_OR_RETURN(const Tensor b_scale, PerLine(node, 4, b, kColumns));
  PLIANT_ASSIGN_OR_RETURN(const Encoding y, PerTensor(node, 6, 7));
  if (a_scale.rank() > 0 || b_scale.rank() > 0) {
    for (size_t i : {0, 3}) PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, 2));
  }
  return Requantize(MatrixProduct(a, b), Widen(a_scale) * Widen(b_scale) / y.scale, y.zero_point);
}

Result ImportQGemm(const Node& node) {
  enum : size_t { kA = 0, kB = 3, kBias = 6, kYScale = 7, kYZeroPoint = 8 };
  for (size_t i : {kA, kB}) PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, 2, 2));
  if (!node.input(kYScale) != !node.input(kYZeroPoint)) {
    return node.Error("needs the scale and the zero point of its result together or not at all");
  }
  const Tensor a = node.Flag("transA") ? SwapLastAxes(node.input(kA)) : node.input(kA);
  const Tensor b = node.Flag("transB") ? SwapLastAxes(node.input(kB)) : node.input(kB);
  PLIANT_ASSIGN_OR_RETURN(const Encoding of_a, PerTensor(node, kA + 1, kA + 2));
  PLIANT_ASSIGN_OR_RETURN(const Encoding of_b, PerChannel(node, kB + 1, kB + 2, b.dim(1)));
  PLIANT_ASSIGN_OR_RETURN(const Tensor lhs, Centered(node, a, of_a.zero_point));
  PLIANT_ASSIGN_OR_RETURN(const Tensor rhs, Centered(node, b, of_b.zero_point));
  Tensor sums = Matmul(lhs, rhs);
  if (node.input(kBias)) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(kBias, 0, 2));
    sums = sums + BroadcastInto(Cast(node.input(kBias), DType::kI32), sums.dims());
  }
  const Tensor scale = node.Float("alpha", 1) * of_a.scale * of_b.scale;
  if (!node.input(kYScale)) return Cast(sums, DType::kF32) * scale;
  PLIANT_ASSIGN_OR_RETURN(const Encoding y, PerTensor(node, kYScale, kYZeroPoint));
  return Requantize(sums, scale / y.scale, y.zero_point);
}

// The right operand is input 1, with its scale and its zero point at the given positions. The bias
// follows the zero point. Either scale may be the one for each column.
Result ScaledProduct(const Node& node, const Quantized& a, size_t scale_input, size_t zero_input) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 1));
  PLIANT_ASSIGN_OR_RETURN(const Tensor lhs, Centered(node, a.values, a.encoding.zero_point));
  PLIANT_ASSIGN_OR_RETURN(const Tensor rhs, Operand(node, 1, zero_input, kColumns));
  const Tensor sums = MatrixProduct(lhs, rhs);
  Tensor scale = Widen(a.encoding.scale) * Widen(node.input(scale_input));
  if (Product(node.builder(), scale.dims()).Is(1)) scale = Reshape(scale, {});
  if (scale.rank() > sums.rank()) {
    return node.Error("cannot apply the scale ", TypeToString(scale.type()), " to ",
                      TypeToString(sums.type()));
  }
  Tensor y = Cast(sums, DType::kF32) * BroadcastInto(scale, sums.dims());
  if (const Tensor bias = node.input(zero_input + 1)) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(zero_input + 1, 0, y.rank()));
    y = y + BroadcastInto(Widen(bias), y.dims());
  }
  return Cast(y, node.input(scale_input).dtype());
}

Result ImportDynamicQuantizeMatMul(const Node& node) {
  return ScaledProduct(node, QuantizeDynamically(node.input(0)), 2, 3);
}

Result ImportMatMulIntegerToFloat(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Tensor zero_point, node.ScalarInput(4));
  return ScaledProduct(node, {node.input(0), {node.input(2), zero_point}}, 3, 5);
}

}  // namespace

constexpr Rules kIntegerMatmulRules = {
    {"MatMulInteger", 10, "ee?ee", "", ImportMatMulInteger},
    {"QLinearMatMul", 10, "eSeeSeSe", "", ImportQLinearMatMul},
    {"com.microsoft.DynamicQuantizeMatMul", 1, "SeS?eS", "", ImportDynamicQuantizeMatMul},
    {"com.microsoft.MatMulIntegerToFloat", 1, "eeSS?eeS", "", ImportMatMulIntegerToFloat},
    {"com.microsoft.QGemm", 1, "eSeeSe?iSe", "alpha:f transA:i transB:i", ImportQGemm},
};

}  // namespace pliant::onnx
