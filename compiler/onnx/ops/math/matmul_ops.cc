// MatMul, Gemm, Einsum, and ONNX Runtime's fused forms.
#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/onnx/graph/op_table.h"
#include "llvm/ADT/StringExtras.h"

namespace pliant::onnx {
namespace {

Result ImportMatMul(const Node& node) {
  for (size_t i : {0, 1}) PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, 1));
  return Cast(MatrixProduct(node.input(0), node.input(1)), node.input(0).dtype());
}

Result ImportGemm(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.opset() < 29 ? node.ExpectRank(0, 2, 2) : node.ExpectRank(0, 1));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(1, 2, 2));
  const Tensor a = node.input(0);
  const Tensor b = node.input(1);
  const float alpha = node.Float("alpha", 1);
  const float beta = node.Float("beta", 1);
  for (float factor : {alpha, beta}) {
    if (ir::IsFloat(a.dtype()) || (std::trunc(factor) == factor && std::abs(factor) < 0x1p62)) {
      continue;
    }
    return node.Error("scales integers by ", factor, ", which Pliant does not support");
  }
  const auto scale = [](Tensor x, float factor) { return factor == 1 ? x : x * factor; };
  Tensor y = scale(MatrixProduct(node.Flag("transA") && a.rank() > 1 ? SwapLastAxes(a) : a,
                                 node.Flag("transB") ? SwapLastAxes(b) : b),
                   alpha);
  if (node.input(2) && beta != 0) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(2, 0, y.rank()));
    y = y + BroadcastInto(scale(Widen(node.input(2)), beta), y.dims());
  }
  return Cast(y, a.dtype());
}

Result ImportFusedMatMul(const Node& node) {
  const auto operand = [&](size_t input, const char* batch, const char* matrix) {
    Tensor x = node.input(input);
    if (x.rank() == 1) return x;
    if (node.Flag(batch)) x = MoveAxis(x, 0, x.rank() - 2);
    return node.Flag(matrix) ? SwapLastAxes(x) : x;
  };
  for (size_t i : {0, 1}) PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, 1));
  const Tensor a = operand(0, "transBatchA", "transA");
  const Tensor y = MatrixProduct(a, operand(1, "transBatchB", "transB"));
  const float alpha = node.Float("alpha", 1);
  return Cast(alpha == 1 ? y : y * alpha, a.dtype());
}

Result ImportMatMulInteger16(const Node& node) {
  for (size_t i : {0, 1}) PLIANT_RETURN_IF_ERROR(node.ExpectRank(i, 1));
  const auto is_unsigned = [](Tensor x) { return ir::IsUnsignedInteger(x.dtype()); };
  const DType sums = llvm::all_of(node.inputs(), is_unsigned) ? DType::kU32 : DType::kI32;
  return MatrixProduct(Cast(node.input(0), sums), Cast(node.input(1), sums));
}

// The activation is an ONNX op, whose attributes have the prefix "activation_".
Result ImportFusedGemm(const Node& node) {
  constexpr llvm::StringRef kActivations[] = {"Elu",  "HardSigmoid",    "LeakyRelu", "Relu",
                                              "Selu", "Sigmoid",        "Softplus",  "Softsign",
                                              "Tanh", "ThresholdedRelu"};
  const std::string name = node.String("activation");
  if (!llvm::is_contained(kActivations, name)) {
    return node.Error("has the activation '", name, "', which Pliant does not support");
  }
  PLIANT_ASSIGN_OR_RETURN(const Outputs product, ImportGemm(node));
  NamedAttributes attributes;
  for (NamedAttribute attribute : node.attributes()) {
    if (attribute.name.consume_front("activation_")) attributes.push_back(attribute);
  }
  return FindRule(name, kLatestOpset)->import(node.With(product.tensors(), attributes));
}

// A letter is its character. The axes under an ellipsis are negative, counted from its end.
using Labels = std::vector<int>;

struct Labelled {
  Tensor tensor;
  Labels labels;
};

int64_t PositionOf(const Labels& labels, int label) {
  return llvm::find(labels, label) - labels.begin();
}

Labels Joined(Labels head, const Labels& tail) {
  llvm::append_range(head, tail);
  return head;
}

// `hidden` is the number of axes that an ellipsis stands for.
std::optional<Labels> ParseLabels(llvm::StringRef term, int64_t hidden) {
  const auto [before, after] = term.split("...");
  if (hidden < 0 || !llvm::all_of(before, llvm::isAlpha) || !llvm::all_of(after, llvm::isAlpha)) {
    return std::nullopt;
  }
  Labels labels(before.begin(), before.end());
  if (term.contains("...")) llvm::append_range(labels, AxisRange(-hidden, 0));
  llvm::append_range(labels, after);
  return labels;
}

struct Equation {
  std::vector<Labelled> operands;
  Labels result;
};

absl::StatusOr<Equation> ParseEquation(const Node& node) {
  std::string text = node.String("equation");
  std::erase(text, ' ');
  absl::Status malformed =
      node.Error("has the equation '", text, "', which is malformed or does not fit its inputs");
  const auto [left, right] = llvm::StringRef(text).split("->");
  llvm::SmallVector<llvm::StringRef> terms;
  left.split(terms, ',');
  if (terms.size() != node.inputs().size()) return malformed;
  Equation equation;
  std::map<int, int> uses;
  int64_t widest = 0;
  for (auto [term, input] : llvm::zip_equal(terms, node.inputs())) {
    const int64_t hidden = input.rank() - llvm::count_if(term, llvm::isAlpha);
    const std::optional<Labels> labels = ParseLabels(term, hidden);
    if (!labels || std::ssize(*labels) != input.rank()) return malformed;
    for (int label : *labels) ++uses[label];
    widest = std::max(widest, hidden);
    equation.operands.push_back({Widen(input), *labels});
  }
  if (left.size() == text.size()) {
    for (auto [label, count] : uses) {
      if (label < 0 || count == 1) equation.result.push_back(label);
    }
    return equation;
  }
  const std::optional<Labels> result = ParseLabels(right, widest);
  if (!result) return malformed;
  for (int label : *result) {
    if (uses.erase(label) == 0) return malformed;
  }
  equation.result = *result;
  return equation;
}

// A label that an operand has twice selects a diagonal.
Labelled TakeDiagonals(const Labelled& operand) {
  Labels labels;
  Dims dims;
  Axes sources;
  for (auto [label, dim] : llvm::zip_equal(operand.labels, operand.tensor.dims())) {
    sources.push_back(PositionOf(labels, label));
    if (sources.back() == std::ssize(labels)) {
      labels.push_back(label);
      dims.push_back(dim);
    }
    operand.tensor.builder().RequireEqual(
        dims[sources.back()], dim, "takes the diagonal of sizes {0} and {1}; they must be equal");
  }
  if (labels == operand.labels) return operand;
  return {Gather(operand.tensor, {}, sources, dims), labels};
}

// Sums over the labels that are not `wanted`.
Labelled Keep(const Labelled& operand, const Labels& wanted) {
  Labels labels;
  Axes axes;
  for (auto [axis, label] : llvm::enumerate(operand.labels)) {
    if (llvm::is_contained(wanted, label)) {
      labels.push_back(label);
    } else {
      axes.push_back(axis);
    }
  }
  return {ReduceAway(ReduceKind::kSum, operand.tensor, axes), labels};
}

Tensor Arrange(const Labelled& operand, const Labels& order) {
  Axes permutation;
  for (int label : order) permutation.push_back(PositionOf(operand.labels, label));
  return Transpose(operand.tensor, permutation);
}

// Multiplies, and sums over the shared labels that are not `wanted`. All others are wanted.
Labelled Contract(const Labelled& lhs, const Labelled& rhs, const Labels& wanted) {
  Builder& builder = lhs.tensor.builder();
  Labels batch, rows, depth, columns;
  std::map<int, Expr> sizes;
  for (auto [label, dim] : llvm::zip_equal(rhs.labels, rhs.tensor.dims())) {
    sizes[label] = dim;
    if (!llvm::is_contained(lhs.labels, label)) columns.push_back(label);
  }
  for (auto [label, dim] : llvm::zip_equal(lhs.labels, lhs.tensor.dims())) {
    const bool shared = sizes.contains(label);
    sizes[label] = shared ? BroadcastDims(builder, dim, sizes[label])[0] : dim;
    (!shared ? rows : (llvm::is_contained(wanted, label) ? batch : depth)).push_back(label);
  }
  const auto dims_of = [&](const Labels& labels) {
    Dims dims;
    for (int label : labels) dims.push_back(sizes[label]);
    return dims;
  };
  const auto matrices = [&](const Labelled& operand, const Labels& first, const Labels& second) {
    const Labels order = Joined(Joined(batch, first), second);
    Dims dims = dims_of(batch);
    dims.push_back(Product(builder, dims_of(first)));
    dims.push_back(Product(builder, dims_of(second)));
    return Reshape(BroadcastTo(Arrange(operand, order), dims_of(order)), dims);
  };
  const Tensor a = matrices(lhs, rows, depth);
  const Tensor b = matrices(rhs, depth, columns);
  const Labels labels = Joined(Joined(batch, rows), columns);
  return {Reshape(depth.empty() ? a * b : Matmul(a, b), dims_of(labels)), labels};
}

Result ImportEinsum(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Equation equation, ParseEquation(node));
  const llvm::ArrayRef<Labelled> operands = equation.operands;
  Labelled total = TakeDiagonals(operands[0]);
  for (size_t i = 1; i < operands.size(); ++i) {
    Labels wanted = equation.result;
    for (const Labelled& later : operands.drop_front(i + 1)) wanted = Joined(wanted, later.labels);
    const Labelled lhs = Keep(total, Joined(wanted, operands[i].labels));
    const Labelled rhs = Keep(TakeDiagonals(operands[i]), Joined(wanted, lhs.labels));
    total = Contract(lhs, rhs, wanted);
  }
  return Cast(Arrange(Keep(total, equation.result), equation.result), node.input(0).dtype());
}

}  // namespace

constexpr Rules kMatmulRules = {
    {"Einsum", 12, "N+", "equation:s!", ImportEinsum},
    {"Gemm", 7, "NN?N", "alpha:f beta:f transA:i transB:i", ImportGemm},
    {"MatMul", 1, "NN", "", ImportMatMul},
    {"com.microsoft.FusedGemm", 1, "FF?F",
     "activation:s! activation_alpha:f activation_beta:f activation_gamma:f alpha:f beta:f "
     "transA:i transB:i",
     ImportFusedGemm},
    {"com.microsoft.FusedMatMul", 1, "FF", "alpha:f transA:i transB:i transBatchA:i transBatchB:i",
     ImportFusedMatMul},
    {"com.microsoft.TransposeMatMul", 1, "FF", "alpha:f transA:i transB:i", ImportFusedMatMul},
    {"com.microsoft.MatMulInteger16", 1, "zz", "", ImportMatMulInteger16},
};

}  // namespace pliant::onnx
