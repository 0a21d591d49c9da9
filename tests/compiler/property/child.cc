#include "tests/compiler/property/child.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"

namespace pliant::property {
namespace {

// Ends a compiler or a kernel that does not halt.
constexpr rlim_t kMostCpuSeconds = 120;

}  // namespace

struct Child::Report {
  Progress progress;
  char failure[1 << 12];
  char counts[1 << 14];  // Lines of a number and a name
};

Child::Child(const Trial& trial) {
  void* const shared =
      mmap(nullptr, sizeof(Report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  PLIANT_CHECK(shared != MAP_FAILED);
  report_ = new (shared) Report{};
  pid_ = fork();
  PLIANT_CHECK(pid_ >= 0);
  if (pid_ != 0) return;

  const rlimit cpu = {kMostCpuSeconds, kMostCpuSeconds + 1};
  const rlimit core = {0, 0};
  setrlimit(RLIMIT_CPU, &cpu);
  setrlimit(RLIMIT_CORE, &core);
  Counts counts;
  const absl::Status status = Run(trial, report_->progress, counts);
  if (!status.ok()) status.ToString().copy(report_->failure, sizeof(Report::failure) - 1);
  std::string lines;
  for (const auto& [name, count] : counts) absl::StrAppend(&lines, count, " ", name, "\n");
  lines.copy(report_->counts, sizeof(Report::counts) - 1);
  _exit(0);
}

Child::~Child() { munmap(report_, sizeof(Report)); }

Verdict Child::Wait() {
  int status = 0;
  PLIANT_CHECK(waitpid(pid_, &status, 0) == pid_);
  Verdict verdict = {report_->failure, report_->progress};
  if (WIFSIGNALED(status)) {
    verdict.failure = absl::StrCat("the process died: ", strsignal(WTERMSIG(status)));
  } else if (WEXITSTATUS(status) != 0) {
    verdict.failure = absl::StrCat("the process ended with status ", WEXITSTATUS(status));
  }
  std::istringstream lines(report_->counts);
  int64_t count = 0;
  for (std::string name; std::getline(lines >> count >> std::ws, name);)
    verdict.counts[name] = count;
  return verdict;
}

}  // namespace pliant::property
