// A number of bytes as users write it.
#ifndef PLIANT_RAL_BYTE_SIZE_H_
#define PLIANT_RAL_BYTE_SIZE_H_

#include <cstdint>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/string_view.h"

namespace pliant::ral {

// A positive whole number, which K, M, G or T may follow. Each is 1,024 of the one before.
inline std::optional<int64_t> ParseBytes(absl::string_view text) {
  const char last = text.empty() ? '0' : absl::ascii_toupper(text.back());
  const size_t unit = absl::string_view("KMGT").find(last);
  const int shift = unit == absl::string_view::npos ? 0 : 10 * (unit + 1);
  int64_t count = 0;
  const bool is_valid =
      absl::SimpleAtoi(text.substr(0, text.size() - (shift > 0 ? 1 : 0)), &count) && count > 0 &&
      count <= INT64_MAX >> shift;
  return is_valid ? std::optional(count << shift) : std::nullopt;
}

}  // namespace pliant::ral

#endif  // PLIANT_RAL_BYTE_SIZE_H_
