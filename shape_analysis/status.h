// How failures travel: a user's mistake is a status, a broken invariant is a check.
#ifndef PLIANT_SHAPE_ANALYSIS_STATUS_H_
#define PLIANT_SHAPE_ANALYSIS_STATUS_H_

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace pliant {

[[noreturn]] inline void ReportBug(const char* what, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: this is a bug in Pliant: %s\n", file, line, what);
  std::abort();
}

}  // namespace pliant

#define PLIANT_BUG(what) ::pliant::ReportBug(what, __FILE_NAME__, __LINE__)
#define PLIANT_CHECK(condition) ((condition) ? void() : PLIANT_BUG("expected " #condition))

#define PLIANT_RETURN_IF_ERROR(...)                                        \
  do {                                                                     \
    if (absl::Status pliant_status = (__VA_ARGS__); !pliant_status.ok()) { \
      return pliant_status;                                                \
    }                                                                      \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define PLIANT_PASTE_EXPANDED(a, b) a##b
#define PLIANT_PASTE(a, b) PLIANT_PASTE_EXPANDED(a, b)
#define PLIANT_ASSIGN_OR_RETURN_THROUGH(result, target, ...) \
  auto result = (__VA_ARGS__);                               \
  if (!result.ok()) return std::move(result).status();       \
  target = *std::move(result)
#define PLIANT_ASSIGN_OR_RETURN(target, ...) \
  PLIANT_ASSIGN_OR_RETURN_THROUGH(PLIANT_PASTE(pliant_result_, __LINE__), target, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

#endif  // PLIANT_SHAPE_ANALYSIS_STATUS_H_
