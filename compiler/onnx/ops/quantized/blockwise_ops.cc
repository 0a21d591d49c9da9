// The com.microsoft ops on weights of 2, 4 or 8 bits that have a scale for each block.
#include <algorithm>
#include <string>
#include <utility>

#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/quantized/quantization.h"
#include "ir/data.h"

namespace pliant::onnx {
namespace {

struct Packing {
  Expr BytesFor(Expr count) const { return shape::CeilDiv(count, 8 / bits); }
  // The zero point if none is given.
  int64_t middle() const { return int64_t{1} << (bits - 1); }

  int64_t bits;
  int64_t block;
};

absl::StatusOr<Packing> PackingOf(const Node& node) {
  const Packing packing = {node.Int("bits", 4), node.Int("block_size", 128)};
  if (packing.bits != 2 && packing.bits != 4 && packing.bits != 8) {
    return node.Error("has bits = ", packing.bits, ", which must be 2, 4 or 8");
  }
  if (packing.block < 16 || !llvm::isPowerOf2_64(packing.block)) {
    return node.Error("has block_size = ", packing.block,
                      ", which must be a power of 2, and at least 16");
  }
  return packing;
}

// Each byte of four 2-bit elements as two bytes of nibbles, which a matmul can read as they are.
ir::DataAttr SpreadToNibbles(ir::DataAttr data) {
  std::string bytes;
  for (const uint8_t byte : data.getBytes().view().bytes()) {
    for (int low : {byte & 15, byte >> 4})
      bytes.push_back(static_cast<char>((low & 3) | (low & 12) << 2));
  }
  return ir::DataAttr::get(data.getContext(), DType::kU8, ir::Bytes(std::move(bytes)));
}

// The first `count` elements in each row of `bytes`, which start at the low bits. They are u8 if
// they have 8 bits, and otherwise u4.
Tensor Unpack(Tensor bytes, int64_t bits, Expr count) {
  Builder& builder = bytes.builder();
  const Dims dims = bytes.DimsWith(-1, bytes.dim(-1) * (8 / bits));
  Tensor all = bytes;
  if (bits == 4) all = Nibbles(bytes, DType::kU4, dims);
  const mlir::Value source = ir::BehindReshapes(bytes.value());
  if (auto constant = source.getDefiningOp<ir::ConstantOp>(); constant && bits == 2) {
    all = Nibbles(List(builder, SpreadToNibbles(constant.getData())), DType::kU4, dims);
  } else if (bits == 2) {
    const Tensor shifts = Cast(Iota(builder, 4) * 2, DType::kU8);
    const Tensor shifted = Binary(MapKind::kShr, AppendAxes(bytes, 1), shifts);
    all = Reshape(Cast(Binary(MapKind::kAnd, shifted, 3), DType::kU4), dims);
  }
  return Slice(all, all.rank() - 1, 0, count);
}

// The inputs of MatMulNBits.
enum : size_t { kA, kB, kScales, kZeroPoints, kGroups, kBias };

// An input that has these dims, or is flat.
absl::StatusOr<Tensor> MatrixInput(const Node& node, size_t input, Expr rows, Expr columns) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(input, 1, 2));
  const bool is_flat = node.input(input).rank() == 1;
  PLIANT_RETURN_IF_ERROR(
      node.ExpectDims(input, is_flat ? Dims{rows * columns} : Dims{rows, columns}));
  return Reshape(node.input(input), {rows, columns});
}

// The operands of MatMulNBits. A row of the weights is a column of the matrix that they stand for.
struct NBitsProduct {
  Packing packing;
  Tensor a;            // f32 [..., K]
  Tensor bytes;        // [N, blocks * bytes in a block]
  Tensor scales;       // f32 [N, blocks]
  Tensor zero_points;  // [N, blocks], unpacked or f32; or null
  Tensor groups;       // [K], the block of each element of a row; or null if they are in order
};

absl::StatusOr<Tensor> ZeroPointsOf(const Node& node, Packing packing, Expr rows, Expr blocks) {
  const Tensor given = node.input(kZeroPoints);
  if (!given) return given;
  if (given.dtype() == node.input(kScales).dtype()) {
    PLIANT_ASSIGN_OR_RETURN(const Tensor floats, MatrixInput(node, kZeroPoints, rows, blocks));
    return Widen(floats);
  }
  if (given.dtype() != DType::kU8) {
    return node.Error("needs u8 or the type of its scales for its zero points, which are ",
                      TypeToString(given.type()));
  }
  PLIANT_ASSIGN_OR_RETURN(const Tensor bytes,
                          MatrixInput(node, kZeroPoints, rows, packing.BytesFor(blocks)));
  return Unpack(bytes, packing.bits, blocks);
}

absl::StatusOr<NBitsProduct> OperandsOf(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const Packing packing, PackingOf(node));
  if (node.Int("weight_prepacked") != 0) {
    return node.Error(
        "has weights in a layout of ONNX Runtime's for CUDA; quantise it without one");
  }
  for (const char* name : {"K", "N"}) {
    if (node.Int(name) < 0)
      return node.Error("has the negative size ", name, " = ", node.Int(name));
  }
  if (node.input(kB).dtype() != DType::kU8) {
    return node.Error("needs u8 for its weights, which are ", TypeToString(node.input(kB).type()));
  }
  const Expr depth = builder.Int(node.Int("K"));
  const Expr rows = builder.Int(node.Int("N"));
  const Expr blocks = BlockCount(depth, packing.block);
  const Expr block_bytes = packing.BytesFor(builder.Int(packing.block));
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(kA, 1));
  builder.RequireEqual(node.input(kA).dim(-1), depth, "has K = {1}, but an input of {0} columns");
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kB, {rows, blocks, block_bytes}));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kBias, rows));
  NBitsProduct op = {packing, Widen(Refresh(node.input(kA))),
                     Reshape(node.input(kB), {rows, blocks * block_bytes})};
  PLIANT_RETURN_IF_ERROR(builder.status());
  PLIANT_ASSIGN_OR_RETURN(const Tensor scales, MatrixInput(node, kScales, rows, blocks));
  op.scales = Widen(scales);
  PLIANT_ASSIGN_OR_RETURN(op.zero_points, ZeroPointsOf(node, packing, rows, blocks));
  if (const Tensor groups = node.input(kGroups)) {
    PLIANT_RETURN_IF_ERROR(node.ExpectRank(kGroups, 1, 1));
    const Expr count = groups.dim(0);
    builder.Require(
        shape::Or(shape::Equal(count, depth), shape::Equal(count, blocks * packing.block)),
        "has K = {1}, but {0} elements in g_idx", {count, depth});
    op.groups = Slice(groups, 0, 0, depth);
  }
  PLIANT_RETURN_IF_ERROR(builder.status());
  return op;
}

// Element k of each of the rows of `bytes` becomes what element `order[k]` was.
std::string Reordered(llvm::StringRef bytes, size_t row_bytes, int64_t bits,
                      llvm::ArrayRef<int64_t> order) {
  std::string result(bytes.size(), '\0');
  for (size_t row = 0; row < bytes.size(); row += row_bytes) {
    for (auto [to, from] : llvm::enumerate(order)) {
      const unsigned source = static_cast<uint8_t>(bytes[row + from * bits / 8]);
      const unsigned element = source >> (from * bits % 8) & ((1U << bits) - 1);
      char& target = result[row + to * bits / 8];
      target = static_cast<char>(static_cast<uint8_t>(target) | element << (to * bits % 8));
    }
  }
  return result;
}

// GPTQ shuffles the elements of a row among blocks of the usual sizes. Sorting them by block, and
// the columns of `a` with them, leaves weights that a matmul can read as they are.
absl::Status SortByBlock(const Node& node, NBitsProduct& op) {
  Builder& builder = node.builder();
  const ir::DataAttr groups = builder.DataOf(node.input(kGroups).value());
  if (!groups) return absl::OkStatus();
  const auto group_of = [&](int64_t k) { return ir::IntegerAt(groups, k); };
  const int64_t blocks = *op.scales.dim(1).constant();
  Axes order = AxisRange(0, node.Int("K"));
  for (int64_t k : order) {
    if (group_of(k) >= 0 && group_of(k) < blocks) continue;
    return node.Error("has ", group_of(k), " in g_idx, but only ", blocks, " blocks");
  }
  std::ranges::sort(order, {}, [&](int64_t k) { return std::pair(group_of(k), k); });
  for (int64_t k = 0; k < std::ssize(order); ++k) {
    if (group_of(order[k]) != k / op.packing.block) return absl::OkStatus();
  }
  if (!llvm::is_sorted(order)) {
    const ir::DataAttr bytes = builder.DataOf(node.input(kB).value());
    if (!bytes) return absl::OkStatus();
    const ir::Bytes sorted(
        Reordered(bytes.getBytes().view(), *op.bytes.dim(1).constant(), op.packing.bits, order));
    op.bytes = builder.Emit<ir::ConstantOp>(
        op.bytes.type(), ir::DataAttr::get(builder.context(), DType::kU8, sorted));
    const Tensor columns = List(builder, ir::IntegerData(builder.context(), DType::kI64, order));
    op.a = Take(op.a, columns, op.a.rank() - 1, Negative::kRefused);
  }
  op.groups = {};
  return absl::OkStatus();
}

// The sum of each block of the last axis.
Tensor BlockSums(Tensor x, Expr blocks, int64_t block) {
  const int64_t last = x.rank() - 1;
  if (blocks.Is(1)) return Reduce(ReduceKind::kSum, x, {last});
  x = SplitAxis(WithSize(x, last, blocks * block), last, blocks, block);
  return ReduceAway(ReduceKind::kSum, x, {last + 1});
}

Tensor Multiply(const NBitsProduct& op, ir::Precision precision) {
  const Expr depth = op.a.dim(-1);
  const auto spread = [&](Tensor x) {
    return op.groups ? Take(x, op.groups, 1, Negative::kRefused)
                     : SpreadOverBlocks(x, 1, op.packing.block, depth);
  };
  const Tensor values = Unpack(op.bytes, op.packing.bits, depth);
  const bool has_floats = op.zero_points && ir::IsFloat(op.zero_points.dtype());
  const auto middle = static_cast<double>(op.packing.middle());
  const Tensor zero_points = op.zero_points && !has_floats
                                 ? spread(op.zero_points)
                                 : Scalar(values.builder(), values.dtype(), middle);
  const Tensor weights = Dequantize(values, {spread(op.scales), zero_points});
  if (!has_floats) return MatrixProduct(op.a, SwapLastAxes(weights), precision);
  // A zero point that is a float adds one number to all the weights of its block.
  const Tensor offsets = (middle - op.zero_points) * op.scales;
  if (op.groups) return MatrixProduct(op.a, SwapLastAxes(weights + spread(offsets)), precision);
  return MatrixProduct(op.a, SwapLastAxes(weights), precision) +
         MatrixProduct(BlockSums(op.a, offsets.dim(1), op.packing.block), SwapLastAxes(offsets));
}

Result ImportMatMulNBits(const Node& node) {
  constexpr int64_t kInt8Level = 4;
  PLIANT_ASSIGN_OR_RETURN(const int64_t level, node.IntWithin("accuracy_level", 0, 0, kInt8Level));
  PLIANT_ASSIGN_OR_RETURN(NBitsProduct op, OperandsOf(node));
  if (op.groups) PLIANT_RETURN_IF_ERROR(SortByBlock(node, op));
  const Tensor y = Multiply(op, level == kInt8Level ? ir::Precision::kInt8 : ir::Precision::kFull);
  return Cast(node.input(kBias) ? y + Widen(node.input(kBias)) : y, node.input(kA).dtype());
}

// The table of GatherBlockQuantized, unpacked. Its encoding has an element for each block along
// `axis`, or a zero point of rank 0.
absl::StatusOr<Quantized> TableOf(const Node& node, Packing packing, int64_t axis) {
  Tensor values = node.input(0);
  Tensor zero_points = node.input(3);
  const bool in_bytes = values.dtype() == DType::kU8;
  if (!in_bytes && (!ir::IsNibble(values.dtype()) || packing.bits != 4)) {
    return node.Error("cannot read elements of ", packing.bits, " bits from ",
                      TypeToString(values.type()), "; it needs u8, or i4 or u4 with bits = 4");
  }
  if (in_bytes && axis != values.rank() - 1) {
    return node.Error("has u8 data, so its quantize_axis must be the last");
  }
  if (in_bytes) values = Unpack(values, packing.bits, values.dim(-1) * (8 / packing.bits));
  Dims dims = values.dims().vec();
  const Expr blocks = dims[axis] = BlockCount(dims[axis], packing.block);
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(2, dims));
  if (in_bytes) dims[axis] = packing.BytesFor(blocks);
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(3, dims));
  if (!zero_points) {
    const auto zero = static_cast<double>(in_bytes ? packing.middle() : 0);
    zero_points = Scalar(node.builder(), values.dtype(), zero);
  } else if (in_bytes) {
    zero_points = Unpack(zero_points, packing.bits, blocks);
  }
  return Quantized{values, {node.input(2), zero_points}};
}

// Only what is gathered is dequantised. An index that is out of range gives zeros.
Result ImportGatherBlockQuantized(const Node& node) {
  Builder& builder = node.builder();
  const int64_t rank = node.input(0).rank();
  PLIANT_ASSIGN_OR_RETURN(const Packing packing, PackingOf(node));
  PLIANT_ASSIGN_OR_RETURN(const int64_t gathered, node.Axis(node.Int("gather_axis"), rank));
  PLIANT_ASSIGN_OR_RETURN(const int64_t blocked, node.Axis(node.Int("quantize_axis", 1), rank));
  PLIANT_ASSIGN_OR_RETURN(const Quantized table, TableOf(node, packing, blocked));

  const Tensor given = Cast(node.input(1), DType::kI64);
  const Tensor size = Scalar(builder, table.values.dim(gathered));
  const Tensor from_start = Where(Lt(given, 0), given + size, given);
  const Tensor inside = Le(0, from_start) & Lt(from_start, size);
  const Tensor indices = Where(inside, from_start, 0);
  const auto parameter = [&](Tensor x) {
    if (x.rank() == 0) return x;
    if (gathered == blocked) {
      const Tensor blocks = indices / Scalar(builder, packing.block);
      return Widen(Take(x, blocks, gathered, Negative::kRefused));
    }
    return SpreadOverBlocks(Widen(Take(x, indices, gathered, Negative::kRefused)),
                            blocked < gathered ? blocked : blocked + indices.rank() - 1,
                            packing.block, table.values.dim(blocked));
  };
  const Tensor y =
      Dequantize(Take(table.values, indices, gathered, Negative::kRefused),
                 {parameter(table.encoding.scale), parameter(table.encoding.zero_point)});
  return Cast(Where(AppendAxes(inside, rank - 1 - gathered), y, 0), node.input(2).dtype());
}

// The weights are [N, K] codes into a table, the high half of each byte first, with a scale for
// each block of them in that order.
Result ImportMatMulBnb4(const Node& node) {
  constexpr double kTables[2][16] = {
      {0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25, -0.0, -1.0 / 192, -2.0 / 3, -1,
       -1.0 / 3, -0.5, -1.0 / 6, -0.25},
      {-1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
       -0.18477343022823334, -0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725,
       0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941,
       0.7229568362236023, 1}};
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 1));
  PLIANT_ASSIGN_OR_RETURN(const int64_t depth, node.IntWithin("K", 0, 1, INT32_MAX));
  PLIANT_ASSIGN_OR_RETURN(const int64_t rows, node.IntWithin("N", 0, 1, INT32_MAX));
  PLIANT_ASSIGN_OR_RETURN(const int64_t block, node.IntWithin("block_size", 0, 1, INT32_MAX));
  const Expr count = builder.Int(rows) * depth;
  const Node flat = node.With({node.input(0), Flatten(node.input(1)), Flatten(node.input(2))}, {});
  PLIANT_RETURN_IF_ERROR(flat.ExpectDims(1, BlockCount(count, 2)));
  PLIANT_RETURN_IF_ERROR(flat.ExpectDims(2, BlockCount(count, block)));
  const Tensor pairs =
      Nibbles(Cast(flat.input(1), DType::kU8), DType::kU4, {BlockCount(count, 2), builder.Int(2)});
  const Tensor codes = Cast(WithSize(Flatten(Reverse(pairs, 1)), 0, count), DType::kI32);
  const Tensor values =
      Take(List(builder, DType::kF32, kTables[node.Int("quant_type")]), codes, 0) *
      SpreadOverBlocks(Cast(flat.input(2), DType::kF32), 0, block, count);
  const Tensor weights = Reshape(values, builder.Ints({rows, depth}));
  return Cast(
      MatrixProduct(node.input(0), node.Flag("transB", true) ? SwapLastAxes(weights) : weights),
      node.input(0).dtype());
}

}  // namespace

constexpr Rules kBlockwiseRules = {
    {"com.microsoft.MatMulBnb4", 1, "SeS",
     "K:i! N:i! block_size:i! quant_type:b! training_mode:b transB:b", ImportMatMulBnb4},
    {"com.microsoft.GatherBlockQuantized", 1, "Qis?Q",
     "bits:i block_size:i gather_axis:i quantize_axis:i", ImportGatherBlockQuantized},
    {"com.microsoft.MatMulNBits", 1, "SeS?niS",
     "K:i! N:i! accuracy_level:i bits:i block_size:i! weight_prepacked:i", ImportMatMulNBits},
};

}  // namespace pliant::onnx
