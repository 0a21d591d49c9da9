// Compiles a model as it is loaded, and again for the calls that break its assumptions.
#ifndef PLIANT_COMPILER_JIT_RECOMPILER_H_
#define PLIANT_COMPILER_JIT_RECOMPILER_H_

#include <memory>
#include <optional>
#include <string>

#include "compiler/jit/jit.h"

namespace pliant::jit {

class Recompiler;

struct FirstVersion {
  Compiled compiled;
  // The cache for what a GPU's driver makes of any version, if the model uses one.
  std::optional<CacheOptions> device_code;
  // Null if `recompiles` is off, or the model assumes nothing.
  std::shared_ptr<const Recompiler> recompiler;
};

// The recompiler reads the file again, and refuses it if it has changed.
absl::StatusOr<FirstVersion> CompileFile(const std::string& path, const CompileOptions& options,
                                         const CacheOptions& cache, const Warn& warn);
// The recompiler has a copy of the bytes.
absl::StatusOr<FirstVersion> CompileBytes(absl::string_view bytes,
                                          const onnx::FilesInMemory& external,
                                          const CompileOptions& options, const CacheOptions& cache,
                                          const Warn& warn);

class Recompiler {
 public:
  // With a `fingerprint`, what `open` gives must have it.
  Recompiler(OpenSource open, std::string fingerprint, CompileOptions options, CacheOptions cache);

  // Thread-safe. `assume` takes the place of that option.
  absl::StatusOr<Compiled> Compile(const std::string& assume, const Warn& warn) const;

 private:
  OpenSource open_;
  std::string fingerprint_;
  CompileOptions options_;
  CacheOptions cache_;
};

}  // namespace pliant::jit

#endif  // PLIANT_COMPILER_JIT_RECOMPILER_H_
