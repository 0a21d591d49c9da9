#include "tools/tensors/compare.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"
#include "tools/tensors/elements.h"

namespace pliant::tools {
namespace {

Tolerance DefaultTolerance(DType dtype) {
  if (dtype == DType::kFloat16) return {1e-2, 1e-2};
  if (dtype == DType::kBFloat16) return {4e-2, 4e-2};
  return {1e-3, 1e-4};
}

// Absent if the elements do not match.
std::optional<double> Difference(const TensorView& actual, const TensorView& expected,
                                 int64_t position, Tolerance tolerance) {
  if (expected.dtype == DType::kInt64 || expected.dtype == DType::kUInt64) {
    // A double would lose the low bits.
    const bool equal =
        actual.elements<uint64_t>()[position] == expected.elements<uint64_t>()[position];
    return equal ? std::optional(0.0) : std::nullopt;
  }
  const double got = ElementValue(actual, position);
  const double want = ElementValue(expected, position);
  if (got == want || (std::isnan(got) && std::isnan(want))) return 0;
  const double difference = std::abs(got - want);
  if (IsFloat(expected.dtype) && std::isfinite(difference) &&
      difference <= tolerance.absolute + tolerance.relative * std::abs(want)) {
    return difference;
  }
  return std::nullopt;
}

std::string IndexText(absl::Span<const int64_t> dims, int64_t position) {
  std::vector<int64_t> index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; position /= dims[axis]) {
    index[axis] = position % dims[axis];
  }
  return DimsToString(index);
}

absl::Status CheckSameType(const TensorView& actual, const TensorView& expected) {
  if (actual.dtype == expected.dtype && actual.dims == expected.dims) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("is ", TypeText(actual), ", expected ", TypeText(expected)));
}

}  // namespace

absl::StatusOr<double> Compare(const TensorView& actual, const TensorView& expected,
                               std::optional<Tolerance> tolerance) {
  PLIANT_RETURN_IF_ERROR(CheckSameType(actual, expected));
  const Tolerance allowed = tolerance.value_or(DefaultTolerance(expected.dtype));
  const int64_t count = expected.bytes / ElementBytes(expected.dtype);
  double greatest = 0;
  int64_t wrong = 0;
  int64_t first = 0;
  for (int64_t position = 0; position < count; ++position) {
    if (const std::optional<double> difference = Difference(actual, expected, position, allowed)) {
      greatest = std::max(greatest, *difference);
    } else if (wrong++ == 0) {
      first = position;
    }
  }
  if (wrong == 0) return greatest;
  return absl::FailedPreconditionError(absl::StrCat(
      "differs in ", wrong, " of ", count, " values, first at ", IndexText(expected.dims, first),
      ": got ", ElementText(actual, first), ", expected ", ElementText(expected, first)));
}

absl::StatusOr<Deviation> MeasureDeviation(const TensorView& actual, const TensorView& expected) {
  PLIANT_RETURN_IF_ERROR(CheckSameType(actual, expected));
  // The square of a float64 needs the wider exponent.
  long double greatest = 0;
  long double difference_squares = 0;
  long double actual_squares = 0;
  long double expected_squares = 0;
  long double products = 0;
  const int64_t count = expected.bytes / ElementBytes(expected.dtype);
  for (int64_t position = 0; position < count; ++position) {
    const long double got = ElementValue(actual, position);
    const long double want = ElementValue(expected, position);
    if (!std::isfinite(got) || !std::isfinite(want)) {
      if (got == want || (std::isnan(got) && std::isnan(want))) continue;
      return Deviation{INFINITY, INFINITY, 0};
    }
    greatest = std::max(greatest, std::abs(got - want));
    difference_squares += (got - want) * (got - want);
    actual_squares += got * got;
    expected_squares += want * want;
    products += got * want;
  }
  if (greatest == 0) return Deviation();
  const long double lengths = std::sqrt(actual_squares * expected_squares);
  return Deviation{static_cast<double>(greatest),
                   static_cast<double>(std::sqrt(difference_squares / expected_squares)),
                   static_cast<double>(lengths > 0 ? products / lengths : 0)};
}

}  // namespace pliant::tools
