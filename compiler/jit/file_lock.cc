#include "compiler/jit/file_lock.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <set>
#include <thread>

#include "absl/strings/str_cat.h"
#include "compiler/jit/trusted_folder.h"
#include "shape_analysis/status.h"

namespace pliant::jit {
namespace {

constexpr std::chrono::milliseconds kPollInterval(10);

// A child of fork shares each flock, and would keep it after the death of its parent. So it closes
// these descriptors at once.
std::mutex descriptors_mutex;
std::set<int*>* descriptors = nullptr;

[[gnu::constructor]] void CloseDescriptorsInChildren() {
  descriptors = new std::set<int*>();
  pthread_atfork([] { descriptors_mutex.lock(); }, [] { descriptors_mutex.unlock(); },
                 [] {
                   for (int* fd : *descriptors) close(std::exchange(*fd, -1));
                   descriptors->clear();
                   descriptors_mutex.unlock();
                 });
}

bool IsStillNamed(int fd, const std::string& path) {
  struct stat opened = {};
  struct stat named = {};
  return fstat(fd, &opened) == 0 && lstat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

}  // namespace

absl::Status FileLock::Open() {
  const std::scoped_lock guard(descriptors_mutex);
  descriptors->insert(&fd_);
  fd_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
  return fd_ < 0 ? SystemError("lock", path_) : absl::OkStatus();
}

FileLock::~FileLock() {
  if (fd_ >= 0 && held_) {
    unlink(path_.c_str());
    flock(fd_, LOCK_UN);  // A child of vfork has the descriptor until it calls exec.
  }
  const std::scoped_lock guard(descriptors_mutex);
  descriptors->erase(&fd_);
  if (fd_ >= 0) close(fd_);
}

absl::StatusOr<std::unique_ptr<FileLock>> FileLock::Try(const std::string& path) {
  absl::StatusOr<std::unique_ptr<FileLock>> lock = Await(path, {});
  if (!absl::IsDeadlineExceeded(lock.status())) return lock;
  return absl::UnavailableError(absl::StrCat("another process holds '", path, "'"));
}

absl::StatusOr<std::unique_ptr<FileLock>> FileLock::Await(const std::string& path,
                                                          std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  std::unique_ptr<FileLock> lock(new FileLock(path));
  PLIANT_RETURN_IF_ERROR(lock->Open());
  while (flock(lock->fd_, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK && errno != EINTR) return SystemError("lock", path);
    if (std::chrono::steady_clock::now() >= deadline) {
      return absl::DeadlineExceededError(
          absl::StrCat("another process has held '", path, "' for too long"));
    }
    std::this_thread::sleep_for(kPollInterval);
  }
  lock->held_ = IsStillNamed(lock->fd_, path);
  if (lock->held_) return lock;
  // The holder has let go, and removed the file.
  if (patience.count() > 0) return Try(path);
  return absl::UnavailableError(absl::StrCat("another process has just held '", path, "'"));
}

}  // namespace pliant::jit
