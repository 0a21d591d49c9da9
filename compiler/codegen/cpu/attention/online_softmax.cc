#include "compiler/codegen/cpu/attention/online_softmax.h"

#include <limits>

#include "compiler/codegen/cpu/matmul/left_rows.h"
#include "compiler/codegen/elements/approximations.h"
#include "compiler/codegen/elements/element_types.h"

namespace pliant::codegen::cpu {
namespace {

constexpr Reducer kSum = {ir::ReduceKind::kSum, ir::DType::kF32};

}  // namespace

Seen OnlineSoftmax::Nothing() const { return {kGreatestScore.Identity(b_), kSum.Identity(b_)}; }

// While all scores are -inf, their powers must be 0 and not NaN: a later key may be visible.
Value OnlineSoftmax::Power(Value score, Value maximum) const {
  const Value x = b_.Sub(
      score, b_.Select(b_.Equal(maximum, -std::numeric_limits<double>::infinity()), 0, maximum));
  return b_.has_scalef() && IsVector(x) ? ApproximateExp(b_, x) : ApproximateExpOfNegative(b_, x);
}

Value OnlineSoftmax::TotalUnder(const Seen& part, Value maximum) const {
  return b_.Mul(part.total, Power(part.maximum, maximum));
}

Value OnlineSoftmax::Weight(Value power, Value total, Value is_last) const {
  Value waits = b_.Equal(total, 0);
  if (zeroed_ == Attention::Zeroed::kNone) waits = b_.And(waits, b_.Not(is_last));
  const Value weight =
      b_.Apply(Binary::kExactMul, power, b_.Apply(Binary::kDiv, 1, b_.Select(waits, 1, total)));
  return zeroed_ == Attention::Zeroed::kNan ? b_.Select(b_.IsNan(total), 0, weight) : weight;
}

Value OnlineSoftmax::Add(const Chunk& chunk, Value is_last, Seen& seen) const {
  Coordinates& at = body_.at;
  const auto place = [&](Value base, ir::DType dtype) {
    return b_.Address(base, MemoryType(b_, dtype),
                      b_.Sub(at.EmitFirst(chunk.keys.variable), chunk.first));
  };
  const auto load = [&] {
    return b_.Load(b_.VectorOf(b_.F32()), place(chunk.scores, ir::DType::kF32), at.mask());
  };
  const auto combine = [&](const Reducer& reducer, llvm::function_ref<Value()> term) {
    LaneLoop loop = chunk.keys;
    loop.reducers = reducer;
    return reducer.CombineLanes(
        b_, ForLanes(at, loop, chunk.first, chunk.end, [&] { return Values{term()}; })[0]);
  };
  const Value maximum = kGreatestScore.Combine(b_, seen.maximum, combine(kGreatestScore, load));
  const Value earlier = TotalUnder(seen, maximum);
  const Value total = b_.Add(earlier, combine(kSum, [&] {
                               const Value power = Power(load(), maximum);
                               b_.Store(power, place(chunk.scores, ir::DType::kF32));
                               return power;
                             }));
  ForLanes(at, chunk.keys, chunk.first, chunk.end, [&] {
    const Value weight = Weight(load(), total, is_last);
    b_.Store(ToOperand(b_, weight, ir::DType::kF32, chunk.weight_dtype),
             place(chunk.weights, chunk.weight_dtype));
    return Values();
  });
  seen = {maximum, total};
  return Weight(earlier, total, is_last);
}

}  // namespace pliant::codegen::cpu
