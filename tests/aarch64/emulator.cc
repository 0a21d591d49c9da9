#include "tests/aarch64/emulator.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"
#include "tests/aarch64/paths.h"

namespace pliant::aarch64 {
namespace {

namespace fs = std::filesystem;

constexpr char kAdvice[] = "; `scripts/test --all` installs and builds what these tests need";

// The child gets the first descriptor of each pair as the second.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> words,
                            const std::vector<std::pair<int, int>>& descriptors = {}) {
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (auto [ours, theirs] : descriptors) posix_spawn_file_actions_adddup2(&actions, ours, theirs);
  pid_t child = -1;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return child;
  return absl::FailedPreconditionError(
      absl::StrCat("cannot start ", words[0], ": ", std::strerror(error), kAdvice));
}

// The server's own libraries supply the imports.
absl::StatusOr<fs::path> LinkLibrary(absl::string_view code, const fs::path& folder) {
  const fs::path object = folder / "kernels.o";
  fs::path library = folder / "kernels.so";
  if (!(std::ofstream(object, std::ios::binary) << code << std::flush)) {
    return absl::UnavailableError("cannot write " + object.string());
  }
  PLIANT_ASSIGN_OR_RETURN(const pid_t linker,
                          Spawn({PLIANT_AARCH64_LINKER, "-shared", "-o", library, object}));
  int status = 0;
  if (waitpid(linker, &status, 0) == linker && status == 0) return library;
  return absl::InvalidArgumentError("cannot link the model's AArch64 code");
}

template <typename T>
void Append(absl::Span<const T> items, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T));
}

}  // namespace

std::optional<std::string> FindEmulatedCpu(absl::Span<const std::string> features) {
  // Each has the features of those before it too.
  constexpr const char* kCpus[] = {"cortex-a53", "neoverse-n1", "max,sve=off,sme=off"};
  const std::map<std::string, int> first_with = {
      {"neon", 0}, {"dotprod", 1}, {"i8mm", 2}, {"bf16", 2}};
  int least = 0;
  for (const std::string& feature : features) {
    if (!first_with.contains(feature)) return std::nullopt;
    least = std::max(least, first_with.at(feature));
  }
  return kCpus[least];
}

absl::StatusOr<std::unique_ptr<Emulator>> Emulator::Start(const ral::Code& code,
                                                          int memory_descriptor) {
  const std::optional<std::string> cpu = FindEmulatedCpu(code.features);
  if (!cpu) return absl::FailedPreconditionError("no emulated CPU has the code's features");
  if (!fs::exists(PLIANT_AARCH64_SERVER)) {
    return absl::FailedPreconditionError(
        absl::StrCat("there is no ", PLIANT_AARCH64_SERVER, kAdvice));
  }
  std::unique_ptr<Emulator> emulator(new Emulator);
  std::string folder = fs::temp_directory_path() / "pliant-aarch64-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return absl::ErrnoToStatus(errno, "cannot make " + folder);
  emulator->folder_ = folder;
  PLIANT_ASSIGN_OR_RETURN(const fs::path library, LinkLibrary(code.object, folder));

  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a pair of sockets");
  }
  emulator->socket_ = ends[0];
  std::vector<std::string> words = {
      "qemu-aarch64", "-cpu", *cpu, "-L", PLIANT_AARCH64_SYSROOT, PLIANT_AARCH64_SERVER, library};
  words.insert(words.end(), code.functions.begin(), code.functions.end());
  const absl::StatusOr<pid_t> process =
      Spawn(words, {{ends[1], STDIN_FILENO}, {memory_descriptor, PLIANT_MEMORY_DESCRIPTOR}});
  close(ends[1]);
  PLIANT_ASSIGN_OR_RETURN(emulator->process_, process);
  return emulator;
}

Emulator::~Emulator() {
  if (socket_ >= 0) close(socket_);  // The server ends with its input.
  if (process_ >= 0) waitpid(process_, nullptr, 0);
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

absl::StatusOr<PliantReply> Emulator::Run(int64_t function, int64_t work,
                                          absl::Span<const int64_t> scalars,
                                          absl::Span<const PliantPlace> places) {
  const PliantRequest request = {function, work, std::ssize(scalars), std::ssize(places) - 1};
  std::string message;
  Append<PliantRequest>({&request, 1}, message);
  Append(scalars, message);
  Append(places, message);

  const std::scoped_lock lock(mutex_);
  PliantReply reply;
  if (send(socket_, message.data(), message.size(), MSG_NOSIGNAL) == std::ssize(message) &&
      recv(socket_, &reply, sizeof(reply), MSG_WAITALL) == sizeof(reply)) {
    return reply;
  }
  return absl::InternalError("the emulated process has ended; its standard error says why");
}

}  // namespace pliant::aarch64
