// Conversions between floats and quantised integers.
#include <cmath>

#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/quantized/quantization.h"
#include "ir/data.h"

namespace pliant::onnx {
namespace {

// The scale, with f16 and bf16 widened, and the zero point, for each element of the first input.
absl::StatusOr<Encoding> PerBlock(const Node& node, int64_t axis, int64_t block) {
  const Tensor x = node.input(0);
  const Dims dims = x.DimsWith(axis, BlockCount(x.dim(axis), block));
  for (size_t i : {1, 2}) PLIANT_RETURN_IF_ERROR(node.ExpectDims(i, dims));
  const auto spread = [&](Tensor t) {
    return t ? SpreadOverBlocks(t, axis, block, x.dim(axis)) : t;
  };
  return Encoding{spread(Widen(node.input(1))), spread(node.input(2))};
}

// The same at any granularity, where they need only broadcast to the first input.
absl::StatusOr<Encoding> EncodingOf(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  const int64_t block = node.Int("block_size");
  if (block < 0) return node.Error("has the negative block_size ", block);
  const Expr scales = Product(builder, node.input(1).dims());
  // The default axis need not exist if nothing varies along it.
  if (block == 0 && (scales.Is(1) || (x.rank() < 2 && !node.Has("axis")))) {
    return PerTensor(node, 1, 2);
  }
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis", 1), x.rank()));
  if (block > 0) return PerBlock(node, axis, block);
  PLIANT_ASSIGN_OR_RETURN(const Encoding lists, PerChannel(node, 1, 2, x.dim(axis)));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(2, scales));
  const auto align = [&](Tensor t) { return t ? AppendAxes(t, x.rank() - 1 - axis) : t; };
  return Encoding{align(lists.scale), align(lists.zero_point)};
}

// For attributes in which 0 means that none is given.
absl::StatusOr<DType> DtypeOr(const Node& node, llvm::StringRef attribute, DType fallback) {
  return node.Int(attribute) == 0 ? fallback : node.Dtype(attribute);
}

// The integers that `x` was made from, if quantising it would give just those; or else null. Tools
// put such a pair around each op that only moves elements, as the transpose of a tied table does.
Tensor Undo(Tensor x, const Encoding& encoding, DType dtype) {
  Builder& builder = x.builder();
  llvm::SmallVector<mlir::Operation*> views;
  mlir::Value source = x.value();
  for (; mlir::isa_and_nonnull<ir::ReshapeOp, ir::TransposeOp>(source.getDefiningOp());
       source = views.back()->getOperand(0)) {
    views.push_back(source.getDefiningOp());
  }
  ir::MapOp dequantize = ir::MapOfKind(source, MapKind::kDequantize);
  const ir::DataAttr scale = ir::SplatOf(encoding.scale.value());
  if (!dequantize || !scale || !ir::IsFloat(scale.getDtype()) || !encoding.zero_point) return {};
  const mlir::ValueRange in = dequantize.getInputs();
  const double size = std::abs(ir::FloatAt(scale, 0));
  if (ir::DTypeOf(in[0]) != dtype || ir::SplatOf(in[2]) != scale || !ir::SplatOf(in[1]) ||
      ir::SplatOf(in[1]) != ir::SplatOf(encoding.zero_point.value()) ||
      !(size >= 0x1p-100 && size <= 0x1p100)) {
    return {};
  }
  Tensor values(builder, in[0]);
  for (mlir::Operation* view : llvm::reverse(views)) {
    auto transpose = mlir::dyn_cast<ir::TransposeOp>(view);
    values = transpose ? Transpose(values, transpose.getPermutation())
                       : Reshape(values, ir::DimsOf(view->getResult(0)));
  }
  return values;
}

Result ImportQuantizeLinear(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Encoding encoding, EncodingOf(node));
  const auto [scale, zero_point] = encoding;
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, DtypeOr(node, "output_dtype",
                                                     zero_point ? zero_point.dtype() : DType::kU8));
  if (!ir::IsInteger(dtype) || ir::ByteSize(dtype) > 2 ||
      (zero_point && zero_point.dtype() != dtype)) {
    return node.Error(
        "needs one integer type of 4, 8 or 16 bits for its result and its zero point");
  }
  const DType given = node.input(1).dtype();
  const bool follows_scale = node.opset() >= 23 && ir::IsFloat(given);
  PLIANT_ASSIGN_OR_RETURN(const DType precision,
                          DtypeOr(node, "precision", follows_scale ? given : DType::kF32));
  if (!ir::IsFloat(precision)) return node.Error("needs a float as its precision");
  if (precision == DType::kF32) {
    if (const Tensor values = Undo(node.input(0), encoding, dtype)) return values;
  }
  // 16 bits are kept to only where the attribute asks for them.
  const auto rounded = [&](Tensor x) {
    if (node.Int("precision") == 0 || !ir::IsHalf(precision)) return Cast(x, precision);
    return ExplicitCast(ExplicitCast(Widen(x), precision), DType::kF32);
  };
  return Quantize(rounded(rounded(node.input(0)) / rounded(scale)), zero_point, dtype);
}

Result ImportDequantizeLinear(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Encoding encoding, EncodingOf(node));
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, DtypeOr(node, "output_dtype", node.input(1).dtype()));
  if (!ir::IsFloat(dtype)) return node.Error("needs a float as its output_dtype");
  return Cast(Dequantize(node.input(0), encoding), dtype);
}

Result ImportDynamicQuantizeLinear(const Node& node) {
  const auto [values, encoding] = QuantizeDynamically(node.input(0));
  return Tensors{values, encoding.scale, encoding.zero_point};
}

}  // namespace

constexpr Rules kQuantizationRules = {
    {"DequantizeLinear", 10, "Qs?Q", "axis:i@13 block_size:i@21 output_dtype:i@23",
     ImportDequantizeLinear},
    {"DynamicQuantizeLinear", 11, "F", "", ImportDynamicQuantizeLinear, 3},
    // `saturate` only concerns 8-bit floats.
    {"QuantizeLinear", 10, "nn?q",
     "axis:i@13 saturate:b@19 block_size:i@21 output_dtype:i@21 precision:i@23",
     ImportQuantizeLinear},
    {"com.microsoft.DequantizeLinear", 1, "Qs?Q", "axis:i", ImportDequantizeLinear},
    {"com.microsoft.QuantizeLinear", 1, "SS?q", "axis:i", ImportQuantizeLinear},
};

}  // namespace pliant::onnx
