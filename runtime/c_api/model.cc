// The C API's models, with the options and thread pools that they are loaded with.

#include <utility>

#include "ral/cpu/workers.h"
#include "runtime/c_api/boundary.h"
#include "runtime/c_api/for_compiler.h"
#include "runtime/c_api/handles.h"
#include "shape_analysis/status.h"

using pliant::LoadOptions;
using pliant::Model;
using pliant::c_api::Guard;
using pliant::c_api::GuardNew;
using pliant::c_api::RequireNonNull;

struct PliantLoadOptions {
  LoadOptions options;
};

namespace {

LoadOptions OrDefaults(const PliantLoadOptions* options) {
  return options == nullptr ? LoadOptions() : options->options;
}

absl::string_view Bytes(const void* data, size_t size) {
  return {static_cast<const char*>(data), size};
}

PliantModel::Positions PositionsOf(const std::vector<pliant::TensorSpec>& specs) {
  PliantModel::Positions positions;
  for (size_t i = 0; i < specs.size(); ++i) positions.try_emplace(specs[i].name, i);
  return positions;
}

absl::StatusOr<PliantModel*> NewHandle(absl::StatusOr<std::unique_ptr<Model>> loaded) {
  PLIANT_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, std::move(loaded));
  return new PliantModel{model, PositionsOf(model->signature().inputs),
                         PositionsOf(model->signature().outputs)};
}

}  // namespace

PliantStatus* PliantLoadOptionsCreate(PliantLoadOptions** options) {
  return GuardNew(options, [] { return new PliantLoadOptions; });
}

void PliantLoadOptionsSetThreads(PliantLoadOptions* options, int threads) {
  options->options.threads = threads;
}

void PliantLoadOptionsSetThreadPool(PliantLoadOptions* options, const PliantThreadPool* pool) {
  options->options.workers = pool == nullptr ? nullptr : pool->workers;
}

void PliantLoadOptionsSetMemoryLimit(PliantLoadOptions* options, int64_t bytes) {
  options->options.memory_limit = bytes;
}

void PliantLoadOptionsSetDevice(PliantLoadOptions* options, int device) {
  options->options.device = device;
}

PliantStatus* PliantLoadOptionsAddLibraryFolder(PliantLoadOptions* options, const char* folder) {
  return Guard([&]() -> absl::Status {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"options", options}, {"folder", folder}}));
    if (*folder == '\0') return absl::InvalidArgumentError("the name of the folder is empty");
    options->options.library_folders.emplace_back(folder);
    return absl::OkStatus();
  });
}

void PliantLoadOptionsSetCopyFile(PliantLoadOptions* options, bool copy) {
  options->options.copy_file = copy;
}

void PliantLoadOptionsSetVerifyWeights(PliantLoadOptions* options, bool verify) {
  options->options.verify_weights = verify;
}

void PliantLoadOptionsSetSeed(PliantLoadOptions* options, uint64_t seed) {
  options->options.seed = seed;
}

PliantStatus* PliantPrivateAddCodeCache(const PliantLoadOptions* options,
                                        const std::shared_ptr<const pliant::ral::CodeCache>& cache,
                                        PliantLoadOptions** result) {
  return GuardNew(result, [&] {
    LoadOptions added = OrDefaults(options);
    added.code_cache = cache;
    return new PliantLoadOptions{std::move(added)};
  });
}

PliantStatus* PliantPrivateAddRecompile(const PliantLoadOptions* options,
                                        PliantPrivateRecompile recompile, void* context,
                                        void (*release)(void*), PliantLoadOptions** result) {
  return GuardNew(result, [&] {
    const std::shared_ptr<void> owned(context, release);
    LoadOptions added = OrDefaults(options);
    added.recompile = [recompile, owned](
                          const std::string& assume,
                          const LoadOptions& its) -> absl::StatusOr<std::shared_ptr<const Model>> {
      const PliantLoadOptions handle = {its};
      PliantModel* model = nullptr;
      PLIANT_RETURN_IF_ERROR(
          pliant::c_api::FromC(recompile(owned.get(), assume.c_str(), &handle, &model)));
      return std::unique_ptr<PliantModel>(model)->model;
    };
    return new PliantLoadOptions{std::move(added)};
  });
}

void PliantLoadOptionsDestroy(PliantLoadOptions* options) { delete options; }

PliantStatus* PliantModelLoad(const char* path, const PliantLoadOptions* options,
                              PliantModel** model) {
  return GuardNew(model, [&]() -> absl::StatusOr<PliantModel*> {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"path", path}}));
    return NewHandle(Model::Load(path, OrDefaults(options)));
  });
}

PliantStatus* PliantPrivateLoadCacheEntry(const char* path, const PliantLoadOptions* options,
                                          PliantModel** model) {
  PliantLoadOptions for_entry = {OrDefaults(options)};
  for_entry.options.copy_file = for_entry.options.copy_file.value_or(false);
  return PliantModelLoad(path, &for_entry, model);
}

PliantStatus* PliantModelLoadFromMemory(const void* file, size_t file_bytes,
                                        const PliantLoadOptions* options, PliantModel** model) {
  return GuardNew(model, [&]() -> absl::StatusOr<PliantModel*> {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"file", file, file_bytes > 0}}));
    return NewHandle(Model::LoadFromBytes(Bytes(file, file_bytes), OrDefaults(options)));
  });
}

PliantStatus* PliantModelLoadFromMemoryWithSideFile(const void* file, size_t file_bytes,
                                                    const void* side_file, size_t side_file_bytes,
                                                    const PliantLoadOptions* options,
                                                    PliantModel** model) {
  return GuardNew(model, [&]() -> absl::StatusOr<PliantModel*> {
    PLIANT_RETURN_IF_ERROR(RequireNonNull(
        {{"file", file, file_bytes > 0}, {"side_file", side_file, side_file_bytes > 0}}));
    return NewHandle(Model::LoadFromBytes(Bytes(file, file_bytes), OrDefaults(options),
                                          Bytes(side_file, side_file_bytes)));
  });
}

PliantStatus* PliantModelSave(const PliantModel* model, const char* path) {
  return Guard([&] {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"model", model}, {"path", path}}));
    return model->model->Save(path);
  });
}

PliantStatus* PliantModelSaveToMemory(const PliantModel* model, char** file, size_t* bytes) {
  return GuardNew(file, [&]() -> absl::StatusOr<char*> {
    PLIANT_RETURN_IF_ERROR(RequireNonNull({{"model", model}, {"bytes", bytes}}));
    PLIANT_ASSIGN_OR_RETURN(const std::string contents, model->model->Serialize());
    *bytes = contents.size();
    return pliant::c_api::NewString(contents);
  });
}

int PliantModelThreads(const PliantModel* model) { return model->model->threads(); }

int64_t PliantModelMemoryLimit(const PliantModel* model) { return model->model->memory_limit(); }

const char* PliantModelCodeLevel(const PliantModel* model) {
  return model->model->code_level().c_str();
}

const char* PliantModelWarning(const PliantModel* model) { return model->model->warning().c_str(); }

void PliantModelDestroy(PliantModel* model) { delete model; }
