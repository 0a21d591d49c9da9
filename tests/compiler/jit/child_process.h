// A part of a test that runs in a process of its own.
#ifndef PLIANT_TESTS_COMPILER_JIT_CHILD_PROCESS_H_
#define PLIANT_TESTS_COMPILER_JIT_CHILD_PROCESS_H_

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <functional>
#include <utility>

#include "gtest/gtest.h"
#include "shape_analysis/status.h"

namespace pliant {

class ChildProcess {
 public:
  explicit ChildProcess(const std::function<void()>& body) {
    std::fflush(nullptr);
    pid_ = fork();
    PLIANT_CHECK(pid_ >= 0);
    if (pid_ > 0) return;
    body();
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  ChildProcess(const ChildProcess&) = delete;
  ~ChildProcess() { Kill(); }

  // Waits for it. True if it ran to its end, and all that it expected held.
  bool Passes() {
    int status = -1;
    waitpid(std::exchange(pid_, 0), &status, 0);
    return status == 0;
  }

  void Kill() {
    if (pid_ == 0) return;
    kill(pid_, SIGKILL);
    waitpid(std::exchange(pid_, 0), nullptr, 0);
  }

 private:
  pid_t pid_;
};

// Lets one process wait for another.
class Semaphore {
 public:
  Semaphore() { PLIANT_CHECK(pipe(ends_) == 0); }
  Semaphore(const Semaphore&) = delete;
  ~Semaphore() {
    close(ends_[0]);
    close(ends_[1]);
  }

  void Post(char message = ' ') const { PLIANT_CHECK(write(ends_[1], &message, 1) == 1); }
  char Wait() const {
    char message = 0;
    PLIANT_CHECK(read(ends_[0], &message, 1) == 1);
    return message;
  }

 private:
  int ends_[2] = {};
};

// For a ChildProcess. A write past the limit raises SIGXFSZ, which is left to kill.
inline void LimitFileSize(rlim_t bytes) {
  std::signal(SIGXFSZ, SIG_DFL);
  const rlimit limit = {bytes, bytes};
  PLIANT_CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

}  // namespace pliant

#endif  // PLIANT_TESTS_COMPILER_JIT_CHILD_PROCESS_H_
