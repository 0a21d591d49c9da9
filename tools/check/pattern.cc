// Matches the patterns of a case's expect.txt, with PCRE2.
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>

#include "absl/strings/str_cat.h"
#include "tools/check/case_folder.h"

namespace pliant::tools {
namespace {

PCRE2_SPTR Bytes(absl::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

absl::Status PatternError(absl::string_view pattern, int code) {
  PCRE2_UCHAR reason[256] = {};
  pcre2_get_error_message(code, reason, sizeof(reason));
  return absl::InvalidArgumentError(absl::StrCat("cannot use the pattern '", pattern,
                                                 "': ", reinterpret_cast<const char*>(reason)));
}

}  // namespace

absl::StatusOr<bool> ContainsPattern(absl::string_view text, absl::string_view pattern) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(Bytes(pattern), pattern.size(), PCRE2_CASELESS, &error, &offset, nullptr),
      pcre2_code_free);
  if (code == nullptr) return PatternError(pattern, error);
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int result = pcre2_match(code.get(), Bytes(text), text.size(), 0, 0, match.get(), nullptr);
  if (result < 0 && result != PCRE2_ERROR_NOMATCH) return PatternError(pattern, result);
  return result >= 0;
}

}  // namespace pliant::tools
