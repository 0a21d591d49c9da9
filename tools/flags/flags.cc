#include "tools/flags/flags.h"

#define CXXOPTS_NO_REGEX  // std::regex overflows the stack on a long argument.
#include <cmath>
#include <cxxopts.hpp>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "ral/byte_size.h"

namespace pliant::tools {
namespace {

constexpr absl::string_view kUsagePayload = "pliant/usage";

cxxopts::Options Declare(absl::Span<const Flag> flags) {
  cxxopts::Options options("");
  options.custom_help("").set_width(80);
  for (const Flag& flag : flags) {
    const auto value = flag.value.empty() ? cxxopts::value<bool>() : cxxopts::value<std::string>();
    if (!flag.implied.empty()) value->implicit_value(std::string(flag.implied));
    options.add_option("", std::string(absl::ClippedSubstr(flag.alias, 1)),
                       std::string(flag.name.substr(2)), std::string(flag.help), value,
                       std::string(flag.value));
  }
  return options;
}

// Null unless `word` is one of `flags`, with or without its value.
const Flag* Find(absl::Span<const Flag> flags, absl::string_view word) {
  const absl::string_view name = word.substr(0, word.find('='));
  for (const Flag& flag : flags) {
    if (name == flag.name || (!name.empty() && name == flag.alias)) return &flag;
  }
  return nullptr;
}

absl::Status WrongValue(absl::string_view flag, absl::string_view wanted, absl::string_view given) {
  return UsageError(absl::StrCat(flag, " takes ", wanted, ", not '", given, "'"));
}

}  // namespace

absl::Status UsageError(absl::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kUsagePayload, absl::Cord());
  return status;
}

bool IsUsageError(const absl::Status& status) {
  return status.GetPayload(kUsagePayload).has_value();
}

std::string DescribeFlags(absl::Span<const Flag> flags) {
  std::string text = Declare(flags).help({}, /*print_usage=*/false);
  // The library's way to show an optional value has a space, which would make it an operand.
  for (const Flag& flag : flags) {
    const std::string theirs = absl::StrCat(" [=", flag.value, "(=", flag.implied, ")]");
    absl::StrReplaceAll({{theirs, absl::StrCat("[=", flag.value, "]")}}, &text);
  }
  return absl::StrReplaceAll(text, {{"\n\n", ""}, {" \n", "\n"}});
}

absl::StatusOr<Arguments> Arguments::Parse(absl::Span<const std::string> words,
                                           absl::Span<const Flag> flags) try {
  std::vector<const char*> argv = {"pliant"};
  for (const std::string& word : words) {
    // The library's error for this would not name the flag.
    const Flag* flag = Find(flags, word);
    if (flag != nullptr && flag->value.empty() && word.find('=') != std::string::npos) {
      return UsageError(absl::StrCat(flag->name, " takes no value"));
    }
    argv.push_back(word.c_str());
  }
  const cxxopts::ParseResult parsed = Declare(flags).parse(std::ssize(argv), argv.data());

  Arguments arguments;
  arguments.operands_ = parsed.unmatched();
  // These are mistakes that the library lets through.
  for (const cxxopts::KeyValue& given : parsed.arguments()) {
    const std::string name = "--" + given.key();
    const Flag& flag = *Find(flags, name);
    if (given.value().empty() || Find(flags, given.value()) != nullptr) {
      return UsageError(absl::StrCat(name, " needs a value: ", flag.value));
    }
    if (arguments.Has(name) && !flag.value.empty() && !flag.repeatable) {
      return UsageError(name + " is given more than once");
    }
    arguments.values_[name].push_back(given.value());
  }
  return arguments;
} catch (const cxxopts::exceptions::parsing& error) {
  return UsageError(absl::StrReplaceAll(error.what(), {{"‘", "'"}, {"’", "'"}}));
}

absl::StatusOr<std::string> Arguments::OnlyOperand(absl::string_view what) const {
  if (operands_.empty()) return UsageError(absl::StrCat(what, " is missing"));
  if (operands_.size() > 1) {
    return UsageError(
        absl::StrCat("expected one ", what, ", but got '", absl::StrJoin(operands_, "', '"), "'"));
  }
  return operands_[0];
}

absl::Span<const std::string> Arguments::Values(absl::string_view flag) const {
  const auto found = values_.find(flag);
  if (found == values_.end()) return {};
  return found->second;
}

std::optional<std::string> Arguments::Text(absl::string_view flag) const {
  if (!Has(flag)) return std::nullopt;
  return Values(flag).back();
}

absl::StatusOr<std::optional<int64_t>> Arguments::Integer(absl::string_view flag, int64_t min,
                                                          int64_t max) const {
  const std::optional<std::string> text = Text(flag);
  if (!text) return std::nullopt;
  int64_t value = 0;
  if (absl::SimpleAtoi(*text, &value) && min <= value && value <= max) return value;
  return WrongValue(flag, absl::StrCat("a whole number from ", min, " to ", max), *text);
}

absl::StatusOr<std::optional<double>> Arguments::PositiveNumber(absl::string_view flag) const {
  const std::optional<std::string> text = Text(flag);
  if (!text) return std::nullopt;
  double value = 0;
  if (absl::SimpleAtod(*text, &value) && std::isfinite(value) && value > 0) return value;
  return WrongValue(flag, "a positive number", *text);
}

absl::StatusOr<std::optional<int64_t>> Arguments::Bytes(absl::string_view flag) const {
  const std::optional<std::string> text = Text(flag);
  if (!text) return std::nullopt;
  if (const std::optional<int64_t> bytes = ral::ParseBytes(*text)) return bytes;
  return WrongValue(flag, "a positive whole number, which K, M, G or T may follow", *text);
}

absl::StatusOr<std::optional<size_t>> Arguments::Choice(
    absl::string_view flag, absl::Span<const absl::string_view> choices) const {
  const std::optional<std::string> text = Text(flag);
  if (!text) return std::nullopt;
  for (size_t i = 0; i < choices.size(); ++i) {
    if (choices[i] == *text) return i;
  }
  return WrongValue(flag, absl::StrCat("one of ", absl::StrJoin(choices, ", ")), *text);
}

}  // namespace pliant::tools
