#include "compiler/jit/trusted_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/home_folder.h"
#include "shape_analysis/status.h"

namespace pliant::jit {
namespace {

namespace fs = std::filesystem;

fs::path PathFromEnvironment(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

// Whoever an access list lets write shows in the group's bits.
absl::Status CheckAccess(const struct stat& status, const fs::path& path) {
  if (status.st_uid != geteuid() && status.st_uid != 0) {
    return absl::PermissionDeniedError(
        absl::StrCat("'", path.string(), "' belongs to another user, who could put code there"));
  }
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return absl::PermissionDeniedError(
        absl::StrCat("other users may write to '", path.string(),
                     "', and could put code there; use `chmod go-w`, or a new folder"));
  }
  return absl::OkStatus();
}

absl::Status CreatePrivateFolders(const fs::path& folder) {
  fs::path partial;
  for (const fs::path& part : folder) {
    partial /= part;
    if (access(partial.c_str(), F_OK) == 0) continue;
    if (mkdir(partial.c_str(), 0700) != 0 && errno != EEXIST) return SystemError("create", folder);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SystemError(absl::string_view verb, const fs::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", verb, " '", path.string(), "'"));
}

absl::StatusOr<std::string> DefaultCacheFolder() {
  if (const fs::path own = PathFromEnvironment("PLIANT_CACHE_DIR"); !own.empty()) {
    return own.string();
  }
  if (const fs::path caches = PathFromEnvironment("XDG_CACHE_HOME"); caches.is_absolute()) {
    return (caches / "pliant").string();
  }
  std::error_code ignored;
  const fs::path home = PathFromEnvironment("HOME");
  if (home.is_absolute() && fs::is_directory(home, ignored)) {
    return (home / ".cache" / "pliant").string();
  }
  return absl::NotFoundError("HOME names no folder; set PLIANT_CACHE_DIR");
}

absl::Status RequireTrusted(const fs::path& path, fs::file_type type) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) != 0) return SystemError("read", path);
  const bool wants_folder = type == fs::file_type::directory;
  if (wants_folder ? !S_ISDIR(status.st_mode) : !S_ISREG(status.st_mode)) {
    return absl::DataLossError(
        absl::StrCat("'", path.string(), "' is not a ", wants_folder ? "folder" : "regular file"));
  }
  return CheckAccess(status, path);
}

absl::StatusOr<std::shared_ptr<const TrustedFolder>> TrustedFolder::Open(const std::string& name) {
  PLIANT_RETURN_IF_ERROR(CreatePrivateFolders(name));
  const int fd = open(name.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0) return SystemError("open", name);
  std::shared_ptr<const TrustedFolder> folder(new TrustedFolder(fd, name));
  struct stat status = {};
  if (fstat(fd, &status) != 0) return SystemError("open", name);
  PLIANT_RETURN_IF_ERROR(CheckAccess(status, name));
  return folder;
}

TrustedFolder::TrustedFolder(int fd, const std::string& name)
    : fd_(fd), name_(fs::path(name) / ""), path_(absl::StrCat("/proc/self/fd/", fd, "/")) {
  std::error_code ignored;
  if (!fs::is_directory(path_, ignored)) path_ = name_;  // /proc is not mounted.
}

TrustedFolder::~TrustedFolder() { close(fd_); }

std::string TrustedFolder::Reword(absl::string_view message) const {
  return absl::StrReplaceAll(message, {{path_.native(), name_.native()}});
}

absl::StatusOr<std::shared_ptr<const TrustedFolder>> OpenCacheFolder(const std::string& name) {
  PLIANT_ASSIGN_OR_RETURN(const std::string chosen, name.empty() ? DefaultCacheFolder() : name);
  PLIANT_ASSIGN_OR_RETURN(const std::string folder, ExpandHome(chosen));
  return TrustedFolder::Open(folder);
}

}  // namespace pliant::jit
