#include "compiler/forked_compile.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <new>
#include <sstream>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "llvm/Support/ErrorHandling.h"
#include "proto/address_space.h"
#include "proto/atomic_write.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

// The child sends messages, each a Head and then its bytes. The last three kinds end the exchange.
enum class Kind : uint32_t { kStage, kExplanation, kProgram, kWeights, kError, kOutOfMemory };

struct Head {
  Kind kind;
  absl::StatusCode code;  // Of a kError
  uint64_t bytes;
};

// ---- The child

int to_parent = -1;

// Allocates nothing.
void Send(Kind kind, absl::string_view bytes = {}, absl::StatusCode code = {}) {
  const Head head = {kind, code, bytes.size()};
  const absl::string_view head_bytes(reinterpret_cast<const char*>(&head), sizeof(head));
  if (proto::WriteAll(to_parent, {head_bytes, bytes}) != 0) _exit(1);
}

[[noreturn]] void ReportOutOfMemory() {
  Send(Kind::kOutOfMemory);
  _exit(1);
}

// Neither returns nor throws into the host's code, and runs none of its exit handlers.
[[noreturn]] void RunChild(CompileFunction compile, const CompileOptions& given) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(SIGABRT, SIG_DFL);  // abort() unblocks it.
  std::set_new_handler(ReportOutOfMemory);
  llvm::remove_bad_alloc_error_handler();
  llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { ReportOutOfMemory(); });

  CompileOptions options = given;
  std::ostringstream explanation;
  if (given.explain != nullptr) options.explain = &explanation;
  if (given.progress) options.progress = [](absl::string_view stage) { Send(Kind::kStage, stage); };
  const absl::StatusOr<proto::Artifact> artifact = compile(options);
  if (given.explain != nullptr) Send(Kind::kExplanation, explanation.str());
  // This also refuses a program that the parent could not parse.
  const absl::Status status =
      artifact.ok() ? proto::CheckProgram(artifact->program) : artifact.status();
  if (status.ok()) {
    Send(Kind::kProgram, artifact->program.SerializeAsString());
    Send(Kind::kWeights, artifact->weights);
  } else {
    Send(Kind::kError, status.message(), status.code());
  }
  _exit(0);
}

// ---- The parent

absl::Status OutOfMemory(absl::string_view how) {
  return absl::ResourceExhaustedError(
      absl::StrCat("out of memory: ", how,
                   "; raise the process's limit on address space, such as `ulimit -v`, or load a "
                   "model that was compiled elsewhere"));
}

absl::Status CannotStart() {
  return OutOfMemory(absl::StrCat(
      "with so little, the compiler needs a process of its own, which cannot be started (",
      std::strerror(errno), ")"));
}

absl::Status ReadAll(int fd, void* destination, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(fd, static_cast<char*>(destination) + done, bytes - done));
    // A stack that cannot grow leaves no chance to say so.
    if (count <= 0) return OutOfMemory("the compiler's process ended early, most likely for that");
    done += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<proto::Artifact> Receive(int fd, const CompileOptions& options) {
  proto::Artifact artifact;
  while (true) {
    Head head = {};
    PLIANT_RETURN_IF_ERROR(ReadAll(fd, &head, sizeof(head)));
    PLIANT_RETURN_IF_ERROR(proto::RequireRoom(head.bytes, "the compiled model"));
    std::string bytes(head.bytes, '\0');
    PLIANT_RETURN_IF_ERROR(ReadAll(fd, bytes.data(), bytes.size()));
    switch (head.kind) {
      case Kind::kStage:
        options.progress(bytes);
        break;
      case Kind::kExplanation:
        *options.explain << bytes;
        break;
      case Kind::kProgram:
        PLIANT_CHECK(artifact.program.ParseFromString(bytes));
        break;
      case Kind::kWeights:
        artifact.weights = std::move(bytes);
        return artifact;
      case Kind::kError:
        return absl::Status(head.code, bytes);
      case Kind::kOutOfMemory:
        return OutOfMemory("the compiler needs more than the process may take");
    }
  }
}

}  // namespace

bool AllocationsMayFail() {
  return !proto::CanAllocate(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

absl::StatusOr<proto::Artifact> CompileInChild(CompileFunction compile,
                                               const CompileOptions& options,
                                               absl::FunctionRef<void()> after_fork) {
  PLIANT_RETURN_IF_ERROR(proto::RequireRoom(0, "the compiler"));
  int ends[2] = {};
  if (pipe2(ends, O_CLOEXEC) != 0) return CannotStart();
  const absl::Cleanup close_pipe = [&] { close(ends[0]); };

  // The child keeps every signal blocked, so that no handler of the host's runs in it.
  sigset_t all;
  sigset_t host_mask;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &host_mask);
  const pid_t child = fork();
  if (child == 0) {
    close(ends[0]);
    to_parent = ends[1];
    RunChild(compile, options);
  }
  const absl::Status started = child < 0 ? CannotStart() : absl::OkStatus();
  pthread_sigmask(SIG_SETMASK, &host_mask, nullptr);
  close(ends[1]);
  PLIANT_RETURN_IF_ERROR(started);

  // The exit status plays no part, since the host may reap its children itself.
  const absl::Cleanup reap = [&] {
    if (waitpid(child, nullptr, WNOHANG) != 0) return;
    kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  };
  after_fork();
  return Receive(ends[0], options);
}

}  // namespace pliant
