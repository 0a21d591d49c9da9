#include "compiler/jit/recompiler.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/jit/source_copy.h"
#include "shape_analysis/status.h"

namespace pliant::jit {
namespace {

bool HasRemedy(const google::protobuf::RepeatedPtrField<proto::Step>& steps) {
  return std::ranges::any_of(steps, [](const proto::Step& step) {
    return std::ranges::any_of(step.evaluate().checks(), &proto::Check::has_remedy) ||
           HasRemedy(step.branch().then_steps()) || HasRemedy(step.branch().else_steps()) ||
           HasRemedy(step.loop().steps());
  });
}

bool AssumesAnything(const Compiled& compiled) {
  const auto* entry = std::get_if<Entry>(&compiled);
  const proto::Program& program =
      entry != nullptr ? entry->file.program() : std::get<proto::Artifact>(compiled).program;
  std::set<uint32_t> symbols;
  for (const proto::Input& input : program.inputs()) {
    if (input.other_ranks() > proto::Input::LIST_IS_THE_SAME) return true;
    for (const uint32_t dim : input.dims()) {
      if (program.exprs(dim).op() == proto::Expr::SYMBOL && !symbols.insert(dim).second)
        return true;
    }
  }
  return HasRemedy(program.steps());
}

// The process may change its folder before the path is used. An empty path stays empty.
std::string Anchored(const std::string& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error || path.starts_with('~') ? path : absolute.string();
}

// A driver's code must not evict the model that it is for, which has been used since `start`.
FirstVersion First(Compiled compiled, const CompileOptions& options, CacheOptions cache,
                   bool is_stored, std::filesystem::file_time_type start) {
  if (!UsesCache(cache, options, is_stored)) return {std::move(compiled)};
  cache.folder = Anchored(cache.folder);
  cache.spares_since = start;
  return {std::move(compiled), std::move(cache)};
}

}  // namespace

absl::StatusOr<FirstVersion> CompileFile(const std::string& path, const CompileOptions& options,
                                         const CacheOptions& cache, const Warn& warn) {
  const auto start = std::chrono::file_clock::now();
  std::string fingerprint;
  bool is_stored = false;
  const auto read = [&] {
    absl::StatusOr<onnx::Source> source = onnx::Source::Read(path);
    is_stored = source.ok() && source->is_stored();
    return source;
  };
  PLIANT_ASSIGN_OR_RETURN(
      Compiled compiled,
      FindOrCompile(read, options, cache, warn, options.recompiles ? &fingerprint : nullptr));
  FirstVersion first = First(std::move(compiled), options, cache, is_stored, start);
  if (!options.recompiles || !AssumesAnything(first.compiled)) return first;
  const auto open = [path = Anchored(path)]() -> absl::StatusOr<onnx::Source> {
    absl::StatusOr<onnx::Source> source = onnx::Source::Read(path);
    if (source.ok()) return source;
    return absl::FailedPreconditionError(
        absl::StrCat("its file cannot be read again: ", source.status().message()));
  };
  first.recompiler = std::make_shared<Recompiler>(open, fingerprint, options, cache);
  return first;
}

absl::StatusOr<FirstVersion> CompileBytes(absl::string_view bytes,
                                          const onnx::FilesInMemory& external,
                                          const CompileOptions& options, const CacheOptions& cache,
                                          const Warn& warn) {
  const auto start = std::chrono::file_clock::now();
  PLIANT_ASSIGN_OR_RETURN(
      Compiled compiled,
      FindOrCompile([&] { return onnx::Source::InMemory(bytes, external); }, options, cache, warn));
  FirstVersion first = First(std::move(compiled), options, cache, /*is_stored=*/false, start);
  if (!options.recompiles || !AssumesAnything(first.compiled)) return first;
  PLIANT_ASSIGN_OR_RETURN(
      OpenSource open,
      KeepCopy(bytes, external, UsesCache(cache, options, /*is_stored=*/false) ? &cache : nullptr));
  first.recompiler = std::make_shared<Recompiler>(std::move(open), "", options, cache);
  return first;
}

Recompiler::Recompiler(OpenSource open, std::string fingerprint, CompileOptions options,
                       CacheOptions cache)
    : open_(std::move(open)),
      fingerprint_(std::move(fingerprint)),
      options_(std::move(options)),
      cache_(std::move(cache)) {
  options_.dump_ir.clear();
  options_.explain = nullptr;
  options_.progress = nullptr;
  cache_.folder = Anchored(cache_.folder);
}

absl::StatusOr<Compiled> Recompiler::Compile(const std::string& assume, const Warn& warn) const {
  CompileOptions options = options_;
  options.assume = assume;
  std::string fingerprint = fingerprint_;
  return FindOrCompile(open_, std::move(options), cache_, warn,
                       fingerprint.empty() ? nullptr : &fingerprint);
}

}  // namespace pliant::jit
