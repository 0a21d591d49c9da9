#include "compiler/padding/ranges/lengths.h"

#include <optional>
#include <utility>
#include <vector>

#include "compiler/padding/ranges/row_statistics.h"
#include "ir/data.h"
#include "ir/indexing.h"
#include "shape_analysis/substitute.h"

namespace pliant::padding {
namespace {

// These keep the time in proportion to the size of the model.
constexpr int64_t kLongestLine = 1 << 16;
constexpr int64_t kMostHeads = 1024;
constexpr int64_t kWidestHead = 256;
constexpr int kMostVisits = 64;

double Length(llvm::ArrayRef<double> vector) {
  double squares = 0;
  for (double element : vector) squares += element * element;
  return std::sqrt(squares);
}

// The vectors `centre + axes * z + e`, where z is at most 1 long, and e at most `slack`.
struct Ellipsoid {
  std::vector<double> centre;
  std::vector<double> axes;  // None is negative
  double slack = 0;

  static Ellipsoid Ball(int64_t size, double radius) {
    return {std::vector<double>(size), std::vector<double>(size, radius)};
  }

  double radius() const { return *llvm::max_element(axes) + slack; }
  double longest() const { return Length(centre) + radius(); }
};

Ellipsoid Scaled(Ellipsoid x, llvm::ArrayRef<double> factors) {
  double greatest = 0;
  for (auto [centre, axis, factor] : llvm::zip_equal(x.centre, x.axes, factors)) {
    centre *= factor;
    axis *= std::abs(factor);
    greatest = std::max(greatest, std::abs(factor));
  }
  x.slack *= greatest;
  return x;
}

Ellipsoid Sum(Ellipsoid x, Ellipsoid y) {
  if (x.radius() < y.radius()) std::swap(x, y);
  for (auto [centre, shift] : llvm::zip_equal(x.centre, y.centre)) centre += shift;
  x.slack += y.radius();
  return x;
}

// Encloses the vectors that an element makes while one variable of its index takes each value.
class Line {
 public:
  Line(const Ranges& ranges, ir::Indexing& indexing, int64_t size, int& visits)
      : ranges_(ranges),
        indexing_(indexing),
        size_(size),
        variable_(indexing.NewVariable(indexing.Constant(size))),
        visits_(visits) {}

  static bool CanHave(Expr size) {
    return size.constant() && *size.constant() > 1 && *size.constant() <= kLongestLine;
  }

  Expr variable() const { return variable_; }

  // `element` must be finite.
  Ellipsoid Enclose(const ir::Element& element) {
    const ir::Element source = indexing_.ThroughViews(element);
    Ellipsoid box = Ellipsoid::Ball(size_, std::sqrt(size_) * ranges_.Of(source.value).magnitude());
    Operation* op = source.value.getDefiningOp();
    if (op == nullptr || !ir::IsFloat(ir::DTypeOf(source.value)) || ++visits_ > kMostVisits)
      return box;
    const std::optional<Ellipsoid> found =
        llvm::TypeSwitch<Operation*, std::optional<Ellipsoid>>(op)
            .Case([&](ir::ConstantOp constant) { return OfConstant(constant, source.index); })
            .Case([&](ir::MapOp map) { return Rounded(OfMap(map, source.index), map); })
            .Case([&](ir::MatmulOp matmul) { return OfMatmul(matmul, source.index); })
            .Default(std::optional<Ellipsoid>());
    if (!found) return box;
    return found->radius() == 0 || found->longest() < box.longest() ? *found : box;
  }

 private:
  // The first value and the step of a position that depends on nothing but the variable.
  std::optional<std::pair<int64_t, int64_t>> Progression(Expr position) const {
    const std::optional<Expr> step = shape::StrideAlong(position, variable_);
    const std::optional<int64_t> first = shape::Evaluate(position, {{variable_, 0}});
    if (!first || !step || !step->constant()) return std::nullopt;
    return std::pair(*first, *step->constant());
  }

  std::optional<Ellipsoid> Rounded(std::optional<Ellipsoid> x, Value value) const {
    const FloatFormat format = FormatOf(ir::DTypeOf(value));
    if (x) x->slack += 2 * format.rounding * (x->longest() + size_ * format.least_normal);
    return x;
  }

  std::optional<Ellipsoid> OfConstant(ir::ConstantOp constant, const ir::Index& index) const {
    const auto positions = Progression(indexing_.Flatten({constant, index}));
    if (!positions) return std::nullopt;
    Ellipsoid point = Ellipsoid::Ball(size_, 0);
    for (auto [i, element] : llvm::enumerate(point.centre)) {
      element = ir::FloatAt(constant.getData(), positions->first + i * positions->second);
    }
    return point;
  }

  // Whether the line has distinct elements of one of the rows that `reduce` combines.
  bool IsWithinRow(const ir::Element& element, ir::ReduceOp reduce) const {
    const std::optional<Expr> step = shape::StrideAlong(indexing_.Flatten(element), variable_);
    if (!step || step->constant().value_or(0) == 0) return false;
    const ir::Index index =
        indexing_.Reshape(element.index, ir::DimsOf(element.value), ir::DimsOf(reduce.getInput()));
    return llvm::all_of(llvm::seq<int64_t>(std::ssize(index)), [&](int64_t axis) {
      return llvm::is_contained(reduce.getAxes(), axis) || !index[axis].Uses(variable_);
    });
  }

  std::optional<Ellipsoid> OfMap(ir::MapOp map, const ir::Index& index) {
    const std::optional<Normalized> row = NormalizationOf(map, ranges_);
    if (row && IsWithinRow({map, index}, row->reduce)) return Ellipsoid::Ball(size_, row->length);
    const MapKind kind = map.getKind();
    const mlir::ValueRange inputs = map.getInputs();
    if (!llvm::is_contained(
            {MapKind::kCast, MapKind::kAdd, MapKind::kSub, MapKind::kMul, MapKind::kDiv}, kind) ||
        !llvm::all_of(inputs, [&](Value x) { return ranges_.Of(x).IsFinite(); })) {
      return std::nullopt;
    }
    Ellipsoid x = Enclose({inputs[0], index});
    if (kind == MapKind::kCast) return x;
    Ellipsoid y = Enclose({inputs[1], index});
    if (kind == MapKind::kAdd) return Sum(x, y);
    if (kind == MapKind::kSub) return Sum(x, Scaled(y, std::vector<double>(size_, -1)));
    if (kind == MapKind::kDiv) {
      if (y.radius() != 0 || llvm::is_contained(y.centre, 0.0)) return std::nullopt;
      for (double& divisor : y.centre) divisor = 1 / divisor;
    }
    if (y.radius() == 0) return Scaled(x, y.centre);
    if (x.radius() == 0) return Scaled(y, x.centre);
    return Ellipsoid::Ball(size_, std::min(x.longest() * ranges_.Of(inputs[1]).magnitude(),
                                           y.longest() * ranges_.Of(inputs[0]).magnitude()));
  }

  std::optional<Ellipsoid> OfMatmul(ir::MatmulOp matmul, const ir::Index& index) {
    const transforms::WeightMatrix* weights = ranges_.constants().WeightsOf(matmul);
    if (weights == nullptr || index[0].Uses(variable_)) return std::nullopt;
    const std::vector<int64_t> dims = *ir::TypeOf(matmul.getRhs()).staticDims();
    const auto picked = Progression(index[1]);
    if (!picked || !CanHave(indexing_.Constant(dims[0])) || std::min(dims[0], size_) > kWidestHead)
      return std::nullopt;
    Line row(ranges_, indexing_, dims[0], visits_);
    const Ellipsoid x = row.Enclose({matmul.getLhs(), {index[0], row.variable()}});
    const Columns columns = {weights, picked->first, picked->second, size_};
    Ellipsoid y = Ellipsoid::Ball(size_, ranges_.constants().SpectralNorm(columns, x.axes));
    y.centre = Times(x.centre, columns);
    const double rounding = (SumGrowth(dims[0], DType::kF32) - 1) * x.longest();
    y.slack = (x.slack + rounding) * std::sqrt(size_) * ranges_.constants().LongestColumn(*weights);
    return y;
  }

  const Ranges& ranges_;
  ir::Indexing& indexing_;
  const int64_t size_;
  const Expr variable_;
  int& visits_;
};

// Indices that together cover `dims`. Each fixes the constant factors, which count the heads.
std::vector<ir::Index> IndexOfEachHead(llvm::ArrayRef<Expr> dims, ir::Indexing& indexing) {
  std::vector<ir::Index> heads(1);
  for (Expr dim : dims) {
    int64_t count = indexing.facts().DivisorOf(dim);
    if (count == 0 || count > kMostHeads / std::ssize(heads)) count = 1;
    const Expr outer = indexing.NewVariable(shape::FloorDiv(dim, count));
    std::vector<ir::Index> longer;
    for (const ir::Index& head : heads) {
      for (int64_t i = 0; i < count; ++i) longer.emplace_back(head).push_back(outer * count + i);
    }
    heads = std::move(longer);
  }
  return heads;
}

}  // namespace

double GreatestLengthProduct(ir::MatmulOp matmul, const Ranges& ranges) {
  const Expr depth = ir::DimsOf(matmul.getLhs()).back();
  if (!Line::CanHave(depth)) return INFINITY;
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(matmul);
  ir::Indexing indexing(ranges.facts());
  int visits = 0;
  Line line(ranges, indexing, *depth.constant(), visits);
  const Expr row = indexing.NewVariable(dims[dims.size() - 2]);
  const Expr column = indexing.NewVariable(dims.back());
  const transforms::WeightMatrix* weights = ranges.constants().WeightsOf(matmul);
  double greatest = 0;
  for (const ir::Index& head : IndexOfEachHead(dims.drop_back(2), indexing)) {
    const auto longest = [&](Value operand, Expr i, Expr j) {
      ir::Index index = head;
      index.insert(index.end(), {i, j});
      visits = 0;
      return line.Enclose({operand, index}).longest();
    };
    const double product = longest(matmul.getLhs(), row, line.variable()) *
                           (weights != nullptr ? ranges.constants().LongestColumn(*weights)
                                               : longest(matmul.getRhs(), line.variable(), column));
    if (std::isnan(product)) return INFINITY;
    greatest = std::max(greatest, product);
  }
  return greatest;
}

}  // namespace pliant::padding
