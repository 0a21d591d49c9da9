#include "compiler/codegen/cpu/matmul/panel_reader.h"

#include "compiler/codegen/elements/element_types.h"
#include "ir/panels.h"

namespace pliant::codegen::cpu {
namespace {

using ir::DType;

constexpr int64_t kHighHalf = 0xFFFF0000;

// Where a group has its element `row`.
int64_t BitOf(DType stored, int64_t row) {
  return stored == DType::kU4 ? row % 4 * 8 + row / 4 * 4 : row * 8;
}

// Bytes `first` and `first` + 1 of each word, extended to 16 bits.
Value ExtendPair(Builder& b, Value words, int64_t first, bool is_signed) {
  llvm::SmallVector<int64_t> picks;
  for (int64_t lane = 0; lane < b.lanes(); ++lane) {
    const int64_t byte = 4 * lane + first;
    const int64_t zero = 4 * b.lanes();
    is_signed ? picks.append({zero, byte, zero, byte + 1})
              : picks.append({byte, zero, byte + 1, zero});
  }
  const auto filled = [&](int64_t word, int bits) {
    return b.Regroup(b.Splat(b.Constant(word, b.IntType(32))), b.IntType(bits));
  };
  Value pairs = b.Shuffle(b.Regroup(words, b.IntType(8)), filled(0, 8), picks);
  if (is_signed) {
    pairs = b.Apply(Binary::kShr, b.Regroup(pairs, b.IntType(16)), filled(0x00080008, 16));
  }
  return b.Regroup(pairs, b.IntType(32));
}

// Two f32 as the bf16 halves of a word. Halves round away from zero.
Value JoinAsBF16(Builder& b, Value low, Value high) {
  const auto rounded = [&](Value x) { return b.Add(b.Bitcast(x, b.IntType(32)), 0x8000); };
  return b.Or(b.Apply(Binary::kShrU, rounded(low), 16), b.And(rounded(high), kHighHalf));
}

}  // namespace

int64_t PanelReader::BytesFor(int64_t steps) const {
  return steps * width_ * ir::BitWidth(form_.stored) / 8;
}

Value PanelReader::BytesFor(Value steps) const { return b_.Mul(steps, BytesFor(1)); }

Panels PanelReader::FromColumn(Value columns) const {
  const Value panel = b_.Apply(Binary::kDivU, columns, width_);
  const Value within = b_.Apply(Binary::kRemU, columns, width_);
  Panels rest = panels_;
  rest.values = b_.Offset(rest.values, b_.Add(b_.Mul(panel, rest.panel_size),
                                              b_.Mul(within, ir::BytesInGroup(form_.stored))));
  if (rest.runs) rest.runs = b_.Offset(rest.runs, b_.Mul(panel, GroupCount()));
  if (!rest.scales) return rest;
  const Value skipped = b_.Add(b_.Mul(b_.Mul(panel, rest.blocks), ir::kPanelWidth), within);
  rest.scales = b_.Address(rest.scales, MemoryType(b_, form_.scale_dtype), skipped);
  if (rest.zero_points) rest.zero_points = b_.Offset(rest.zero_points, skipped);
  return rest;
}

Panels PanelReader::FromStep(Value steps) const {
  Panels rest = panels_;
  rest.values = b_.Offset(rest.values, BytesFor(steps));
  if (rest.runs)
    rest.runs = b_.Offset(rest.runs, b_.Apply(Binary::kDivU, steps, ir::RowsInGroup(form_.stored)));
  if (rest.first) rest.first = b_.Add(rest.first, steps);
  return rest;
}

Value PanelReader::GroupCount() const {
  return b_.Apply(Binary::kDivU, panels_.panel_size, BytesFor(ir::RowsInGroup(form_.stored)));
}

Value PanelReader::RunAt(Value step, int64_t columns) const {
  Value shortest;
  for (int64_t column = 0; column < columns; column += width_) {
    const Value place = b_.Offset(FromStep(step).runs, b_.Mul(GroupCount(), column / width_));
    const Value groups = b_.Load(b_.IntType(8), place);
    shortest = shortest ? b_.Min(shortest, groups) : groups;
  }
  return shortest;
}

// The padding at the end of K may reach past the last block.
Value PanelReader::ScalingPosition(Value step, int64_t column) const {
  const Value block = b_.Min(b_.Apply(Binary::kDivU, b_.Add(panels_.first, step), form_.block),
                             b_.Sub(panels_.blocks, 1));
  const Value line = b_.Add(b_.Mul(panels_.blocks, column / ir::kPanelWidth), block);
  return b_.Add(b_.Mul(line, ir::kPanelWidth), column % ir::kPanelWidth);
}

void PanelReader::PrefetchScaling(Value step, int64_t column) const {
  const Value position = ScalingPosition(step, column);
  b_.PrefetchToL2(b_.Address(panels_.scales, MemoryType(b_, form_.scale_dtype), position));
  if (form_.has_zero_points) b_.PrefetchToL2(b_.Offset(panels_.zero_points, position));
}

Scaling PanelReader::ScalingAt(Value step, int64_t column) const {
  const Value position = ScalingPosition(step, column);
  const auto load = [&](Value base, DType dtype) {
    const mlir::Type type = MemoryType(b_, dtype);
    return FromMemory(b_, b_.Load(b_.VectorOf(type), b_.Address(base, type, position)), dtype);
  };
  return {load(panels_.scales, form_.scale_dtype),
          form_.has_zero_points
              ? b_.Convert(load(panels_.zero_points, DType::kU8), b_.F32(), /*is_signed=*/false)
              : b_.Constant(form_.zero_point, b_.F32())};
}

// The element goes into the fraction of a float in which its lowest bit is worth 1. That takes a
// shift and one more instruction, and no conversion.
Value PanelReader::Dequantize(Value group, int64_t row, const Scaling& scaling) const {
  constexpr int64_t kFractionBits = 23;
  constexpr int64_t kBias = 127;
  const int64_t bits = ir::BitWidth(form_.stored);
  const int64_t shift = kFractionBits - bits - BitOf(form_.stored, row);
  const Value moved = b_.Apply(shift < 0 ? Binary::kShrU : Binary::kShl, group, std::abs(shift));
  const int64_t lead = int64_t{1} << bits;
  const Value shifted = b_.Bitcast(
      b_.Or(b_.And(moved, (lead - 1) << (kFractionBits - bits)), (kBias + bits) << kFractionBits),
      b_.F32());
  const Value origin = b_.Add(scaling.zero_point, lead);
  if (form_.instruction->rhs == DType::kF32) {
    return b_.Apply(Binary::kExactMul, b_.Sub(shifted, origin), scaling.scale);
  }
  // This errs by far less than the rounding to bf16 that follows.
  return b_.Fma(shifted, scaling.scale, b_.Apply(Binary::kExactMul, b_.Neg(origin), scaling.scale));
}

Values PanelReader::SplitFloats(Value group, const Scaling& scaling) const {
  if (form_.stored == DType::kF16) return {FromMemory(b_, group, DType::kF16)};
  if (form_.stored == DType::kBF16) {
    return {b_.Bitcast(b_.Apply(Binary::kShl, group, 16), b_.F32()),
            b_.Bitcast(b_.And(group, kHighHalf), b_.F32())};
  }
  Values words;
  for (int64_t row = 0; row < ir::RowsInGroup(form_.stored);) {
    const Value first = Dequantize(group, row++, scaling);
    words.push_back(form_.instruction->rhs == DType::kF32
                        ? first
                        : JoinAsBF16(b_, first, Dequantize(group, row++, scaling)));
  }
  return words;
}

Values PanelReader::SplitIntegers(Value group) const {
  constexpr int64_t kLowNibbles = 0x0F0F0F0F;
  constexpr int64_t kSignBits = 0x80808080;
  Values quads = {form_.Flips() ? b_.Apply(Binary::kXor, group, kSignBits) : group};
  if (form_.stored == DType::kU4) {
    quads = {b_.And(group, kLowNibbles), b_.And(b_.Apply(Binary::kShrU, group, 4), kLowNibbles)};
  }
  const int64_t depth = form_.instruction->word_depth();
  if (depth == 4) return quads;
  Values words;
  for (Value quad : quads) {
    for (int64_t row = 0; row < 4; row += depth) {
      words.push_back(depth == 2
                          ? ExtendPair(b_, quad, row, form_.stored == DType::kI8)
                          : b_.Apply(Binary::kShr, b_.Apply(Binary::kShl, quad, 24 - 8 * row), 24));
    }
  }
  return words;
}

Values PanelReader::Words(Value position, int64_t column, const Scaling& scaling) const {
  const int64_t bytes = ir::BytesInGroup(form_.stored);
  const mlir::Type type =
      form_.stored == DType::kF32 ? b_.F32() : b_.IntType(static_cast<int>(8 * bytes));
  const Value panel = b_.Offset(position, b_.Mul(panels_.panel_size, column / width_));
  const Value group = b_.LoadInOrder(b_.VectorOf(type), b_.Offset(panel, column % width_ * bytes));
  if (!form_.Decodes()) return {group};
  return ir::IsFloat(form_.instruction->rhs) ? SplitFloats(group, scaling) : SplitIntegers(group);
}

}  // namespace pliant::codegen::cpu
