// The versions of a model that are compiled when a call breaks an assumption.
#ifndef PLIANT_RUNTIME_FALLBACKS_H_
#define PLIANT_RUNTIME_FALLBACKS_H_

#include <sys/types.h>

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "ral/device.h"
#include "runtime/model.h"

namespace pliant::runtime {

// Past so many, the version that was used longest ago is dropped.
inline constexpr size_t kMostFallbacks = 64;

// Thread-safe. One version is compiled at a time, by the first thread that needs it.
class Fallbacks {
 public:
  // `options` are those of the model, with its `recompile` and its `workers`.
  explicit Fallbacks(LoadOptions options);

  // While `status` is a broken assumption, calls `attempt` with the version that remedies it.
  absl::Status Retry(absl::Status status, absl::FunctionRef<absl::Status(const Model&)> attempt,
                     const ral::StopSignal& stop);

 private:
  using Version = absl::StatusOr<std::shared_ptr<const Model>>;

  Version Find(const std::string& assume, const ral::StopSignal& stop);
  // Absent if nobody has compiled it. Then `claimed` says whether the caller must.
  std::optional<Version> FindOrClaim(const std::string& assume, bool& claimed);

  LoadOptions options_;
  const Recompile recompile_;
  std::mutex& mutex_;
  std::list<std::pair<std::string, Version>> versions_;  // The one used last comes first.
  // The process in which a thread is compiling, or 0. A forked child does not have that thread.
  pid_t compiling_in_ = 0;
};

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_FALLBACKS_H_
