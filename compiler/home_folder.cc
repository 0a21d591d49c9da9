#include "compiler/home_folder.h"

#include <pwd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"

namespace pliant {
namespace {

// Empty if it is not known.
std::filesystem::path HomeOf(const std::string& user) {
  if (user.empty()) {
    const char* home = secure_getenv("HOME");
    return home != nullptr ? home : "";
  }
  std::vector<char> strings(64 << 10);
  passwd entry = {};
  passwd* found = nullptr;
  getpwnam_r(user.c_str(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

}  // namespace

absl::StatusOr<std::string> ExpandHome(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t end = std::min(path.find('/'), path.size());
  const std::string user = path.substr(1, end - 1);
  const std::filesystem::path home = HomeOf(user);
  std::error_code ignored;
  if (home.is_absolute() && std::filesystem::is_directory(home, ignored)) {
    return home.string() + path.substr(end);
  }
  return absl::NotFoundError(absl::StrCat(
      "cannot find '", path, "': ",
      user.empty() ? "HOME names no folder" : absl::StrCat("no user '", user, "' has a home"),
      "; give a full path"));
}

}  // namespace pliant
