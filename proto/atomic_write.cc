#include "proto/atomic_write.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace pliant::proto {
namespace {

// These return 0, or the errno of the call that failed.

int WritePieces(int fd, absl::Span<const absl::string_view> pieces) {
  for (absl::string_view piece : pieces) {
    while (!piece.empty()) {
      const ssize_t written = write(fd, piece.data(), piece.size());
      if (written < 0 && errno != EINTR) return errno;
      if (written > 0) piece.remove_prefix(written);
    }
  }
  return 0;
}

int WriteInPlace(const std::string& path, absl::Span<const absl::string_view> pieces) {
  const int fd = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (fd < 0) return errno;
  const int error = WriteAll(fd, pieces);
  close(fd);
  return error;
}

// Gives a new file the owner and permissions of the one that it replaces, as far as is allowed.
void Inherit(int fd, const struct stat& old) {
  const bool same_group =
      fchown(fd, old.st_uid, old.st_gid) == 0 || fchown(fd, -1, old.st_gid) == 0;
  fchmod(fd, old.st_mode & (same_group ? 0777 : 0707));
}

int Replace(const std::filesystem::path& path, absl::Span<const absl::string_view> pieces,
            const struct stat* old = nullptr) {
  // mkstemp would ignore the umask, and a name made from `path` could be too long.
  static std::atomic<uint64_t> serial = 0;
  std::filesystem::path temporary;
  int fd = -1;
  do {
    temporary = path.parent_path() / absl::StrCat(".pliant-", getpid(), "-", serial++, ".tmp");
    fd = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666);
  } while (fd < 0 && errno == EEXIST);
  if (fd < 0) return errno;
  if (old != nullptr) Inherit(fd, *old);

  int error = WriteAll(fd, pieces);
  if (error == 0 && fsync(fd) != 0) error = errno;
  if (close(fd) != 0 && error == 0) error = errno;
  if (error == 0 && rename(temporary.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(temporary.c_str());
  return error;
}

int Write(const std::string& path, absl::Span<const absl::string_view> pieces) {
  struct stat existing = {};
  if (stat(path.c_str(), &existing) != 0) return Replace(path, pieces);
  if (!S_ISREG(existing.st_mode)) return WriteInPlace(path, pieces);
  std::error_code error;
  const std::filesystem::path target = std::filesystem::canonical(path, error);
  return error ? error.value() : Replace(target, pieces, &existing);
}

}  // namespace

int WriteAll(int fd, absl::Span<const absl::string_view> pieces) {
  // Both signals go to the thread that writes, so they can be held back and then discarded.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGXFSZ);
  sigaddset(&signals, SIGPIPE);
  sigset_t host_mask;
  pthread_sigmask(SIG_BLOCK, &signals, &host_mask);
  const int error = WritePieces(fd, pieces);
  if (error == EFBIG || error == EPIPE) {
    sigdelset(&signals, error == EFBIG ? SIGPIPE : SIGXFSZ);
    const timespec no_wait = {};
    sigtimedwait(&signals, nullptr, &no_wait);
  }
  pthread_sigmask(SIG_SETMASK, &host_mask, nullptr);
  return error;
}

absl::Status WriteAtomically(const std::string& path, absl::Span<const absl::string_view> pieces) {
  const int error = Write(path, pieces);
  if (error == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(error, absl::StrCat("cannot write '", path, "'"));
}

}  // namespace pliant::proto
