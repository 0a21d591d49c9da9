// The bounds on which skipping padding rests must hold every value that can occur.
#include "compiler/padding/ranges/bounds.h"

#include <cfloat>
#include <deque>
#include <numeric>
#include <random>
#include <vector>

#include "compiler/padding/ranges/constants.h"
#include "gtest/gtest.h"
#include "ir/data.h"

namespace pliant::padding {
namespace {

using ir::DType;
using ir::MapKind;

struct Function {
  MapKind kind;
  int operands;
  float (*compute)(float, float);
};

constexpr Function kFunctions[] = {
    {MapKind::kAdd, 2, [](float x, float y) { return x + y; }},
    {MapKind::kSub, 2, [](float x, float y) { return x - y; }},
    {MapKind::kMul, 2, [](float x, float y) { return x * y; }},
    {MapKind::kDiv, 2, [](float x, float y) { return x / y; }},
    {MapKind::kPow, 2, [](float x, float y) { return std::pow(x, y); }},
    {MapKind::kMax, 2, [](float x, float y) { return x > y || std::isnan(x) ? x : y; }},
    {MapKind::kMin, 2, [](float x, float y) { return x < y || std::isnan(x) ? x : y; }},
    {MapKind::kEq, 2, [](float x, float y) -> float { return x == y; }},
    {MapKind::kLt, 2, [](float x, float y) -> float { return x < y; }},
    {MapKind::kLe, 2, [](float x, float y) -> float { return x <= y; }},
    {MapKind::kAbs, 1, [](float x, float) { return std::abs(x); }},
    {MapKind::kExp, 1, [](float x, float) { return std::exp(x); }},
    {MapKind::kExpm1, 1, [](float x, float) { return std::expm1(x); }},
    {MapKind::kLog, 1, [](float x, float) { return std::log(x); }},
    {MapKind::kLog1p, 1, [](float x, float) { return std::log1p(x); }},
    {MapKind::kSqrt, 1, [](float x, float) { return std::sqrt(x); }},
    {MapKind::kErf, 1, [](float x, float) { return std::erf(x); }},
    {MapKind::kTanh, 1, [](float x, float) { return std::tanh(x); }},
    {MapKind::kCos, 1, [](float x, float) { return std::cos(x); }},
    {MapKind::kRound, 1, [](float x, float) { return std::nearbyint(x); }},
};

constexpr float kEdges[] = {-INFINITY, -FLT_MAX, -1e32F, -1e4F,   -100,     -3,   -1,
                            -0.3F,     -0.0F,    0,      1e-45F,  1e-30F,   0.5F, 1,
                            2,         89,       1e20F,  FLT_MAX, INFINITY, NAN};

bool Holds(const Bounds& bounds, double value) {
  return std::isnan(value) ? bounds.may_be_nan : bounds.MayBe(value);
}

TEST(BoundsTest, HoldEveryResultOfTheirOperands) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): a test must repeat
  const auto edge = [&] { return kEdges[random() % std::size(kEdges)]; };
  const auto around = [&](float x) {
    Bounds bounds = Bounds::Exactly(x);
    while (random() % 2 == 0) bounds = Bounds::Either(bounds, Bounds::Exactly(edge()));
    return bounds;
  };
  for (const Function& function : kFunctions) {
    const bool compares = function.kind >= MapKind::kEq;
    for (int trial = 0; trial < 20000; ++trial) {
      const float x = edge();
      const float y = edge();
      const Bounds operands[] = {around(x), around(y)};
      const Bounds result = BoundsOfMap(function.kind, compares ? DType::kBool : DType::kF32,
                                        llvm::ArrayRef(operands).take_front(function.operands));
      ASSERT_TRUE(Holds(result, function.compute(x, y)))
          << ir::stringifyMapKind(function.kind).str() << " of " << x << " and " << y;
    }
  }
}

TEST(BoundsTest, SixteenBitsMayOverflowOrNot) {
  const Bounds cast = BoundsOfMap(MapKind::kCast, DType::kF16, Bounds::Exactly(1e5));
  EXPECT_TRUE(cast.MayBe(1e5));
  EXPECT_TRUE(cast.MayBe(INFINITY));
}

class ConstantsTest : public testing::Test {
 protected:
  ConstantsTest() { context_.loadDialect<ir::PliantDialect>(); }

  ir::DataAttr Data(llvm::ArrayRef<double> values, DType dtype = DType::kF32) {
    return ir::FloatData(&context_, dtype, values);
  }

  const transforms::WeightMatrix* Matrix(llvm::ArrayRef<double> values, int64_t width) {
    transforms::StoredMatrix stored = {Data(values)};
    for (size_t at = 0; at < values.size(); at += width) stored.row_offsets.push_back(at);
    llvm::append_range(stored.column_offsets, llvm::seq(width));
    return &matrices_.emplace_back(std::move(stored));
  }

  mlir::MLIRContext context_;
  std::deque<transforms::WeightMatrix> matrices_;
  Constants constants_;
};

TEST_F(ConstantsTest, FindTheEndsInEachFloatType) {
  for (const DType dtype : {DType::kF16, DType::kBF16, DType::kF32, DType::kF64}) {
    const Bounds bounds = constants_.BoundsOf(Data({-1, 0.5, -INFINITY, 3, -7}, dtype));
    EXPECT_EQ(bounds.low, -INFINITY);
    EXPECT_EQ(bounds.high, 3);
    EXPECT_FALSE(bounds.may_be_nan);
    EXPECT_TRUE(constants_.BoundsOf(Data({1, NAN, 2}, dtype)).may_be_nan);
    EXPECT_TRUE(constants_.BoundsOf(Data({1, -NAN, -INFINITY}, dtype)).may_be_nan);
  }
}

// Power iteration approaches the norm from below.
double LeastSpectralNorm(const Columns& columns, const std::vector<double>& scales) {
  std::vector<double> x(scales.size(), 1);
  double norm = 0;
  for (int round = 0; round < 50; ++round) {
    double squares = 0;
    for (double element : x) squares += element * element;
    for (auto [element, scale] : llvm::zip_equal(x, scales)) element *= scale / std::sqrt(squares);
    const std::vector<double> y = Times(x, columns);
    norm = std::sqrt(std::inner_product(y.begin(), y.end(), y.begin(), 0.0));
    for (auto [row, element] : llvm::enumerate(x)) {
      element = 0;
      for (auto [column, factor] : llvm::enumerate(y)) {
        const float weight = columns.matrix->values.At(row, columns.first + column * columns.step);
        element += scales[row] * weight * factor;
      }
    }
  }
  return norm;
}

TEST_F(ConstantsTest, BoundTheSpectralNormClosely) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): a test must repeat
  std::normal_distribution<double> normal;
  for (auto [depth, count] : {std::pair(1, 1), {2, 9}, {37, 5}, {13, 40}, {96, 32}}) {
    for (const double size : {1e-30, 1.0, 1e30}) {
      const int width = 2 * count + 3;
      std::vector<double> weights(depth * width);
      std::vector<double> scales(depth);
      for (double& weight : weights) weight = size * normal(random);
      for (double& scale : scales) scale = std::abs(normal(random));
      const Columns columns = {Matrix(weights, width), 3, 2, count};
      const double ratio =
          constants_.SpectralNorm(columns, scales) / LeastSpectralNorm(columns, scales);
      EXPECT_GE(ratio, 1) << depth << " by " << count;
      EXPECT_LE(ratio, 1.1) << depth << " by " << count;
    }
  }
}

}  // namespace
}  // namespace pliant::padding
