// Implements pliant/compiler.h.
#include "pliant/compiler.h"

#include <unistd.h>

#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "compiler/c_api/for_python.h"
#include "compiler/compile.h"
#include "compiler/jit/device_code_cache.h"
#include "compiler/jit/jit.h"
#include "compiler/jit/recompiler.h"
#include "compiler/onnx/source.h"
#include "compiler/options.h"
#include "google/protobuf/stubs/logging.h"
#include "proto/address_space.h"
#include "proto/atomic_write.h"
#include "proto/file.h"
#include "runtime/c_api/boundary.h"
#include "runtime/c_api/for_compiler.h"
#include "shape_analysis/status.h"

struct PliantCompileOptions {
  pliant::CompileOptions compile;
  pliant::jit::CacheOptions cache;
  bool recompile = true;  // For a load. A file that is only written has nobody to compile it again.
  PliantWarningHandler warning_handler = nullptr;
  void* warning_context = nullptr;
};

namespace pliant::c_api {
namespace {

// Whatever this library's own protobuf logs also comes back as an error, which says more.
[[gnu::constructor]] void SilenceProtobuf() { google::protobuf::SetLogHandler(nullptr); }

// For a function that sets an option from the text `value`.
template <typename Set>
PliantStatus* GuardSetter(PliantCompileOptions* options, Argument value, Set set) {
  return Guard([&]() -> absl::Status {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"options", options}, value}));
    return WithoutFlags(set());
  });
}

absl::Status SetFolder(std::string& option, const char* folder) {
  if (*folder == '\0') return absl::InvalidArgumentError("the name of the folder is empty");
  option = folder;
  return absl::OkStatus();
}

void Warn(const PliantCompileOptions& options, const std::string& message) {
  if (options.warning_handler != nullptr) {
    options.warning_handler(options.warning_context, message.c_str());
  } else {
    proto::WriteAll(STDERR_FILENO, {absl::StrCat("pliant: warning: ", message, "\n")});
  }
}

absl::StatusOr<PliantModel*> Load(const proto::Artifact& artifact,
                                  const PliantLoadOptions* options) {
  PLIANT_ASSIGN_OR_RETURN(const std::string file, proto::SerializeWithoutWeights(artifact));
  PliantModel* model = nullptr;
  PLIANT_RETURN_IF_ERROR(
      FromC(PliantModelLoadFromMemoryWithSideFile(file.data(), file.size(), artifact.weights.data(),
                                                  artifact.weights.size(), options, &model)));
  return model;
}

absl::StatusOr<PliantModel*> Load(const jit::Entry& entry, const PliantLoadOptions* options) {
  PliantModel* model = nullptr;
  if (FromC(PliantPrivateLoadCacheEntry(entry.path.c_str(), options, &model)).ok()) return model;
  // Either the entry has just been evicted, or the caller is at fault, and then gets the same error
  // as without a cache.
  PLIANT_RETURN_IF_ERROR(proto::RequireRoom(entry.file.file_bytes(), "the model"));
  return Load(proto::Artifact{entry.file.program(), std::string(entry.file.weights())}, options);
}

absl::StatusOr<onnx::FilesInMemory> ByLocation(absl::Span<const PliantExternalFile> files) {
  onnx::FilesInMemory contents;
  for (const auto& [location, data, bytes] : files) {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"location", location}, {"data", data, bytes > 0}}));
    if (!contents.try_emplace(location, static_cast<const char*>(data), bytes).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("the external data '", location, "' is given more than once"));
    }
  }
  return contents;
}

// The caller's warning handler is only for the load, so later warnings go to standard error.
void WarnLater(const std::string& text) { Warn({}, text); }

absl::StatusOr<PliantModel*> Load(const jit::Compiled& compiled,
                                  const std::optional<jit::CacheOptions>& device_code,
                                  const jit::Warn& warn, const PliantLoadOptions* given) {
  const auto cache =
      device_code ? std::make_shared<jit::DeviceCodeCache>(*device_code, warn) : nullptr;
  PliantLoadOptions* options = nullptr;
  PLIANT_RETURN_IF_ERROR(FromC(PliantPrivateAddCodeCache(given, cache, &options)));
  const absl::Cleanup done = [&] {
    PliantLoadOptionsDestroy(options);
    if (cache != nullptr) cache->set_warn(WarnLater);
  };
  return std::visit([&](const auto& result) { return Load(result, options); }, compiled);
}

struct LaterVersions {
  std::shared_ptr<const jit::Recompiler> recompiler;
  std::optional<jit::CacheOptions> device_code;
};

PliantStatus* Recompile(void* context, const char* assume, const PliantLoadOptions* options,
                        PliantModel** model) {
  return GuardNew(model, [&]() -> absl::StatusOr<PliantModel*> {
    const auto& [recompiler, device_code] = *static_cast<LaterVersions*>(context);
    const absl::StatusOr<jit::Compiled> compiled = recompiler->Compile(assume, WarnLater);
    if (!compiled.ok()) return WithoutFlags(compiled.status());
    return Load(*compiled, device_code, WarnLater, options);
  });
}

// `compile` is jit::CompileFile or jit::CompileBytes, bound to the model.
template <typename Compile>
absl::StatusOr<PliantModel*> JitLoad(Compile compile, const PliantCompileOptions* given,
                                     const PliantLoadOptions* load_options) {
  PliantCompileOptions options = given != nullptr ? *given : PliantCompileOptions();
  options.compile.recompiles = options.recompile;
  const jit::Warn warn = [&](const std::string& message) { Warn(options, message); };
  const absl::StatusOr<jit::FirstVersion> first = compile(options.compile, options.cache, warn);
  if (!first.ok()) return WithoutFlags(first.status());
  if (first->recompiler == nullptr) {
    return Load(first->compiled, first->device_code, warn, load_options);
  }
  PliantLoadOptions* with_recompile = nullptr;
  PLIANT_RETURN_IF_ERROR(FromC(PliantPrivateAddRecompile(
      load_options, Recompile, new LaterVersions{first->recompiler, first->device_code},
      [](void* context) { delete static_cast<LaterVersions*>(context); }, &with_recompile)));
  const absl::Cleanup destroy = [&] { PliantLoadOptionsDestroy(with_recompile); };
  return Load(first->compiled, first->device_code, warn, with_recompile);
}

}  // namespace
}  // namespace pliant::c_api

using pliant::c_api::Guard;
using pliant::c_api::GuardNew;
using pliant::c_api::GuardSetter;
using pliant::c_api::RequireNonNull;

PliantStatus* PliantCompileOptionsCreate(PliantCompileOptions** options) {
  return GuardNew(options, [] { return new PliantCompileOptions(); });
}

PliantStatus* PliantCompileOptionsSetTarget(PliantCompileOptions* options, const char* target) {
  return GuardSetter(options, {"target", target},
                     [&] { return pliant::SetTarget(options->compile, target); });
}

void PliantCompileOptionsSetAllowTf32(PliantCompileOptions* options, bool allow) {
  options->compile.allow_tf32 = allow;
}

PliantStatus* PliantCompileOptionsAddCpuLevel(PliantCompileOptions* options, const char* level) {
  return GuardSetter(options, {"level", level},
                     [&] { return pliant::AddCpuLevel(options->compile, level); });
}

PliantStatus* PliantCompileOptionsAddDim(PliantCompileOptions* options, const char* name,
                                         int64_t min, int64_t max) {
  return GuardSetter(options, {"name", name},
                     [&] { return pliant::AddDim(options->compile, {name, min, max}); });
}

PliantStatus* PliantCompileOptionsSetLibrary(PliantCompileOptions* options, const char* library) {
  return GuardSetter(options, {"library", library},
                     [&] { return pliant::SetLibrary(options->compile, library); });
}

PliantStatus* PliantCompileOptionsSetPrecision(PliantCompileOptions* options,
                                               const char* precision) {
  return GuardSetter(options, {"precision", precision},
                     [&] { return pliant::SetPrecision(options->compile, precision); });
}

PliantStatus* PliantCompileOptionsSetFusion(PliantCompileOptions* options, const char* level) {
  return GuardSetter(options, {"level", level},
                     [&] { return pliant::SetFusion(options->compile, level); });
}

PliantStatus* PliantCompileOptionsSetSkipPadding(PliantCompileOptions* options, const char* when) {
  return GuardSetter(options, {"when", when},
                     [&] { return pliant::SetSkipPadding(options->compile, when); });
}

void PliantCompileOptionsSetVersions(PliantCompileOptions* options, bool versions) {
  options->compile.versions = versions;
}

void PliantCompileOptionsSetIgnoreDimNames(PliantCompileOptions* options, bool ignore) {
  options->compile.ignore_dim_names = ignore;
}

void PliantCompileOptionsSetFreezeInitializers(PliantCompileOptions* options, bool freeze) {
  options->compile.freeze_initializers = freeze;
}
void PliantCompileOptionsSetJoinCalls(PliantCompileOptions* options, bool join) {
  options->compile.join_calls = join;
}

PliantStatus* PliantCompileOptionsSetAssume(PliantCompileOptions* options, const char* assume) {
  return GuardSetter(options, {"assume", assume},
                     [&] { return pliant::SetAssume(options->compile, assume); });
}

void PliantCompileOptionsSetRecompile(PliantCompileOptions* options, bool recompile) {
  options->recompile = recompile;
}

PliantStatus* PliantCompileOptionsSetDumpIr(PliantCompileOptions* options, const char* folder) {
  return GuardSetter(options, {"folder", folder},
                     [&] { return pliant::c_api::SetFolder(options->compile.dump_ir, folder); });
}

void PliantCompileOptionsSetCache(PliantCompileOptions* options, bool use) {
  options->cache.use = use;
}

PliantStatus* PliantCompileOptionsSetCacheDir(PliantCompileOptions* options, const char* folder) {
  return GuardSetter(options, {"folder", folder},
                     [&] { return pliant::c_api::SetFolder(options->cache.folder, folder); });
}

PliantStatus* PliantCompileOptionsSetCacheLimit(PliantCompileOptions* options, int64_t bytes) {
  return Guard([&]() -> absl::Status {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"options", options}}));
    if (bytes < 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the cache limit must be a number of bytes, or 0 for the default, not ", bytes));
    }
    options->cache.limit = bytes == 0 ? pliant::jit::kDefaultCacheLimit : bytes;
    return absl::OkStatus();
  });
}

void PliantCompileOptionsSetWarningHandler(PliantCompileOptions* options,
                                           PliantWarningHandler handler, void* context) {
  options->warning_handler = handler;
  options->warning_context = context;
}

void PliantCompileOptionsDestroy(PliantCompileOptions* options) { delete options; }

PliantStatus* PliantCompile(const char* onnx_path, const char* output_path,
                            const PliantCompileOptions* options) {
  return Guard([&]() -> absl::Status {
    PLIANT_RETURN_IF_ERROR(
        RequireNonNull({{"onnx_path", onnx_path}, {"output_path", output_path}}));
    PLIANT_RETURN_IF_ERROR(pliant::onnx::RefuseToOverwrite(onnx_path, output_path));
    const absl::StatusOr<pliant::proto::Artifact> artifact = pliant::Compile(
        onnx_path, options != nullptr ? options->compile : pliant::CompileOptions());
    if (!artifact.ok()) return pliant::WithoutFlags(artifact.status());
    return pliant::proto::WriteFile(*artifact, output_path);
  });
}

PliantStatus* PliantJitLoad(const char* onnx_path, const PliantCompileOptions* compile_options,
                            const PliantLoadOptions* load_options, PliantModel** model) {
  return GuardNew(model, [&]() -> absl::StatusOr<PliantModel*> {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"onnx_path", onnx_path}}));
    return pliant::c_api::JitLoad(std::bind_front(pliant::jit::CompileFile, onnx_path),
                                  compile_options, load_options);
  });
}

PliantStatus* PliantJitLoadFromMemory(const void* onnx, size_t onnx_bytes,
                                      const PliantCompileOptions* compile_options,
                                      const PliantLoadOptions* load_options, PliantModel** model) {
  return PliantJitLoadFromMemoryWithExternalData(onnx, onnx_bytes, nullptr, 0, compile_options,
                                                 load_options, model);
}

PliantStatus* PliantJitLoadFromMemoryWithExternalData(const void* onnx, size_t onnx_bytes,
                                                      const PliantExternalFile* files,
                                                      size_t file_count,
                                                      const PliantCompileOptions* compile_options,
                                                      const PliantLoadOptions* load_options,
                                                      PliantModel** model) {
  return GuardNew(model, [&]() -> absl::StatusOr<PliantModel*> {
    PLIANT_RETURN_IF_ERROR(
        RequireNonNull({{"onnx", onnx, onnx_bytes > 0}, {"files", files, file_count > 0}}));
    const absl::string_view bytes(static_cast<const char*>(onnx), onnx_bytes);
    PLIANT_ASSIGN_OR_RETURN(const auto external, pliant::c_api::ByLocation({files, file_count}));
    return pliant::c_api::JitLoad(std::bind_front(pliant::jit::CompileBytes, bytes, external),
                                  compile_options, load_options);
  });
}

void PliantPrivateSetSourceIsIr(PliantCompileOptions* options) {
  options->compile.source_is_ir = true;
}

PliantStatus* PliantPrivateSetOperators(PliantCompileOptions* options, const char* const* names,
                                        size_t name_count, PliantPrivateDefine define,
                                        void* context, void (*release)(void*)) {
  return Guard([&] {
    pliant::CustomOperators& operators = options->compile.operators;
    operators.define = [define, owned = std::shared_ptr<void>(context, release)](
                           const std::string& question) -> absl::StatusOr<std::string> {
      std::string answer;
      const auto reply = [](void* asker, const char* text) {
        *static_cast<std::string*>(asker) = text;
      };
      PLIANT_RETURN_IF_ERROR(
          pliant::c_api::FromC(define(owned.get(), question.c_str(), reply, &answer)));
      return answer;
    };
    operators.names.insert(names, names + name_count);
    return absl::OkStatus();
  });
}
