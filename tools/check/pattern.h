// Regular expressions in the syntax of Perl and Python, look-behind included.
#ifndef PLIANT_TOOLS_CHECK_PATTERN_H_
#define PLIANT_TOOLS_CHECK_PATTERN_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace pliant::tools {

// Whether `pattern` matches some part of `text`, ignoring case. Fails if it is malformed.
absl::StatusOr<bool> ContainsPattern(absl::string_view text, absl::string_view pattern);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_CHECK_PATTERN_H_
