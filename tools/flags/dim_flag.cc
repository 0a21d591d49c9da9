// Parses the values of --dim.
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "shape_analysis/status.h"
#include "tools/flags/flags.h"

namespace pliant::tools {
namespace {

absl::StatusOr<DimFlag> ParseDimFlag(const std::string& text) {
  const auto wrong = [&](absl::string_view why) {
    return UsageError(absl::StrCat("--dim ", text, ": ", why));
  };
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0) {
    return wrong("expected a name, '=' and a size, as in --dim batch=1");
  }
  const std::string sizes = text.substr(equals + 1);
  DimFlag dim = {.name = text.substr(0, equals), .is_range = absl::StrContains(sizes, "..")};
  for (const absl::string_view size : absl::StrSplit(sizes, dim.is_range ? ".." : ",")) {
    if (!absl::SimpleAtoi(size, &dim.sizes.emplace_back()) || dim.sizes.back() < 0) {
      return wrong(absl::StrCat("'", size, "' is not a size, which is a whole number from 0 up"));
    }
  }
  if (dim.is_range && (dim.sizes.size() != 2 || dim.sizes[0] > dim.sizes[1])) {
    return wrong("a range is MIN..MAX, with the smaller size first");
  }
  return dim;
}

}  // namespace

absl::StatusOr<std::vector<DimFlag>> ParseDimFlags(absl::Span<const std::string> values) {
  std::vector<DimFlag> dims;
  for (const std::string& value : values) {
    PLIANT_ASSIGN_OR_RETURN(DimFlag dim, ParseDimFlag(value));
    for (const DimFlag& earlier : dims) {
      if (earlier.name == dim.name && earlier.is_range == dim.is_range) {
        return UsageError(absl::StrCat("--dim ", dim.name, " is given more than once"));
      }
    }
    dims.push_back(std::move(dim));
  }
  return dims;
}

}  // namespace pliant::tools
