#include "tools/compare.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tools/elements.h"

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

}  // namespace

absl::StatusOr<double> Compare(const TensorView& actual, const TensorView& expected,
                               std::optional<Tolerance> tolerance) {
  if (actual.dtype != expected.dtype || actual.dims != expected.dims) {
    return absl::FailedPreconditionError(
        absl::StrCat("is ", TypeText(actual), ", expected ", TypeText(expected)));
  }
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

}  // namespace pliant::tools
