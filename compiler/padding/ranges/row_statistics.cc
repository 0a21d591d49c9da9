#include "compiler/padding/ranges/row_statistics.h"

#include <utility>
#include <vector>

#include "ir/data.h"
#include "ir/indexing.h"

namespace pliant::padding {
namespace {

// A statistic is a few ops from its reduction.
constexpr int kMostSteps = 16;

// Which runs of the row-major order `thin` has reduced, and the size of each. Dims that differ only
// by a reshape give the same answer.
using Grouping = std::vector<std::pair<bool, Expr>>;

Grouping GroupingOf(llvm::ArrayRef<Expr> full, llvm::ArrayRef<Expr> thin) {
  Grouping runs;
  for (auto [dim, kept] : llvm::zip_equal(full, thin)) {
    if (dim != kept && !kept.Is(1)) return {};
    if (dim.Is(1)) continue;
    if (!runs.empty() && runs.back().first == kept.Is(1)) {
      runs.back().second = runs.back().second * dim;
    } else {
      runs.emplace_back(kept.Is(1), dim);
    }
  }
  return runs;
}

Grouping GroupingOf(ir::ReduceOp reduce) {
  return GroupingOf(ir::DimsOf(reduce.getInput()), ir::DimsOf(reduce));
}

// Whether `broadcast` gives each element the result for its own row.
bool Undoes(ir::BroadcastOp broadcast, ir::ReduceOp reduce) {
  return !GroupingOf(reduce).empty() &&
         GroupingOf(ir::DimsOf(broadcast), ir::DimsOf(broadcast.getInput())) == GroupingOf(reduce);
}

// The first value with the same numbers in the same order.
Value Source(Value value) {
  while (Operation* op = value.getDefiningOp()) {
    ir::MapOp map = ir::MapOfKind(value, MapKind::kCast);
    const bool widens =
        map && ir::IsFloat(ir::DTypeOf(map)) && ir::IsFloat(ir::DTypeOf(map.getInputs()[0])) &&
        ir::ByteSize(ir::DTypeOf(map)) > ir::ByteSize(ir::DTypeOf(op->getOperand(0)));
    if (!widens && !mlir::isa<ir::ReshapeOp>(op)) break;
    value = op->getOperand(0);
  }
  return value;
}

ir::MapOp MapOf(Value value, MapKind kind) { return ir::MapOfKind(Source(value), kind); }

// The reduction of `x` whose results `statistic` repeats along their rows, or null.
ir::ReduceOp StatisticOf(Value x, Value statistic, ir::ReduceKind kind) {
  ir::ReduceOp reduce = RepeatedReduction(statistic);
  const bool matches = reduce && reduce.getKind() == kind && Source(reduce.getInput()) == Source(x);
  return matches ? reduce : ir::ReduceOp();
}

// A value that is not negative, and follows `factor * sum ^ power` for the exact sum of its row:
// it is no less for a positive power, and no greater for a negative one.
struct Scale {
  ir::ReduceOp sum;
  double factor = 1;
  double power = 1;
  bool is_broadcast = false;
  // The greatest among the types on the way. Below it, rounding is not relative.
  double least_normal = 0;
};

Scale Raised(Scale scale, double exponent) {
  scale.factor = std::pow(scale.factor, exponent);
  scale.power *= exponent;
  return scale;
}

// `scale` times a positive number within `by`.
Scale Multiplied(Scale scale, const Bounds& by) {
  scale.factor *= scale.power > 0 ? by.low : by.high;
  return scale;
}

std::optional<Scale> ScaleOf(Value value, const Ranges& ranges, int& steps);

std::optional<Scale> ScaleOfMap(ir::MapOp map, const Ranges& ranges, int& steps) {
  const MapKind kind = map.getKind();
  const mlir::ValueRange inputs = map.getInputs();
  if (kind == MapKind::kSelect) {
    return ranges.Of(inputs[0]).Is(0) ? ScaleOf(inputs[2], ranges, steps) : std::nullopt;
  }
  for (size_t side = 0; side < inputs.size(); ++side) {
    const std::optional<Scale> scale = ScaleOf(inputs[side], ranges, steps);
    if (!scale) continue;
    if (kind == MapKind::kCast || kind == MapKind::kAbs) return scale;
    if (kind == MapKind::kSqrt) return Raised(*scale, 0.5);
    const Bounds other = ranges.Of(inputs[inputs.size() - 1 - side]);
    if (inputs.size() != 2 || !other.IsFinite()) continue;
    if (kind == MapKind::kPow && side == 0 && other.Is(other.low)) return Raised(*scale, other.low);
    if (other.low < 0) continue;
    if ((kind == MapKind::kAdd || kind == MapKind::kMax) && scale->power > 0) return scale;
    if (kind == MapKind::kMul) return Multiplied(*scale, other);
    if (kind != MapKind::kDiv || other.low == 0) continue;
    return side == 0 ? Multiplied(*scale, {1 / other.high, 1 / other.low})
                     : Multiplied(Raised(*scale, -1), other);
  }
  return std::nullopt;
}

std::optional<Scale> ScaleOf(Value value, const Ranges& ranges, int& steps) {
  Operation* op = Source(value).getDefiningOp();
  if (op == nullptr || ir::SplatOf(value) || !ir::IsFloat(ir::DTypeOf(value)) ||
      ++steps > kMostSteps) {
    return std::nullopt;
  }
  const FloatFormat format = FormatOf(ir::DTypeOf(op->getResult(0)));
  // Generous for one operation, even an approximate one.
  double error = 4 * format.rounding + 0x1p-16;
  std::optional<Scale> scale;
  if (auto sum = mlir::dyn_cast<ir::ReduceOp>(op)) {
    if (sum.getKind() != ir::ReduceKind::kSum || ranges.Of(sum.getInput()).low < 0)
      return std::nullopt;
    // The terms may be rounded squares of a narrower type.
    const FloatFormat terms = FormatOf(ir::DTypeOf(Source(sum.getInput())));
    scale = {.sum = sum, .least_normal = terms.least_normal};
    error += terms.rounding + 2 * format.rounding * ranges.MostElements(ir::ReducedDims(sum));
  } else if (auto broadcast = mlir::dyn_cast<ir::BroadcastOp>(op)) {
    scale = ScaleOf(broadcast.getInput(), ranges, steps);
    if (!scale || scale->is_broadcast || !Undoes(broadcast, scale->sum)) return std::nullopt;
    scale->is_broadcast = true;
  } else if (auto map = mlir::dyn_cast<ir::MapOp>(op)) {
    scale = ScaleOfMap(map, ranges, steps);
  }
  if (!scale || error >= 1) return std::nullopt;
  scale->least_normal = std::max(scale->least_normal, format.least_normal);
  return Multiplied(*scale, {1 - error, 1 + error});
}

Value WithoutSign(Value value) {
  ir::MapOp abs = MapOf(value, MapKind::kAbs);
  return Source(abs ? abs.getInputs()[0] : value);
}

// A bound on each element of `x` over its element of `part`; infinite if they are unrelated.
double RatioOf(Value x, Value part, const Ranges& ranges) {
  if (Source(x) == WithoutSign(part) || Source(x) == Source(part)) return 1;
  ir::MapOp product = MapOf(x, MapKind::kMul);
  for (int side = 0; product && side < 2; ++side) {
    if (Source(product.getInputs()[side]) != Source(part)) continue;
    return ranges.Of(product.getInputs()[1 - side]).magnitude() *
           (1 + FormatOf(ir::DTypeOf(product)).rounding);
  }
  return INFINITY;
}

// For `x` times `statistic` to the power `exponent`, which is 1 or -1.
std::optional<Normalized> Normalization(Value x, Value statistic, int exponent,
                                        const Ranges& ranges) {
  int steps = 0;
  const std::optional<Scale> found = ScaleOf(statistic, ranges, steps);
  if (!found || !found->is_broadcast) return std::nullopt;
  Scale scale = Raised(*found, exponent);
  const bool is_total = scale.power == -1;
  const Value terms = is_total ? scale.sum.getInput() : RootOfSquare(scale.sum.getInput());
  if (!terms || (!is_total && scale.power != -0.5)) return std::nullopt;

  // What underflowed is missing from the sum. Only the statistic's own bounds limit its share.
  const Bounds own = ranges.Of(statistic);
  const double greatest = exponent > 0 ? own.high : own.low > 0 ? 1 / own.low : INFINITY;
  const double count = ranges.MostElements(ir::ReducedDims(scale.sum));
  const double lost =
      (count + kMostSteps * std::pow(scale.factor, -1 / scale.power)) * scale.least_normal;
  const double missed = (is_total ? lost : std::sqrt(lost)) * greatest;
  const double length = (scale.factor + missed) * RatioOf(x, terms, ranges) *
                        (1 + 4 * FormatOf(ir::DTypeOf(x)).rounding);
  if (!std::isfinite(length)) return std::nullopt;
  return Normalized{scale.sum, length, is_total};
}

}  // namespace

Value RootOfSquare(Value value) {
  ir::MapOp product = MapOf(value, MapKind::kMul);
  return product && product.getInputs()[0] == product.getInputs()[1] ? product.getInputs()[0]
                                                                     : Value();
}

ir::ReduceOp RepeatedReduction(Value value) {
  auto broadcast = Source(value).getDefiningOp<ir::BroadcastOp>();
  if (!broadcast) return {};
  auto reduce = Source(broadcast.getInput()).getDefiningOp<ir::ReduceOp>();
  return reduce && Undoes(broadcast, reduce) ? reduce : ir::ReduceOp();
}

ir::ReduceOp SubtractedMaximum(Value value) {
  ir::MapOp sub = MapOf(value, MapKind::kSub);
  return sub ? StatisticOf(sub.getInputs()[0], sub.getInputs()[1], ir::ReduceKind::kMax)
             : ir::ReduceOp();
}

ir::ReduceOp MaximumOfSoftmax(ir::ReduceOp sum) {
  ir::MapOp exp = MapOf(sum.getInput(), MapKind::kExp);
  if (!exp || sum.getKind() != ir::ReduceKind::kSum) return {};
  const ir::ReduceOp maximum = SubtractedMaximum(exp.getInputs()[0]);
  return maximum && GroupingOf(maximum) == GroupingOf(sum) ? maximum : ir::ReduceOp();
}

Value ScoresOfGuardedSoftmax(ir::MapOp select) {
  ir::MapOp weights = MapOf(select.getInputs()[2], MapKind::kDiv);
  auto broadcast = Source(select.getInputs()[0]).getDefiningOp<ir::BroadcastOp>();
  if (!weights || !broadcast) return {};
  const ir::ReduceOp sum =
      StatisticOf(weights.getInputs()[0], weights.getInputs()[1], ir::ReduceKind::kSum);
  ir::ReduceOp maximum = sum ? MaximumOfSoftmax(sum) : sum;
  ir::MapOp test = MapOf(broadcast.getInput(), MapKind::kEq);
  if (!maximum || !test || !Undoes(broadcast, maximum) ||
      Source(test.getInputs()[0]) != maximum.getResult()) {
    return {};
  }
  const ir::DataAttr bound = ir::SplatOf(test.getInputs()[1]);
  return bound && ir::FloatAt(bound, 0) == -INFINITY ? maximum.getInput() : Value();
}

std::optional<Normalized> NormalizationOf(ir::MapOp map, const Ranges& ranges) {
  const Value x = map.getInputs().front();
  const Value y = map.getInputs().back();
  if (map.getKind() == MapKind::kDiv) return Normalization(x, y, -1, ranges);
  if (map.getKind() != MapKind::kMul) return std::nullopt;
  const std::optional<Normalized> found = Normalization(x, y, 1, ranges);
  return found ? found : Normalization(y, x, 1, ranges);
}

double RowTotal(Value value, const Ranges& ranges) {
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(value);
  shape::Dims thin = dims.vec();
  thin.back() = dims.back().context().Constant(1);
  const double count = ranges.MostElements(dims.back());
  double rounding = 1;
  double underflow = 0;
  while (auto map = Source(value).getDefiningOp<ir::MapOp>()) {
    if (!ir::IsFloat(ir::DTypeOf(map))) break;
    const FloatFormat format = FormatOf(ir::DTypeOf(map));
    rounding *= 1 + format.rounding;
    underflow += count * format.least_normal * format.rounding;
    const mlir::ValueRange inputs = map.getInputs();
    if (map.getKind() == MapKind::kCast) {
      value = inputs[0];
    } else if (map.getKind() == MapKind::kSelect && ranges.Of(inputs[1]).Is(0)) {
      value = inputs[2];
    } else if (map.getKind() == MapKind::kSelect && ranges.Of(inputs[2]).Is(0)) {
      value = inputs[1];
    } else {
      const std::optional<Normalized> row = NormalizationOf(map, ranges);
      if (!row || !row->bounds_total || GroupingOf(row->reduce) != GroupingOf(dims, thin)) break;
      return (row->length + underflow) * rounding;
    }
  }
  return INFINITY;
}

}  // namespace pliant::padding
