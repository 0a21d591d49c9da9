#include "tools/flags.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace pliant::tools {
namespace {

constexpr absl::string_view kUsagePayload = "pliant/usage";

const Flag* Find(absl::Span<const Flag> flags, absl::string_view name) {
  for (const Flag& flag : flags) {
    if (name == flag.name || (!name.empty() && name == flag.alias)) return &flag;
  }
  return nullptr;
}

absl::string_view NameIn(absl::string_view word) { return word.substr(0, word.find('=')); }

std::string Usage(const Flag& flag) {
  if (!flag.implied.empty()) return absl::StrCat(flag.name, "[=", flag.value, "]");
  return absl::StrCat(flag.name, flag.value.empty() ? "" : " ", flag.value);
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
  constexpr size_t kHelpColumn = 28;
  constexpr size_t kWidth = 80;
  std::string text;
  for (const Flag& flag : flags) {
    std::string line = absl::StrCat("  ", flag.alias, flag.alias.empty() ? "" : ", ", Usage(flag));
    bool line_is_full = line.size() + 2 > kHelpColumn;
    for (const absl::string_view word : absl::StrSplit(flag.help, ' ')) {
      if (line_is_full || line.size() + 1 + word.size() > kWidth) {
        absl::StrAppend(&text, line, "\n");
        line.clear();
        line_is_full = false;
      }
      line.resize(std::max(line.size() + 1, kHelpColumn), ' ');
      absl::StrAppend(&line, word);
    }
    absl::StrAppend(&text, line, "\n");
  }
  return text;
}

absl::StatusOr<Arguments> Arguments::Parse(absl::Span<const std::string> words,
                                           absl::Span<const Flag> flags) {
  Arguments arguments;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == "--") {
      arguments.operands_.insert(arguments.operands_.end(), words.begin() + i + 1, words.end());
      break;
    }
    if (word.size() < 2 || word[0] != '-') {
      arguments.operands_.push_back(word);
      continue;
    }
    const absl::string_view name = NameIn(word);
    const Flag* flag = Find(flags, name);
    if (flag == nullptr) return UsageError(absl::StrCat("unknown flag '", name, "'"));

    const bool is_switch = flag->value.empty();
    std::string value;
    if (name.size() < word.size()) {
      if (is_switch) return UsageError(absl::StrCat(name, " takes no value"));
      value = word.substr(name.size() + 1);
    } else if (!flag->implied.empty()) {
      value = std::string(flag->implied);
    } else if (!is_switch && i + 1 < words.size() && !Find(flags, NameIn(words[i + 1]))) {
      value = words[++i];
    }
    if (!is_switch && value.empty()) {
      return UsageError(absl::StrCat(name, " needs a value: ", Usage(*flag)));
    }
    std::vector<std::string>& values = arguments.values_[std::string(flag->name)];
    if (!values.empty() && !is_switch && !flag->repeatable) {
      return UsageError(absl::StrCat(name, " is given more than once"));
    }
    values.push_back(std::move(value));
  }
  return arguments;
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
  const char last = text->empty() ? '0' : absl::ascii_toupper(text->back());
  const size_t unit = absl::string_view("KMGT").find(last);
  const int shift = unit == absl::string_view::npos ? 0 : 10 * (unit + 1);
  int64_t count = 0;
  if (absl::SimpleAtoi(text->substr(0, text->size() - (shift > 0 ? 1 : 0)), &count) && count > 0 &&
      count <= INT64_MAX >> shift) {
    return count << shift;
  }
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
