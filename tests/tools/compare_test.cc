#include "tools/tensors/compare.h"

#include <cmath>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/tensors/elements.h"

namespace pliant::tools {
namespace {

Tensor Make(DType dtype, absl::Span<const int64_t> dims, absl::Span<const double> values) {
  Tensor tensor = *Tensor::Allocate(dtype, dims);
  for (size_t i = 0; i < values.size(); ++i) SetElement(tensor, i, values[i]);
  return tensor;
}

TEST(Compare, ToleranceFollowsTheType) {
  const struct {
    DType dtype;
    double actual;
    double expected;
    bool matches;
  } cases[] = {
      {DType::kFloat32, 9e-5, 0, true},
      {DType::kFloat32, 2e-4, 0, false},
      {DType::kFloat64, 1000.9, 1000, true},
      {DType::kFloat64, 1001.1, 999.9, false},
      {DType::kFloat16, 1.015, 1, true},
      {DType::kFloat16, 1.03, 1, false},
      {DType::kBFloat16, 1.07, 1, true},
      {DType::kBFloat16, 1.1, 1, false},
      {DType::kFloat32, NAN, NAN, true},
      {DType::kFloat32, NAN, 0, false},
      {DType::kFloat32, 0, NAN, false},
      {DType::kFloat32, INFINITY, INFINITY, true},
      {DType::kFloat32, 1e38, INFINITY, false},
      {DType::kFloat32, -INFINITY, INFINITY, false},
      {DType::kInt32, 100000, 100000, true},
      {DType::kInt32, 100001, 100000, false},
      {DType::kBool, 1, 1, true},
      {DType::kBool, 0, 1, false},
  };
  for (const auto& [dtype, actual, expected, matches] : cases) {
    EXPECT_EQ(Compare(Make(dtype, {}, {actual}).view(), Make(dtype, {}, {expected}).view()).ok(),
              matches)
        << DTypeName(dtype) << ' ' << actual << ' ' << expected;
  }
}

TEST(Compare, SeesTheLowBitsOfLargeIntegers) {
  const int64_t values[] = {INT64_MAX, INT64_MAX - 1};
  EXPECT_FALSE(
      Compare({DType::kInt64, {}, &values[0], 8}, {DType::kInt64, {}, &values[1], 8}).ok());
}

TEST(Compare, SaysWhatDiffers) {
  const Tensor actual = Make(DType::kFloat32, {2, 2}, {0, 1, 2.5, 3.25});
  const Tensor expected = Make(DType::kFloat32, {2, 2}, {0, 1, 2, 3});
  EXPECT_EQ(Compare(actual.view(), expected.view()).status().message(),
            "differs in 2 of 4 values, first at [1, 0]: got 2.5, expected 2");
  EXPECT_EQ(*Compare(actual.view(), expected.view(), Tolerance{.absolute = 0.5}), 0.5);
  EXPECT_EQ(Compare(Make(DType::kFloat32, {4}, {}).view(), expected.view()).status().message(),
            "is float32[4], expected float32[2, 2]");
}

std::vector<double> Measure(absl::Span<const double> actual, absl::Span<const double> expected) {
  const int64_t dims[] = {std::ssize(actual)};
  const Deviation found = *MeasureDeviation(Make(DType::kFloat64, dims, actual).view(),
                                            Make(DType::kFloat64, dims, expected).view());
  return {found.greatest, found.relative_rms, found.cosine};
}

auto Are(double greatest, double relative_rms, double cosine) {
  return testing::Pointwise(testing::DoubleEq(), {greatest, relative_rms, cosine});
}

TEST(MeasureDeviation, GivesTheErrorsAndTheCosine) {
  EXPECT_THAT(Measure({4, 3}, {3, 4}), Are(1, std::sqrt(2) / 5, 24.0 / 25));
  EXPECT_THAT(Measure({-6, -8}, {3, 4}), Are(12, 3, -1));
  EXPECT_THAT(Measure({2e300}, {1e300}), Are(1e300, 1, 1));
}

TEST(MeasureDeviation, IsDefinedForZerosAndNothing) {
  EXPECT_THAT(Measure({}, {}), Are(0, 0, 1));
  EXPECT_THAT(Measure({0}, {0}), Are(0, 0, 1));
  EXPECT_THAT(Measure({0}, {2}), Are(2, 1, 0));
  EXPECT_THAT(Measure({2}, {0}), Are(2, INFINITY, 0));
}

TEST(MeasureDeviation, LeavesOutOnlyTheInfinitiesAndNansThatBothHave) {
  EXPECT_THAT(Measure({NAN, -INFINITY, 3}, {NAN, -INFINITY, 2}), Are(1, 0.5, 1));
  EXPECT_THAT(Measure({NAN, 1}, {1, 1}), Are(INFINITY, INFINITY, 0));
  EXPECT_THAT(Measure({-INFINITY}, {INFINITY}), Are(INFINITY, INFINITY, 0));
}

TEST(MeasureDeviation, NeedsTheSameDims) {
  EXPECT_EQ(MeasureDeviation(Make(DType::kInt64, {1}, {1}).view(),
                             Make(DType::kInt64, {2}, {1, 2}).view())
                .status()
                .message(),
            "is int64[1], expected int64[2]");
}

}  // namespace
}  // namespace pliant::tools
