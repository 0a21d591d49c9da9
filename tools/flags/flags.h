// A command's flags as a table, and their values as checked numbers and choices. cxxopts does the
// parsing and lays out the help. Only flags.cc includes it, because it is slow to compile.
#ifndef PLIANT_TOOLS_FLAGS_FLAGS_H_
#define PLIANT_TOOLS_FLAGS_FLAGS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace pliant::tools {

// A mistake in the command line itself, which ends the program with status 2 rather than 1.
absl::Status UsageError(absl::string_view message);

bool IsUsageError(const absl::Status& status);

struct Flag {
  absl::string_view name;   // With its dashes
  absl::string_view value;  // What the help calls its value. Empty for a switch.
  absl::string_view help;
  bool repeatable = false;
  absl::string_view alias;  // Another spelling, such as "-o"
  // If not empty, the value of the bare flag. Any other must then follow `=`, as `--flag=value`.
  absl::string_view implied;
};

// The part of a help text that lists `flags`.
std::string DescribeFlags(absl::Span<const Flag> flags);

// Flags are asked for by Flag::name. Every failure is a UsageError.
class Arguments {
 public:
  // Accepts `--flag value` and `--flag=value` among the operands, and only operands after `--`.
  static absl::StatusOr<Arguments> Parse(absl::Span<const std::string> words,
                                         absl::Span<const Flag> flags);

  const std::vector<std::string>& operands() const { return operands_; }
  // Fails unless there is exactly one, which the message calls `what`.
  absl::StatusOr<std::string> OnlyOperand(absl::string_view what) const;

  bool Has(absl::string_view flag) const { return values_.contains(flag); }
  absl::Span<const std::string> Values(absl::string_view flag) const;

  // These are absent if the flag was not given.
  std::optional<std::string> Text(absl::string_view flag) const;
  absl::StatusOr<std::optional<int64_t>> Integer(absl::string_view flag, int64_t min,
                                                 int64_t max) const;
  absl::StatusOr<std::optional<double>> PositiveNumber(absl::string_view flag) const;
  // A positive number, which K, M, G or T may follow.
  absl::StatusOr<std::optional<int64_t>> Bytes(absl::string_view flag) const;
  // The position of the flag's value in `choices`.
  absl::StatusOr<std::optional<size_t>> Choice(absl::string_view flag,
                                               absl::Span<const absl::string_view> choices) const;

 private:
  std::vector<std::string> operands_;
  std::map<std::string, std::vector<std::string>, std::less<>> values_;
};

// The value of --dim: NAME=N, NAME=N,N,... or NAME=MIN..MAX. The name may contain '='.
struct DimFlag {
  std::string name;
  std::vector<int64_t> sizes;  // Never empty, and none negative. For a range, its two ends.
  bool is_range = false;
};

// A name may occur once with a range and once with sizes. Every failure is a UsageError.
absl::StatusOr<std::vector<DimFlag>> ParseDimFlags(absl::Span<const std::string> values);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_FLAGS_FLAGS_H_
