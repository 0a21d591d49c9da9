// Turns a product of dequantised 8-bit values into a product of the values themselves.
//
// With `a` as u8 and `b` as i8, and parameters that do not vary along K:
//
//   sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b - zb) - zb * sum(a)
//
// This holds in i32 even where a term wraps. The scales then multiply the result.
#include <cmath>
#include <optional>
#include <vector>

#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"
#include "compiler/transforms/weights/signedness.h"
#include "compiler/transforms/weights/weight_matrix.h"
#include "ir/data.h"
#include "ir/indexing.h"
#include "ir/shape_facts.h"

namespace pliant::transforms {
namespace {

enum Input { kValues, kZeroPoint, kScale };

// No sum of so many products of two differences of bytes leaves the range of an i32.
constexpr int64_t kDeepestExactSum = INT32_MAX / (255 * 255);

// Two such scales and any i32 have a product that neither overflows nor loses bits to underflow.
bool IsModerate(double scale) {
  return scale == 0 || (std::abs(scale) >= 0x1p-60 && std::abs(scale) <= 0x1p40);
}

// Whether `value` is a view of a float constant with only such elements.
bool IsModerate(Value value) {
  auto constant = ir::BehindViews(value).getDefiningOp<ir::ConstantOp>();
  return constant && llvm::all_of(llvm::seq(ir::ElementCount(constant.getData())), [&](int64_t i) {
           return IsModerate(ir::FloatAt(constant.getData(), i));
         });
}

bool IsSplat(Value value, int64_t number) {
  const ir::DataAttr data = ir::SplatOf(value);
  if (!data) return false;
  return (ir::IsFloat(data.getDtype()) ? ir::FloatAt(data, 0) : ir::IntegerAt(data, 0)) == number;
}

bool HasOneElement(Value value) { return ir::TypeOf(value).elementCount().Is(1); }

// How an operand of a matmul comes from a dequantize of 8-bit values.
struct Path {
  Value operand;
  int64_t depth_axis = 0;
  ir::MapOp dequantize;
  std::vector<Operation*> steps;  // Views and zero pads, the last one first

  Value input(Input which) const { return dequantize->getOperand(which); }
};

bool VariesAlongDepth(const Path& path, Input which, const shape::ConstraintGraph& facts) {
  if (HasOneElement(ir::BehindViews(path.input(which)))) return false;
  // A pad has one fill for all lines.
  if (llvm::any_of(path.steps, llvm::IsaPred<ir::PadOp>)) return true;
  ir::Indexing indexing(facts);
  const ir::Index index = indexing.NewIndex(ir::DimsOf(path.operand));
  const ir::Element element = indexing.ThroughViews({path.operand, index});
  const Expr offset = indexing.Flatten(indexing.ThroughViews({path.input(which), element.index}));
  return !index[path.depth_axis].constant() && offset.Uses(index[path.depth_axis]);
}

// Absent unless the parameters are the same all along `depth_axis`.
std::optional<Path> FindPath(Value operand, int64_t depth_axis,
                             const shape::ConstraintGraph& facts) {
  Path path = {operand, depth_axis};
  while (true) {
    auto pad = operand.getDefiningOp<ir::PadOp>();
    if (pad ? !IsSplat(pad.getFill(), 0) : !ir::IsView(operand.getDefiningOp())) break;
    operand = path.steps.emplace_back(operand.getDefiningOp())->getOperand(0);
  }
  path.dequantize = ir::MapOfKind(operand, MapKind::kDequantize);
  if (!path.dequantize || ir::BitWidth(ir::DTypeOf(path.input(kValues))) != 8 ||
      (ir::DTypeOf(operand) == DType::kI32 && !IsSplat(path.input(kScale), 1)) ||
      VariesAlongDepth(path, kZeroPoint, facts) || VariesAlongDepth(path, kScale, facts)) {
    return std::nullopt;
  }
  return path;
}

// An operand as 8-bit values. The others have its rank, with 1 for K, and broadcast to the product.
struct Factor {
  Value values;
  Value zero_point;  // i32. Null if it is 0.
  Value scale;
  Value centred_sums;  // Of values - zero point along K. Null unless the values are constant.
};

// Rewrites one matmul.
class Absorber {
 public:
  Absorber(ir::MatmulOp matmul, const shape::ConstraintGraph& facts)
      : matmul_(matmul), facts_(facts), builder_(matmul), location_(matmul.getLoc()) {}

  // Null if the matmul is not of that form.
  Value Absorb(WeightReader& reader) {
    const int64_t rank = matmul_.getType().rank();
    const std::optional<Path> left = FindPath(matmul_.getLhs(), rank - 1, facts_);
    if (!left) return {};
    const WeightMatrix* weights = reader.Read(matmul_.getRhs());
    if (weights != nullptr && !CanTakeAsIntegers(*left, *weights)) weights = nullptr;
    const std::optional<Path> right = FindPath(matmul_.getRhs(), rank - 2, facts_);
    const bool is_float = ir::DTypeOf(matmul_) == DType::kF32;
    if (weights == nullptr && (is_float || !right)) return {};

    const Factor a = Computed(*left, DType::kU8);
    const Factor b = weights != nullptr ? Constant(*weights) : Computed(*right, DType::kI8);
    auto product = ir::MatmulOp::create(builder_, location_, a.values, b.values);
    product.setSmallLhs(!a.zero_point && weights != nullptr);
    Value sums = product;
    if (a.zero_point) {
      const Value columns =
          b.centred_sums ? b.centred_sums : SumsOf(b.values, b.zero_point, rank - 2);
      sums = Map(MapKind::kSub, sums, Map(MapKind::kMul, a.zero_point, columns));
    }
    if (b.zero_point) {
      const Value rows = SumsOf(a.values, Value(), rank - 1);
      sums = Map(MapKind::kSub, sums, Map(MapKind::kMul, b.zero_point, rows));
    }
    if (!is_float) return sums;
    sums = Cast(sums, DType::kF32);
    if (IsModerate(a.scale)) return Map(MapKind::kMul, sums, Map(MapKind::kMul, a.scale, b.scale));
    return Map(MapKind::kMul, Map(MapKind::kMul, sums, b.scale), a.scale);
  }

  // The product as a sum over [batch..., M, K, N].
  Value Expand() {
    const auto with_axis = [&](Value operand, int64_t from_end) {
      shape::Dims dims = ir::DimsOf(operand);
      dims.insert(dims.end() - from_end, One());
      return ir::ReshapeTo(builder_, location_, operand, dims);
    };
    const Value lhs = with_axis(matmul_.getLhs(), 0);
    const Value products = Map(MapKind::kMul, lhs, with_axis(matmul_.getRhs(), 2));
    return ir::ReshapeTo(builder_, location_, Sum(products, matmul_.getType().rank() - 1),
                         ir::DimsOf(matmul_));
  }

 private:
  Expr One() const { return facts_.context().Constant(1); }
  int64_t Depth() { return *ir::DimsOf(matmul_.getLhs()).back().constant(); }

  // For floats, scaling the sum of the integers must give what summing the scaled products would.
  bool CanTakeAsIntegers(const Path& left, const WeightMatrix& weights) {
    if (!weights.scales || ir::BitWidth(weights.values.dtype) != 8 ||
        weights.Block() % Depth() != 0) {
      return false;
    }
    const std::vector<double> scales = Lines(*weights.scales);
    if (ir::DTypeOf(matmul_) == DType::kI32) return llvm::count(scales, 1.0) == std::ssize(scales);
    const Value scale = ir::BehindViews(left.input(kScale));
    return Depth() <= kDeepestExactSum &&
           (!scale.getDefiningOp<ir::ConstantOp>() || IsModerate(scale)) &&
           llvm::all_of(scales, [](double each) { return IsModerate(each); });
  }

  // Each operand is broadcast along the axes on which only it has 1.
  Value Map(MapKind kind, Value x, Value y) {
    shape::Dims dims = ir::DimsOf(x);
    for (auto [dim, other] : llvm::zip_equal(dims, ir::DimsOf(y))) dim = dim.Is(1) ? other : dim;
    x = ir::BroadcastTo(builder_, location_, x, dims);
    y = ir::BroadcastTo(builder_, location_, y, dims);
    return ir::MapOp::create(builder_, location_, kind, mlir::ValueRange{x, y});
  }

  Value Cast(Value value, DType dtype) {
    return ir::MapOp::create(builder_, location_, ir::TypeOf(value).withDtype(dtype),
                             MapKind::kCast, value);
  }

  Value Sum(Value value, int64_t axis) {
    return ir::ReduceOp::create(builder_, location_, ir::ReduceKind::kSum, value,
                                llvm::ArrayRef(axis));
  }

  Value SumsOf(Value values, Value zero_point, int64_t axis) {
    const Value wide = Cast(values, DType::kI32);
    return Sum(zero_point ? Map(MapKind::kSub, wide, zero_point) : wide, axis);
  }

  // `value` after the steps of `path`. Pads are filled with the zero point.
  Value Follow(const Path& path, Value value) {
    for (Operation* step : llvm::reverse(path.steps)) {
      Value fill;
      if (mlir::isa<ir::PadOp>(step)) {
        fill = ir::ReshapeTo(builder_, location_, ir::BehindViews(path.input(kZeroPoint)), {});
      }
      value = CloneOn(builder_, step, value);
      if (fill) value.getDefiningOp<ir::PadOp>().getFillMutable().assign(fill);
    }
    return value;
  }

  // A parameter, with one element for each line along K, or one for all.
  Value PerLine(const Path& path, Input which) {
    shape::Dims dims = ir::DimsOf(path.operand);
    const Value source = ir::BehindViews(path.input(which));
    if (HasOneElement(source)) {
      return ir::ReshapeTo(builder_, location_, source, shape::Dims(dims.size(), One()));
    }
    const Value whole = Follow(path, path.input(which));
    const Expr zero = facts_.context().Constant(0);
    if (facts_.Proves(shape::Less(0, dims[path.depth_axis]))) {
      return SliceAxis(builder_, location_, whole, path.depth_axis, zero, One());
    }
    // Unlike a slice, a pad can take the first of no elements.
    dims[path.depth_axis] = One();
    const ir::DataAttr fill = ir::IntegerData(builder_.getContext(), ir::DTypeOf(whole), 0);
    return ir::PadOp::create(builder_, location_, ir::TypeOf(whole).withDims(dims), whole,
                             BuildSplat(builder_, location_, fill, {}),
                             shape::Dims(dims.size(), zero));
  }

  Factor Computed(const Path& path, DType dtype) {
    // Every dequantize of the values changes, so that only one form of them is stored.
    if (ir::DTypeOf(path.input(kValues)) != dtype) {
      const Value source = ir::BehindViews(path.input(kValues));
      DequantizeFlipped(source, FlipSign(source));
    }
    Factor factor = {.values = Follow(path, path.input(kValues)), .scale = PerLine(path, kScale)};
    if (!IsSplat(path.input(kZeroPoint), 0)) {
      factor.zero_point = Cast(PerLine(path, kZeroPoint), DType::kI32);
    }
    return factor;
  }

  // The first row of each matrix of a batch.
  std::vector<double> Lines(const StoredMatrix& parameter) {
    std::vector<double> lines;
    for (int64_t row = 0; row < parameter.rows(); row += Depth()) {
      for (int64_t j = 0; j < parameter.columns(); ++j) lines.push_back(parameter.At(row, j));
    }
    return lines;
  }

  Factor Constant(const WeightMatrix& weights) {
    mlir::MLIRContext* context = builder_.getContext();
    std::vector<int64_t> dims = *ir::TypeOf(matmul_.getRhs()).staticDims();
    const auto build = [&](ir::DataAttr data) -> Value {
      return ir::ConstantOp::create(builder_, location_, data, dims);
    };
    Factor factor = {build(weights.values.RowMajor(DType::kI8))};
    dims[dims.size() - 2] = 1;

    const int64_t depth = Depth();
    const int64_t width = weights.columns();
    const std::vector<double> given = Lines(*weights.zero_points);
    std::vector<double> totals(given.size());
    WeightMatrix{weights.values}.ForEachRow([&](int64_t row, const float* elements) {
      double* line = totals.data() + row / depth * width;
      for (int64_t j = 0; j < width; ++j) line[j] += elements[j];
    });
    std::vector<int64_t> sums;
    std::vector<int64_t> zero_points;
    for (auto [total, zero_point] : llvm::zip_equal(totals, given)) {
      sums.push_back(static_cast<int64_t>(total - depth * zero_point));
      zero_points.push_back(static_cast<int64_t>(zero_point) -
                            (weights.values.dtype == DType::kU8 ? 128 : 0));
    }
    factor.centred_sums = build(ir::IntegerData(context, DType::kI32, sums));
    if (llvm::any_of(zero_points, [](int64_t each) { return each != 0; })) {
      factor.zero_point = build(ir::IntegerData(context, DType::kI32, zero_points));
    }
    factor.scale = build(ir::FloatData(context, DType::kF32, Lines(*weights.scales)));
    return factor;
  }

  ir::MatmulOp matmul_;
  const shape::ConstraintGraph& facts_;
  mlir::OpBuilder builder_;
  const mlir::Location location_;
};

}  // namespace

bool AbsorbDequantization(ir::ModelOp model) {
  const ir::ShapeFacts facts(model);
  WeightReader reader(model);
  std::vector<ir::MatmulOp> matmuls;
  model.walk([&](ir::MatmulOp matmul) { matmuls.push_back(matmul); });
  bool changed = false;
  for (ir::MatmulOp matmul : matmuls) {
    Absorber absorber(matmul, facts.At(matmul));
    Value product = absorber.Absorb(reader);
    if (!product && ir::DTypeOf(matmul.getLhs()) == DType::kI32) product = absorber.Expand();
    if (!product) continue;
    matmul.replaceAllUsesWith(product);
    changed = true;
  }
  if (changed) RemoveDeadCode(model);
  return changed;
}

}  // namespace pliant::transforms
