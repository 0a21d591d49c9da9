#include "compiler/codegen/coordinates.h"

#include "compiler/codegen/arithmetic.h"
#include "shape_analysis/status.h"
#include "shape_analysis/substitute.h"

namespace pliant::codegen {

using mlir::Value;
using shape::Expr;
using shape::ExprKind;

Coordinates::Coordinates(Builder& builder, const shape::ConstraintGraph& facts, Value scalars)
    : builder_(builder), indexing_(facts), scalars_(scalars), frames_(1) {}

Coordinates::Scope::Scope(Coordinates& coordinates) : coordinates_(coordinates) {
  const Frame& outer = coordinates.frames_.back();
  coordinates.frames_.push_back({outer.has_lanes, outer.lane_variable, outer.mask});
}

void Coordinates::Bind(Expr variable, Value value) {
  if (!variable.constant()) frames_.back().exprs[{variable, IsVector(value)}] = value;
}

void Coordinates::BindLanes(Expr variable, Value first, Value mask) {
  PLIANT_CHECK(!has_lanes());
  Frame& frame = frames_.back();
  frame.has_lanes = true;
  frame.mask = mask;
  if (variable.constant()) return;
  frame.lane_variable = variable;
  Bind(variable, first);
  Bind(variable, builder_.Add(first, builder_.LaneNumbers(builder_.I64())));
}

void Coordinates::ForEach(Expr variable, Number begin, Number end,
                          llvm::function_ref<void()> body) {
  builder_.For(begin, end, 1, [&](Value value) {
    const Scope scope(*this);
    Bind(variable, value);
    body();
  });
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

Value Coordinates::LoadScalar(Expr symbol) {
  PLIANT_CHECK(symbol.symbol_kind() != shape::SymbolKind::kIndex);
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
    if (!llvm::all_of(expr.operands(), is_count)) return signed_op(b, operands[0], operands[1]);
    return b.Apply(unsigned_op, operands[0], b.Apply(Binary::kMaxU, operands[1], 1));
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
