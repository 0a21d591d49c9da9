#include "runtime/fallbacks.h"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "ral/cpu/fork_safety.h"
#include "runtime/call/errors.h"

namespace pliant::runtime {

Fallbacks::Fallbacks(LoadOptions options)
    : options_(std::move(options)),
      recompile_(std::exchange(options_.recompile, nullptr)),
      mutex_(ral::cpu::PickForkSafeMutex()) {
  options_.code_cache = nullptr;  // It was only for the first load.
}

absl::Status Fallbacks::Retry(absl::Status status,
                              absl::FunctionRef<absl::Status(const Model&)> attempt,
                              const ral::StopSignal& stop) {
  // Dims of one name most often differ by mistake, and then that is the better explanation.
  std::string mismatch;
  std::set<std::string> tried;
  for (auto assume = RemedyOf(status); assume; assume = RemedyOf(status)) {
    if (!tried.insert(*assume).second) {
      return absl::UnimplementedError(absl::StrCat(
          status.message(),
          "; no one version of the model serves this call, in which ranks or axes keep changing"));
    }
    if (mismatch.empty() && assume->ends_with(kUnrelatedDims)) {
      mismatch = absl::StrCat(status.message(), ". Taken as unrelated, they fail too: ");
    }
    const Version version = Find(*assume, stop);
    if (!version.ok() && !absl::IsInvalidArgument(version.status())) {
      return {version.status().code(),
              absl::StrCat(status.message(), "; this call needs another version of the model, but ",
                           version.status().message())};
    }
    status = version.ok() ? attempt(**version) : version.status();
  }
  if (!absl::IsInvalidArgument(status)) return status;
  return absl::InvalidArgumentError(absl::StrCat(mismatch, status.message()));
}

std::optional<Fallbacks::Version> Fallbacks::FindOrClaim(const std::string& assume, bool& claimed) {
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(versions_, [&](const auto& known) { return known.first == assume; });
  if (found != versions_.end()) {
    versions_.splice(versions_.begin(), versions_, found);
    return found->second;
  }
  claimed = std::exchange(compiling_in_, getpid()) != getpid();
  return std::nullopt;
}

Fallbacks::Version Fallbacks::Find(const std::string& assume, const ral::StopSignal& stop) {
  for (bool claimed = false; !claimed;) {
    if (stop.Cancelled()) return absl::CancelledError("the call was cancelled");
    if (stop.Raised())
      return absl::DeadlineExceededError("the call did not finish by its deadline");
    if (std::optional<Version> known = FindOrClaim(assume, claimed)) return *std::move(known);
    if (!claimed) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  const absl::Cleanup let_others_compile = [this] {
    const std::scoped_lock lock(mutex_);
    compiling_in_ = 0;
  };
  Version version = recompile_(assume, options_);
  // The model will refuse the same again, but memory or a file may come back.
  if (!version.ok() && !absl::IsInvalidArgument(version.status())) return version;
  decltype(versions_) dropped;  // It is destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  versions_.emplace_front(assume, version);
  if (versions_.size() > kMostFallbacks)
    dropped.splice(dropped.end(), versions_, --versions_.end());
  return version;
}

}  // namespace pliant::runtime
