// Where the cache is, and whether machine code from there may be run.
#ifndef PLIANT_COMPILER_JIT_TRUSTED_FOLDER_H_
#define PLIANT_COMPILER_JIT_TRUSTED_FOLDER_H_

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace pliant::jit {

// "cannot VERB 'PATH'", with the reason that errno gives.
absl::Status SystemError(absl::string_view verb, const std::filesystem::path& path);

// From $PLIANT_CACHE_DIR, $XDG_CACHE_HOME or $HOME.
absl::StatusOr<std::string> DefaultCacheFolder();

// Fails unless `path` is of `type`, and nobody but this user and root owns it or may write to it.
// A link is not followed.
absl::Status RequireTrusted(const std::filesystem::path& path, std::filesystem::file_type type);

// A folder that meets RequireTrusted.
class TrustedFolder {
 public:
  // Creates it and its parents, for this user alone, if they are missing.
  static absl::StatusOr<std::shared_ptr<const TrustedFolder>> Open(const std::string& name);

  TrustedFolder(const TrustedFolder&) = delete;
  ~TrustedFolder();

  // Leads to the folder that was checked, even if somebody who may write to a parent swaps it.
  const std::filesystem::path& path() const { return path_; }

  // Puts the name that the user knows in place of path().
  std::string Reword(absl::string_view message) const;

 private:
  TrustedFolder(int fd, const std::string& name);

  int fd_;
  std::filesystem::path name_;
  std::filesystem::path path_;
};

// Opens the folder that the user names, or with "" the default one.
absl::StatusOr<std::shared_ptr<const TrustedFolder>> OpenCacheFolder(const std::string& name);

}  // namespace pliant::jit

#endif  // PLIANT_COMPILER_JIT_TRUSTED_FOLDER_H_
