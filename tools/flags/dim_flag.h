// The value of --dim.
#ifndef PLIANT_TOOLS_FLAGS_DIM_FLAG_H_
#define PLIANT_TOOLS_FLAGS_DIM_FLAG_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace pliant::tools {

// NAME=N, NAME=N,N,... or NAME=MIN..MAX. The name may contain '='.
struct DimFlag {
  std::string name;
  std::vector<int64_t> sizes;  // Never empty, and none negative. For a range, its two ends.
  bool is_range = false;
};

// A name may occur once with a range and once with sizes. Every failure is a UsageError.
absl::StatusOr<std::vector<DimFlag>> ParseDimFlags(absl::Span<const std::string> values);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_FLAGS_DIM_FLAG_H_
