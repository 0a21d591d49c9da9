#include "compiler/jit/jit.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/jit/cache.h"
#include "compiler/jit/file_lock.h"
#include "compiler/jit/key.h"
#include "compiler/jit/trusted_folder.h"
#include "proto/address_space.h"
#include "shape_analysis/status.h"

namespace pliant::jit {
namespace {

using Warnings = std::vector<std::string>;

// The advice at the end of a reader's error is for a file that the user has to mend.
absl::string_view WithoutAdvice(absl::string_view message) {
  return message.substr(0, message.rfind("; "));
}

// `expected` is empty, or the fingerprint that the model must have.
absl::StatusOr<Key> KeyOf(onnx::Source& source, const CompileOptions& options,
                          const std::string& expected) {
  PLIANT_ASSIGN_OR_RETURN(Key key, Key::Of(source, options));
  if (expected.empty() || key.fingerprint() == expected) return key;
  return absl::FailedPreconditionError(
      absl::StrCat(source.name(), " has changed since it was loaded; load it again"));
}

absl::StatusOr<Compiled> ThroughCache(const Cache& cache, std::optional<onnx::Source> source,
                                      const OpenSource& open, const CompileOptions& options,
                                      std::chrono::milliseconds patience, Warnings& warnings,
                                      std::string& fingerprint) {
  const std::string expected = fingerprint;
  PLIANT_ASSIGN_OR_RETURN(Key key, KeyOf(*source, options, expected));
  fingerprint = key.fingerprint();
  if (absl::StatusOr<Entry> entry = cache.Find(key); entry.ok()) return *std::move(entry);

  absl::StatusOr<std::unique_ptr<FileLock>> lock = FileLock::Try(cache.LockPath(key));
  if (absl::IsUnavailable(lock.status())) {
    source.reset();  // Many may be waiting, each with a copy.
    if (options.progress) options.progress("wait-for-another-process");
    lock = FileLock::Await(cache.LockPath(key), patience);
  }
  absl::StatusOr<Entry> entry = cache.Find(key);
  if (entry.ok()) return *std::move(entry);
  if (!absl::IsNotFound(entry.status())) {
    warnings.push_back(
        absl::StrCat("a cache entry cannot be used, so the model is compiled again: ",
                     WithoutAdvice(entry.status().message())));
  }
  if (!source) {
    const std::string awaited = key.text();
    PLIANT_ASSIGN_OR_RETURN(source, open());
    PLIANT_ASSIGN_OR_RETURN(key, KeyOf(*source, options, expected));
    fingerprint = key.fingerprint();
    if (key.text() != awaited) lock = FileLock::Try(cache.LockPath(key));
  }

  PLIANT_ASSIGN_OR_RETURN(proto::Artifact artifact, Compile(*source, options));
  if (absl::IsUnavailable(lock.status())) return artifact;  // Its holder stores the same.
  absl::Status stored = lock.status();
  if (stored.ok()) {
    stored = key.StillCovers(source->external())
                 ? cache.Store(key, artifact)
                 : absl::AbortedError("its external data changed while it was being compiled");
  }
  if (!stored.ok()) {
    // A model that no file could hold is refused, and that is not the cache's fault.
    PLIANT_RETURN_IF_ERROR(proto::CheckProgram(artifact.program));
    warnings.push_back(
        absl::StrCat(source->name(), " is not kept in the cache: ", stored.message()));
  }
  return artifact;
}

}  // namespace

bool UsesCache(const CacheOptions& cache, const CompileOptions& options, bool is_stored) {
  // An entry cannot show how it was compiled.
  return cache.use.value_or(is_stored) && options.dump_ir.empty() && options.explain == nullptr;
}

absl::StatusOr<Compiled> FindOrCompile(const OpenSource& open, CompileOptions options,
                                       const CacheOptions& cache, const Warn& warn,
                                       std::string* fingerprint) {
  PLIANT_RETURN_IF_ERROR(proto::RequireRoom(0, "the compiler"));
  PLIANT_ASSIGN_OR_RETURN(onnx::Source source, open());
  // The key must cover what the host program's operators do.
  PLIANT_ASSIGN_OR_RETURN(options.operators, ResolveOperators(source, options));
  const auto compile_alone = [&]() -> absl::StatusOr<Compiled> {
    if (fingerprint != nullptr) {
      PLIANT_ASSIGN_OR_RETURN(const Key key, KeyOf(source, options, *fingerprint));
      *fingerprint = key.fingerprint();
    }
    return Compile(source, options);
  };
  if (!UsesCache(cache, options, source.is_stored())) return compile_alone();
  const absl::StatusOr<std::shared_ptr<const TrustedFolder>> folder = OpenCacheFolder(cache.folder);
  if (!folder.ok()) {
    warn(absl::StrCat("the cache is not used: ", folder.status().message()));
    return compile_alone();
  }
  Warnings warnings;
  std::string unwanted;
  absl::StatusOr<Compiled> compiled =
      ThroughCache(Cache(*folder, cache.limit), std::move(source), open, options, cache.patience,
                   warnings, fingerprint != nullptr ? *fingerprint : unwanted);
  for (const std::string& warning : warnings) warn((*folder)->Reword(warning));
  return compiled;
}

}  // namespace pliant::jit
