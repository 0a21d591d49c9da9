// Compiles a model unless the disk cache has it. docs/reference/cache.md is the manual.
#ifndef PLIANT_COMPILER_JIT_JIT_H_
#define PLIANT_COMPILER_JIT_JIT_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "compiler/compile.h"
#include "compiler/onnx/source.h"
#include "proto/file.h"

namespace pliant::jit {

inline constexpr int64_t kDefaultCacheLimit = int64_t{4} << 30;

struct CacheOptions {
  // By default, only a model that is stored in a file already may leave its weights on the disk.
  std::optional<bool> use;
  std::string folder;  // Empty leaves it to the environment.
  int64_t limit = kDefaultCacheLimit;
  // How long to wait for someone else who compiles the same model, and may have been stopped.
  std::chrono::milliseconds patience = std::chrono::minutes(5);
  // No entry is evicted that has been used since then.
  std::filesystem::file_time_type spares_since = std::filesystem::file_time_type::max();
};

// A model from the cache, whose checksums have all been verified.
struct Entry {
  proto::VerifiedFile file;
  // Leads to that file while `anchor` lives, unless the entry is evicted.
  std::string path;
  std::shared_ptr<const void> anchor;
};

using Compiled = std::variant<Entry, proto::Artifact>;

// Gives the model as it is now. Its bytes must not change afterwards.
using OpenSource = std::function<absl::StatusOr<onnx::Source>()>;
using Warn = std::function<void(const std::string& message)>;

// `is_stored` is whether the model is in a file.
bool UsesCache(const CacheOptions& cache, const CompileOptions& options, bool is_stored);

// Fails only as Compile would: trouble with the cache goes to `warn`, which is called on this
// thread with no lock held. Safe for any number of threads and processes.
//
// An empty `fingerprint` is set to the model's. Any other makes it an error if the model differs.
absl::StatusOr<Compiled> FindOrCompile(const OpenSource& open, CompileOptions options,
                                       const CacheOptions& cache, const Warn& warn,
                                       std::string* fingerprint = nullptr);

}  // namespace pliant::jit

#endif  // PLIANT_COMPILER_JIT_JIT_H_
