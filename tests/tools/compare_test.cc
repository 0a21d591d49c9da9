#include "tools/compare.h"

#include <cmath>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/elements.h"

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

}  // namespace
}  // namespace pliant::tools
