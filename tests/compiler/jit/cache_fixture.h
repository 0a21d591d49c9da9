// Loads sample models through a cache of the test's own.
#ifndef PLIANT_TESTS_COMPILER_JIT_CACHE_FIXTURE_H_
#define PLIANT_TESTS_COMPILER_JIT_CACHE_FIXTURE_H_

#include <filesystem>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/jit/jit.h"
#include "gtest/gtest.h"
#include "runtime/model.h"
#include "tests/compiler/jit/sample_model.h"
#include "tests/proto/temporary_folder.h"

namespace pliant::jit {

class CacheFixture : public testing::Test {
 protected:
  // Writes SampleModel(first, width) under `name`.
  void Put(const std::string& name, float first, int width = 4) const {
    folder_.Write(name, SampleModel(first, width).SerializeAsString());
  }

  absl::StatusOr<Compiled> Get(const std::string& name, std::string& warnings) const {
    return FindOrCompile(
        [&] { return onnx::Source::Read(folder_.Path(name)); }, options_, cache_,
        [&](const std::string& text) { absl::StrAppend(&warnings, "; warning: ", text); });
  }

  static std::unique_ptr<Model> ModelOf(const Compiled& compiled) {
    const Entry* entry = std::get_if<Entry>(&compiled);
    const proto::VerifiedFile file =
        entry != nullptr
            ? entry->file
            : proto::VerifiedFile::FromArtifact(std::get<proto::Artifact>(compiled)).value();
    return Model::LoadVerified(file, {.threads = 1}).value();
  }

  static float FirstWeight(const Model& model) {
    const float zero = 0;
    const int64_t dims[] = {1, 1};
    const TensorView x = {DType::kFloat32, dims, &zero, sizeof zero};
    const std::vector<Tensor> outputs = model.Run({{"x", x}}).value();
    return *static_cast<const float*>(outputs[0].view().data);
  }

  // Loads and runs it. Gives "compiled" or "found", its first weight, and any warnings.
  std::string Load(const std::string& name) const {
    std::string warnings;
    const absl::StatusOr<Compiled> compiled = Get(name, warnings);
    if (!compiled.ok()) return absl::StrCat("refused: ", compiled.status().message(), warnings);
    return absl::StrCat(std::holds_alternative<Entry>(*compiled) ? "found " : "compiled ",
                        FirstWeight(*ModelOf(*compiled)), warnings);
  }

  std::vector<std::filesystem::path> Files() const {
    std::vector<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(cache_.folder)) {
      if (entry.is_regular_file()) files.push_back(entry.path());
    }
    return files;
  }

  int64_t BytesOnDisk() const {
    int64_t bytes = 0;
    for (const std::filesystem::path& file : Files()) bytes += std::filesystem::file_size(file);
    return bytes;
  }

  // Of those directly in the cache's folder.
  int64_t CountNames() const {
    return std::distance(std::filesystem::directory_iterator(cache_.folder), {});
  }

  TemporaryFolder folder_;
  CompileOptions options_;
  CacheOptions cache_ = {.folder = folder_.Path("cache")};
};

}  // namespace pliant::jit

#endif  // PLIANT_TESTS_COMPILER_JIT_CACHE_FIXTURE_H_
