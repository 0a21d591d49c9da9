#include "compiler/codegen/elements/coordinates.h"

#include <numeric>

#include "compiler/codegen/elements/arithmetic.h"
#include "shape_analysis/substitute.h"

namespace pliant::codegen {

using shape::Expr;
using shape::ExprKind;

namespace {

bool UsesIndex(Expr expr) {
  return llvm::any_of(expr.symbols(), [](Expr symbol) {
    return symbol.symbol_kind() == shape::SymbolKind::kIndex;
  });
}

// An expression over dims alone that |expr| does not exceed while its indices are in range.
Expr Magnitude(Expr expr, const shape::ConstraintGraph& facts, shape::Substitution& known) {
  if (!UsesIndex(expr)) return facts.RangeOf(expr).min >= 0 ? expr : shape::Max(expr, -expr);
  if (expr.kind() == ExprKind::kSymbol) return expr.extent();
  if (const auto found = known.find(expr); found != known.end()) return found->second;
  shape::Dims parts;
  for (Expr operand : expr.operands()) parts.push_back(Magnitude(operand, facts, known));
  Expr bound = expr.context().Constant(1);
  if (expr.kind() == ExprKind::kAdd) {
    bound = expr.context().Sum(parts);
  } else if (expr.kind() == ExprKind::kMul) {
    bound = expr.context().Product(parts);
  } else if (expr.kind() == ExprKind::kFloorDiv) {
    bound = UsesIndex(expr.operands()[1]) ? parts[0]
                                          : shape::CeilDiv(parts[0], shape::Max(parts[1], 1));
  } else if (expr.kind() == ExprKind::kMod) {
    bound = parts[1];
  } else if (expr.kind() != ExprKind::kIsZero && expr.kind() != ExprKind::kNonNegative) {
    for (Expr part : parts) bound = shape::Max(bound, part);
  }
  return known[expr] = bound;
}

}  // namespace

Coordinates::Coordinates(Builder& builder, const shape::ConstraintGraph& facts, Value scalars,
                         Addressing addressing)
    : builder_(builder), indexing_(facts), scalars_(scalars), addressing_(addressing), frames_(1) {}

Coordinates::Scope::Scope(Coordinates& coordinates) : coordinates_(coordinates) {
  const Frame& outer = coordinates.frames_.back();
  coordinates.frames_.push_back({outer.has_lanes, outer.lane_variable, outer.mask});
}

void Coordinates::Bind(Expr variable, Value value) {
  if (!variable.constant()) frames_.back().exprs[{variable, IsVector(value)}] = value;
}

void Coordinates::BindLanes(Expr variable, Value first, Value mask) {
  if (has_lanes()) Fail("a schedule bound its lanes twice");
  Frame& frame = frames_.back();
  frame.has_lanes = true;
  frame.mask = mask;
  if (variable.constant()) return;
  frame.lane_variable = variable;
  Bind(variable, first);
  Bind(variable, builder_.Add(first, builder_.LaneNumbers(builder_.I64())));
}

void Coordinates::For(Number begin, Number end, int64_t step,
                      llvm::function_ref<void(Value)> body) {
  builder_.For(begin, end, step, [&](Value value) {
    const Scope scope(*this);
    body(value);
  });
}

void Coordinates::ForEach(Expr variable, Number begin, Number end,
                          llvm::function_ref<void()> body) {
  For(begin, end, 1, [&](Value value) {
    Bind(variable, value);
    body();
  });
}

Value Coordinates::Fold(Expr variable, Number begin, Number end, int64_t step, Value start,
                        llvm::function_ref<Value(Value)> body) {
  return builder_.For(begin, end, step, start, [&](Value value, ValueRange so_far) -> Values {
    const Scope scope(*this);
    Bind(variable, value);
    return {body(so_far[0])};
  })[0];
}

Value Coordinates::Find(Expr expr, bool all_lanes) const {
  for (const Frame& frame : llvm::reverse(frames_)) {
    const auto found = frame.exprs.find({expr, all_lanes});
    if (found != frame.exprs.end()) return found->second;
  }
  return {};
}

bool Coordinates::Varies(Expr expr) const {
  return has_lanes() &&
         llvm::any_of(expr.symbols(), [&](Expr symbol) { return Find(symbol, true) != nullptr; });
}

std::optional<Expr> Coordinates::LaneStride(Expr expr) const {
  if (!Varies(expr)) return indexing_.Constant(0);
  const Expr variable = frames_.back().lane_variable;
  for (Expr symbol : expr.symbols()) {
    if (symbol != variable && Varies(symbol)) return std::nullopt;
  }
  std::optional<Expr> stride = shape::StrideAlong(expr, variable);
  if (!stride) {
    // A division by a multiple of the lane count is the same in all lanes.
    shape::ExprContext& context = expr.context();
    const int64_t lanes = builder_.lanes();
    const Expr vector = context.Index("vector", shape::CeilDiv(variable.extent(), lanes));
    const Expr lane = context.Index("lane", context.Constant(lanes));
    stride = shape::StrideAlong(shape::Substitute(expr, {{variable, vector * lanes + lane}}), lane);
    if (stride && stride->Uses(vector)) return std::nullopt;
  }
  return stride ? std::optional(facts().Simplify(*stride)) : std::nullopt;
}

void Coordinates::NeedNarrow(Expr bound) {
  const Expr fits = shape::LessEqual(bound, INT32_MAX);
  if (!llvm::is_contained(needs_, fits)) needs_.push_back(fits);
}

Value Coordinates::NarrowOffset(Value offset, Expr count) {
  if (!addressing_.narrow) return offset;
  NeedNarrow(count);
  // Signed, because a vector whose first lanes are off may start before the tensor does.
  return builder_.Convert(builder_.Convert(offset, builder_.IntType(32)), builder_.I64());
}

uint32_t Coordinates::VectorAlignment(Expr offset, int64_t element_bytes) const {
  const Expr variable = frames_.back().lane_variable;
  if (addressing_.buffer_alignment == 0 || !variable) return 0;
  const int64_t lanes = builder_.lanes();
  const Expr vector = offset.context().Index("vector", shape::CeilDiv(variable.extent(), lanes));
  const int64_t divisor =
      facts().DivisorOf(shape::Substitute(offset, {{variable, vector * lanes}}));
  return std::min(std::gcd(divisor, lanes) * element_bytes, addressing_.buffer_alignment);
}

Value Coordinates::LoadScalar(Expr symbol) {
  if (UsesIndex(symbol)) Fail("a schedule used an index outside its loop");
  const auto position = static_cast<int64_t>(scalar_symbols_.size());
  scalar_symbols_.push_back(symbol);
  return frames_.front().exprs[{symbol, false}] = builder_.AtEntry([&] {
    return builder_.Load(builder_.I64(), builder_.Address(scalars_, builder_.I64(), position));
  });
}

Value Coordinates::Evaluate(Expr expr, bool all_lanes) {
  if (expr.constant()) return builder_.Int(*expr.constant());
  if (const Value known = Find(expr, all_lanes)) return known;
  if (expr.kind() == ExprKind::kSymbol) return LoadScalar(expr);
  Values operands;
  for (Expr operand : expr.operands()) {
    operands.push_back(Evaluate(operand, all_lanes && Varies(operand)));
  }
  const Value value = EvaluateOperation(expr, operands);
  frames_.back().exprs[{expr, all_lanes}] = value;
  return value;
}

// What is undefined belongs to an empty loop or an inactive lane. It must only not trap.
Value Coordinates::EvaluateOperation(Expr expr, mlir::ValueRange operands) {
  Builder& b = builder_;
  const auto fold = [&](Binary op) {
    Value result = operands.front();
    for (Value operand : operands.drop_front()) result = b.Apply(op, result, operand);
    return result;
  };
  const auto divide = [&](Binary unsigned_op, auto signed_op) {
    const auto is_count = [&](Expr operand) { return facts().RangeOf(operand).min >= 0; };
    const bool counts = llvm::all_of(expr.operands(), is_count);
    const bool narrow = addressing_.narrow && UsesIndex(expr);
    if (narrow) {
      for (Expr operand : expr.operands()) NeedNarrow(Magnitude(operand, facts(), magnitudes_));
    }
    const Value x = b.Convert(operands[0], b.IntType(narrow ? 32 : 64));
    const Value y = b.Convert(operands[1], b.IntType(narrow ? 32 : 64));
    const Value result =
        counts ? b.Apply(unsigned_op, x, b.Apply(Binary::kMaxU, y, 1)) : signed_op(b, x, y);
    return b.Convert(result, b.I64(), !counts);
  };
  switch (expr.kind()) {
    case ExprKind::kAdd:
      return fold(Binary::kAdd);
    case ExprKind::kMul:
      return fold(Binary::kMul);
    case ExprKind::kMin:
      return fold(Binary::kMin);
    case ExprKind::kMax:
      return fold(Binary::kMax);
    case ExprKind::kAnd:
      return fold(Binary::kAnd);
    case ExprKind::kOr:
      return fold(Binary::kOr);
    case ExprKind::kFloorDiv:
      return divide(Binary::kDivU, EmitFloorDiv);
    case ExprKind::kMod:
      return divide(Binary::kRemU, EmitFloorMod);
    case ExprKind::kBroadcast:
      return b.Select(b.Equal(operands[0], 1), operands[1], operands[0]);
    case ExprKind::kSelect:
      return b.Select(b.Equal(operands[0], 0), operands[2], operands[1]);
    case ExprKind::kIsZero:
      return b.Convert(b.Equal(operands[0], 0), b.I64(), false);
    case ExprKind::kNonNegative:
      return b.Convert(b.Less(-1, operands[0]), b.I64(), false);
    default:
      return b.Int(0);
  }
}

void Coordinates::Remember(Value tensor, ir::Index index, Value value) {
  frames_.back().elements[{tensor.getAsOpaquePointer(), std::move(index)}] = value;
}

Value Coordinates::Recall(const ir::Element& element) const {
  using Key = std::pair<void*, ir::Index>;
  void* const tensor = element.value.getAsOpaquePointer();
  const Key keys[] = {{tensor, {}}, {tensor, element.index}};
  for (const Frame& frame : llvm::reverse(frames_)) {
    for (const Key& key : keys) {
      const auto found = frame.elements.find(key);
      if (found != frame.elements.end()) return found->second;
    }
  }
  return {};
}

}  // namespace pliant::codegen
