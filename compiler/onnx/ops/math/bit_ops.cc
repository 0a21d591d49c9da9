// Ops that see elements as bits.
#include <algorithm>

#include "compiler/onnx/graph/op_table.h"
#include "llvm/Support/MathExtras.h"
#include "shape_analysis/integer_math.h"

namespace pliant::onnx {
namespace {

Tensor Left(Tensor x, Term bits) { return Binary(MapKind::kShl, x, bits); }
Tensor Right(Tensor x, Term bits) { return Binary(MapKind::kShr, x, bits); }
Tensor Masked(Tensor x, double mask) { return Binary(MapKind::kAnd, x, mask); }

// The f32 that each u32 stands for as the bits of a 16-bit float. Kernels hold those as f32 too.
Tensor HalfFromBits(Tensor bits, DType dtype) {
  if (dtype == DType::kBF16) return BitCast(Left(bits, 16), DType::kF32);
  const Tensor shifted = Left(Masked(bits, 0x7fff), 13);
  const Tensor finite = BitCast(BitCast(shifted, DType::kF32) * 0x1p112, DType::kU32);
  const Tensor magnitude =
      Where(Lt(shifted, 0x7c00 << 13), finite, Binary(MapKind::kOr, shifted, 0x7f800000));
  return BitCast(magnitude | Left(Masked(bits, 0x8000), 16), DType::kF32);
}

Tensor BitsOfHalf(Tensor x) {
  // Two casts in a row round what may have been kept wider.
  const Tensor wide = ExplicitCast(ExplicitCast(Widen(x), x.dtype()), DType::kF32);
  const Tensor bits = BitCast(wide, DType::kU32);
  if (x.dtype() == DType::kBF16) return Right(bits, 16);
  return Masked(Right(BitCast(wide * 0x1p-112, DType::kU32), 13), 0x7fff) |
         Masked(Right(bits, 16), 0x8000);
}

Result ImportBitCast(const Node& node) {
  Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, node.Dtype("to"));
  if (ir::ByteSize(dtype) != ir::ByteSize(x.dtype()) ||
      ir::IsNibble(dtype) != ir::IsNibble(x.dtype())) {
    return node.Error("cannot read ", TypeToString(x.type()), " as ",
                      ir::stringifyDType(dtype).str(), ", which has another width");
  }
  if (dtype == x.dtype()) return x;
  if (ir::IsHalf(x.dtype())) x = Cast(BitsOfHalf(x), DType::kU16);
  return ir::IsHalf(dtype)
             ? Cast(HalfFromBits(Cast(Cast(x, DType::kU16), DType::kU32), dtype), dtype)
             : BitCast(x, dtype);
}

// Reads the u64 fields of `from` bits along the last axis as `count` fields of `to` bits. The least
// bit comes first, and zeros follow the last.
Tensor Regroup(Tensor fields, int64_t from, int64_t to, Expr count) {
  Builder& builder = fields.builder();
  const int64_t axis = fields.rank() - 1;
  const Tensor bit = Iota(builder, to);
  const Tensor at = Iota(builder, count, 0, 2) * to + bit;
  const Tensor sources =
      Take(WithSize(fields, axis, shape::CeilDiv(count * to, from)), at / from, axis);
  const Tensor bits = Masked(Right(sources, Cast(Binary(MapKind::kRem, at, from), DType::kU64)), 1);
  return ReduceAway(ReduceKind::kSum, Left(bits, Cast(bit, DType::kU64)), {axis + 1});
}

// So many codes are the digits of one number, which takes so many bits.
struct Packing {
  int64_t axis;
  int64_t radix;
  int64_t digits;
  int64_t bits;

  Tensor PlaceValues(Builder& builder) const {
    return Binary(MapKind::kPow, radix, Cast(Iota(builder, digits), DType::kU64));
  }
};

absl::StatusOr<Packing> ReadPacking(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis,
                          node.Axis(node.Int("axis", -1), node.input(0).rank()));
  const int64_t bits = node.Int("bits");
  if (node.Has("bits") && !node.Has("radix") && !node.Has("group_size") && bits >= 1 && bits <= 8)
    return Packing{axis, int64_t{1} << bits, 1, bits};
  const int64_t radix = node.Int("radix");
  const int64_t digits = node.Int("group_size");
  std::optional<int64_t> numbers;
  if (!node.Has("bits") && radix >= 2 && radix <= 256 && digits >= 1) numbers = 1;
  for (int64_t i = 0; numbers && i < digits; ++i) numbers = shape::CheckedMul(*numbers, radix);
  if (numbers) return Packing{axis, radix, digits, llvm::Log2_64_Ceil(*numbers)};
  return node.Error(
      "needs bits from 1 to 8, or else a radix from 2 to 256 and a group_size whose groups fit in "
      "63 bits");
}

Result ImportPack(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const Packing packing, ReadPacking(node));
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, node.Dtype("output_type", DType::kU8));
  if (dtype != DType::kU8 && dtype != DType::kU32)
    return node.Error("needs u8 or u32 as its output_type");
  const int64_t last = node.input(0).rank() - 1;
  const Tensor codes = Cast(MoveAxis(node.input(0), packing.axis, last), DType::kU64);
  const Expr groups = shape::CeilDiv(codes.dim(last), packing.digits);
  const Tensor digits =
      SplitAxis(WithSize(codes, last, groups * packing.digits), last, groups, packing.digits);
  const Tensor numbers =
      ReduceAway(ReduceKind::kSum, digits * packing.PlaceValues(builder), {last + 1});
  const int64_t word = ir::BitWidth(dtype);
  return MoveAxis(
      Cast(Regroup(numbers, packing.bits, word, shape::CeilDiv(groups * packing.bits, word)),
           dtype),
      last, packing.axis);
}

Result ImportUnpack(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const Packing packing, ReadPacking(node));
  PLIANT_ASSIGN_OR_RETURN(const Expr count, node.ScalarValue(1));
  const Tensor x = node.input(0);
  if (x.dtype() != DType::kU8 && x.dtype() != DType::kU32)
    return node.Error("needs u8 or u32 to unpack");
  const int64_t last = x.rank() - 1;
  const int64_t word = ir::BitWidth(x.dtype());
  const Expr groups = shape::CeilDiv(count, packing.digits);
  builder.Require(
      shape::And(shape::LessEqual(0, count),
                 shape::Equal(x.dim(packing.axis), shape::CeilDiv(groups * packing.bits, word))),
      "cannot unpack {0} codes from {1} words", {count, x.dim(packing.axis)});
  const Tensor numbers =
      Regroup(Cast(MoveAxis(x, packing.axis, last), DType::kU64), word, packing.bits, groups);
  const Tensor digits =
      Binary(MapKind::kRem, AppendAxes(numbers, 1) / packing.PlaceValues(builder), packing.radix);
  return MoveAxis(Cast(WithSize(JoinAxes(digits, last), last, count), DType::kU8), last,
                  packing.axis);
}

// GGUF's formats with blocks of 32. A block has a scale, perhaps an offset, perhaps the fifth bits
// of its codes, and then the codes: bytes, or the first 16 in low halves and the others in high
// ones.
struct BlockFormat {
  llvm::StringRef name;
  int64_t bytes;
  int64_t code_bits;
  bool has_offset = false;
  llvm::ArrayRef<double> levels = {};  // Without them, a code that has no offset is centred.
};

constexpr double kNonLinearLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                       1,    13,   25,  38,  53,  69,  89,  113};
constexpr double kTwiceFloat4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
constexpr BlockFormat kBlockFormats[] = {{"gguf:q4_0", 18, 4},
                                         {"gguf:q4_1", 20, 4, true},
                                         {"gguf:q5_0", 22, 5},
                                         {"gguf:q5_1", 24, 5, true},
                                         {"gguf:q8_0", 34, 8},
                                         {"gguf:q8_1", 36, 8},
                                         {"gguf:iq4_nl", 18, 4, false, kNonLinearLevels},
                                         {"gguf:mxfp4", 17, 4, false, kTwiceFloat4}};

// From u32 [blocks, bytes] to f32 [blocks, 32].
Tensor DecodeBlocks(Tensor blocks, const BlockFormat& format) {
  Builder& builder = blocks.builder();
  const auto bytes = [&](int64_t first, int64_t count) { return Slice(blocks, 1, first, count); };
  const auto half = [&](int64_t first) {
    return HalfFromBits(bytes(first, 1) | Left(bytes(first + 1, 1), 8), DType::kF16);
  };
  if (format.code_bits == 8)
    return Cast(Cast(bytes(format.bytes - 32, 32), DType::kI8), DType::kF32) * half(0);
  const Tensor pairs = bytes(format.bytes - 16, 16);
  Tensor codes = Concat({Masked(pairs, 15), Right(pairs, 4)}, 1);
  if (format.code_bits == 5)
    codes =
        codes |
        Left(Cast(Regroup(Cast(bytes(format.bytes - 20, 4), DType::kU64), 8, 1, builder.Int(32)),
                  DType::kU32),
             4);
  if (format.has_offset) return Cast(codes, DType::kF32) * half(0) + half(2);
  if (format.levels.empty())
    return (Cast(codes, DType::kF32) - (1 << (format.code_bits - 1))) * half(0);
  // A scale of one byte is an exponent.
  const Tensor scale =
      format.bytes == 17 ? Binary(MapKind::kPow, 2, Cast(bytes(0, 1), DType::kF32) - 128) : half(0);
  return Take(List(builder, DType::kF32, format.levels), Cast(codes, DType::kI32), 0) * scale;
}

Result ImportDequantizePacked(const Node& node) {
  Builder& builder = node.builder();
  std::vector<llvm::StringRef> names;
  for (const BlockFormat& format : kBlockFormats) names.push_back(format.name);
  PLIANT_ASSIGN_OR_RETURN(const std::string name, node.Choice("format", names));
  const BlockFormat& format = kBlockFormats[llvm::find(names, name) - names.begin()];
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, node.Dtype("output_dtype"));
  const std::vector<int64_t> sizes = node.Ints("shape");
  if (sizes.empty() || std::ranges::min(sizes) < 0 || sizes.back() % 32 != 0)
    return node.Error("needs a shape whose last size is a multiple of 32");
  const Dims dims = builder.Ints(sizes);
  const Expr blocks = shape::FloorDiv(Product(builder, dims), 32);
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(0, blocks * format.bytes));
  const Tensor bytes = Cast(
      Cast(Reshape(node.input(0), {blocks, builder.Int(format.bytes)}), DType::kU8), DType::kU32);
  return Reshape(Cast(DecodeBlocks(bytes, format), dtype), dims);
}

}  // namespace

constexpr Rules kBitsRules = {
    {"BitCast", 26, "A", "to:i!", ImportBitCast},
    {"DequantizePacked", 29, "E", "format:s! output_dtype:i shape:I!", ImportDequantizePacked},
    {"Pack", 29, "E", "axis:i bits:i group_size:i output_type:i radix:i", ImportPack},
    {"Unpack", 29, "Zi", "axis:i bits:i group_size:i radix:i", ImportUnpack},
};

}  // namespace pliant::onnx
