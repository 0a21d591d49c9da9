// pliant/compiler.h, as the shared library gives it.
#include "pliant/compiler.h"

#include <fcntl.h>

#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <vector>

#include "pliant/compiler.hpp"
#include "runtime/c_api/boundary.h"
#include "tests/compiler/jit/child_process.h"
#include "tests/compiler/jit/sample_model.h"
#include "tests/proto/temporary_folder.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;
using c_api::FromC;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

using ModelHandle = std::unique_ptr<PliantModel, decltype(&PliantModelDestroy)>;

std::string Text(PliantStatus* status) { return FromC(status).ToString(); }

auto Invalid(const std::string& part) {
  return AllOf(StartsWith("INVALID_ARGUMENT"), HasSubstr(part), Not(HasSubstr(" --")));
}

// The first element of the result for an input of 0, or the error.
std::string FirstWeight(const PliantModel* model, int64_t rows = 1) {
  const std::vector<float> x(rows);
  const int64_t dims[] = {rows, 1};
  PliantCall* call = nullptr;
  EXPECT_EQ(Text(PliantCallCreate(model, &call)), "OK");
  EXPECT_EQ(Text(PliantCallSetInput(call, 0, PLIANT_FLOAT32, dims, 2, x.data(), 4 * rows)), "OK");
  std::string result = Text(PliantCallRun(call));
  if (result == "OK") {
    result = absl::StrCat(*static_cast<float*>(PliantTensorData(PliantCallOutput(call, 0))));
  }
  PliantCallDestroy(call);
  return result;
}

class CompilerApiTest : public testing::Test {
 protected:
  CompilerApiTest() {
    setenv("PLIANT_CACHE_DIR", cache_.c_str(), 1);
    folder_.Write("a.onnx", bytes_);
    EXPECT_EQ(Text(PliantLoadOptionsCreate(&load_)), "OK");
    EXPECT_EQ(Text(PliantCompileOptionsCreate(&options_)), "OK");
    PliantCompileOptionsSetWarningHandler(
        options_,
        [](void* context, const char* message) {
          static_cast<std::vector<std::string>*>(context)->emplace_back(message);
        },
        &warnings_);
  }
  ~CompilerApiTest() override {
    PliantCompileOptionsDestroy(options_);
    PliantLoadOptionsDestroy(load_);
  }

  // Keeps the model. Gives its first weight, or the error.
  std::string Outcome(const std::function<PliantStatus*(PliantModel**)>& load) {
    PliantModel* model = nullptr;
    const std::string status = Text(load(&model));
    model_.reset(model);
    EXPECT_EQ(model != nullptr, status == "OK");
    return model != nullptr ? FirstWeight(model) : status;
  }
  std::string Jit(const std::string& path) {
    return Outcome([&](auto model) { return PliantJitLoad(path.c_str(), options_, load_, model); });
  }
  std::string JitBytes(const std::string& bytes) {
    return Outcome([&](auto model) {
      return PliantJitLoadFromMemory(bytes.data(), bytes.size(), options_, load_, model);
    });
  }
  std::string LoadCompiled() {
    return Outcome([&](auto model) { return PliantModelLoad(compiled_.c_str(), load_, model); });
  }

  std::vector<fs::path> Entries() const {
    std::vector<fs::path> files;
    for (const auto& entry : fs::recursive_directory_iterator(cache_)) {
      if (entry.is_regular_file()) files.push_back(entry.path());
    }
    return files;
  }

  static std::string Read(const std::string& path) {
    return {std::istreambuf_iterator<char>(std::ifstream(path).rdbuf()), {}};
  }

  TemporaryFolder folder_;
  const std::string bytes_ = SampleModel(1).SerializeAsString();
  const std::string onnx_ = folder_.Path("a.onnx");
  const std::string compiled_ = folder_.Path("a.pliant");
  const std::string cache_ = folder_.Path("cache");
  PliantCompileOptions* options_ = nullptr;
  PliantLoadOptions* load_ = nullptr;
  std::vector<std::string> warnings_;
  ModelHandle model_ = {nullptr, PliantModelDestroy};
};

TEST_F(CompilerApiTest, EveryWayGivesTheSameFile) {
  ASSERT_EQ(Text(PliantCompile(onnx_.c_str(), compiled_.c_str(), nullptr)), "OK");
  EXPECT_FALSE(fs::exists(cache_));
  EXPECT_EQ(LoadCompiled(), "1");
  const std::string saved = folder_.Path("saved.pliant");
  for (const char* turn : {"miss", "hit"}) {
    EXPECT_EQ(Outcome([&](auto model) { return PliantJitLoad(onnx_.c_str(), {}, {}, model); }),
              "1");
    ASSERT_EQ(Text(PliantModelSave(model_.get(), saved.c_str())), "OK");
    EXPECT_TRUE(Read(saved) == Read(compiled_)) << turn;
  }
  EXPECT_EQ(JitBytes(bytes_), "1");
  EXPECT_EQ(Entries().size(), 1);
  fs::remove_all(cache_);
  EXPECT_EQ(FirstWeight(model_.get()), "1");
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(CompilerApiTest, AModelInMemoryIsCachedOnlyOnRequest) {
  EXPECT_EQ(JitBytes(bytes_), "1");
  EXPECT_EQ(FirstWeight(JitLoadFromMemory(bytes_).handle()), "1");
  EXPECT_FALSE(fs::exists(cache_));
  EXPECT_EQ(FirstWeight(JitLoadFromMemory(bytes_, {.cache = true}).handle()), "1");
  EXPECT_EQ(Jit(onnx_), "1");
  EXPECT_EQ(Entries().size(), 1);
}

TEST_F(CompilerApiTest, ExternalDataMayBeInMemory) {
  const std::string onnx = SampleModelWithExternalData("w.bin").SerializeAsString();
  const auto load = [&](const std::vector<PliantExternalFile>& files) {
    return Outcome([&](auto model) {
      return PliantJitLoadFromMemoryWithExternalData(onnx.data(), onnx.size(), files.data(),
                                                     files.size(), options_, load_, model);
    });
  };
  const std::string weights = FloatBytes(3, 4);
  const PliantExternalFile file = {"w.bin", weights.data(), weights.size()};
  EXPECT_EQ(load({file}), "3");
  EXPECT_THAT(load({}), Invalid("'w.bin'"));
  EXPECT_THAT(load({file, file}), Invalid("more than once"));
  EXPECT_THAT(load({{"w.bin", weights.data(), 3}}), Invalid("too few"));
  EXPECT_THAT(load({{"w.bin", nullptr, 16}}), Invalid("NULL"));
  EXPECT_THAT(load({{nullptr, weights.data(), 16}}), Invalid("NULL"));
  EXPECT_FALSE(fs::exists(cache_));
}

TEST_F(CompilerApiTest, AFileMayBeOverwrittenInPlaceOnceItIsLoaded) {
  ASSERT_EQ(Text(PliantCompile(onnx_.c_str(), compiled_.c_str(), nullptr)), "OK");
  EXPECT_EQ(LoadCompiled(), "1");
  const Model wrapped = Model::Load(compiled_);
  folder_.Write("a.pliant", "");
  EXPECT_EQ(FirstWeight(model_.get()), "1");
  EXPECT_EQ(FirstWeight(wrapped.handle()), "1");
}

TEST_F(CompilerApiTest, CompilingOverAFileDoesNotDisturbThoseWhoHaveItLoaded) {
  folder_.Write("a.onnx", SampleModel(1, 100'000).SerializeAsString());
  ASSERT_EQ(Text(PliantCompile(onnx_.c_str(), compiled_.c_str(), nullptr)), "OK");
  const Semaphore loaded;
  const Semaphore replaced;
  ChildProcess server([&] {
    EXPECT_EQ(LoadCompiled(), "1");
    loaded.Post();
    replaced.Wait();
    EXPECT_EQ(FirstWeight(model_.get()), "1");
    EXPECT_EQ(LoadCompiled(), "2");
  });
  loaded.Wait();
  folder_.Write("a.onnx", SampleModel(2).SerializeAsString());
  EXPECT_EQ(Text(PliantCompile(onnx_.c_str(), compiled_.c_str(), nullptr)), "OK");
  replaced.Post();
  EXPECT_TRUE(server.Passes());
}

TEST_F(CompilerApiTest, OptionsReachTheCompilerAndTheCache) {
  EXPECT_EQ(Text(PliantCompileOptionsSetTarget(options_, "cpu")), "OK");
  EXPECT_EQ(Text(PliantCompileOptionsAddDim(options_, "n", 1, 2)), "OK");
  EXPECT_EQ(Jit(onnx_), "1");
  EXPECT_THAT(FirstWeight(model_.get(), 3), HasSubstr("allows sizes from 1 to 2"));
  for (const auto& [set, value] : {std::pair(&PliantCompileOptionsSetVersions, false),
                                   std::pair(&PliantCompileOptionsSetIgnoreDimNames, true),
                                   std::pair(&PliantCompileOptionsSetFreezeInitializers, true)}) {
    set(options_, value);
    EXPECT_EQ(Jit(onnx_), "1");
  }
  EXPECT_EQ(Text(PliantCompileOptionsSetSkipPadding(options_, "never")), "OK");
  EXPECT_EQ(Jit(onnx_), "1");
  EXPECT_EQ(Text(PliantCompileOptionsSetPrecision(options_, "bf16")), "OK");
  EXPECT_EQ(Jit(onnx_), "1");
  EXPECT_EQ(Entries().size(), 6);

  EXPECT_EQ(Text(PliantCompileOptionsSetCacheDir(options_, folder_.Path("other").c_str())), "OK");
  EXPECT_EQ(Text(PliantCompileOptionsSetCacheLimit(options_, 10)), "OK");
  PliantCompileOptionsSetCache(options_, false);
  EXPECT_EQ(Jit(onnx_), "1");
  EXPECT_FALSE(fs::exists(folder_.Path("other")));
  PliantCompileOptionsSetCache(options_, true);
  EXPECT_EQ(Jit(onnx_), "1");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("the cache's limit is 10")));

  EXPECT_EQ(Text(PliantCompileOptionsSetFusion(options_, "none")), "OK");
  EXPECT_EQ(Text(PliantCompileOptionsSetDumpIr(options_, folder_.Path("ir").c_str())), "OK");
  EXPECT_EQ(Jit(onnx_), "1");
  EXPECT_TRUE(fs::exists(folder_.Path("ir/13-fuse-none.mlir")));
}

TEST_F(CompilerApiTest, BadOptionsAreRefusedWithoutSpeakingOfFlags) {
  EXPECT_THAT(Text(PliantCompileOptionsSetTarget(options_, "tpu")), Invalid("one of cpu,"));
  PliantCompileOptionsSetAllowTf32(options_, true);
  EXPECT_THAT(Jit(onnx_), Invalid("the option allow_tf32 is only for the target cuda"));
  PliantCompileOptionsSetAllowTf32(options_, false);
  EXPECT_THAT(Text(PliantCompileOptionsSetFusion(options_, "all")), Invalid("not 'all'"));
  EXPECT_THAT(Text(PliantCompileOptionsSetSkipPadding(options_, "yes")),
              Invalid("the option skip_padding takes one of auto, always, never"));
  EXPECT_THAT(Text(PliantCompileOptionsSetPrecision(options_, "int4")),
              Invalid("the option precision takes one of model, bf16, int8"));
  EXPECT_THAT(Text(PliantCompileOptionsAddCpuLevel(options_, "z80")), Invalid("x86-64-v3"));
  EXPECT_THAT(Text(PliantCompileOptionsAddCpuLevel(options_, "")), Invalid("empty"));
  EXPECT_THAT(Text(PliantCompileOptionsAddDim(options_, "", 1, 2)), Invalid("empty"));
  EXPECT_THAT(Text(PliantCompileOptionsAddDim(options_, "n", 2, 1)), Invalid("not a range"));
  EXPECT_THAT(Text(PliantCompileOptionsAddDim(options_, "n", -1, 1)), Invalid("not a range"));
  EXPECT_THAT(Text(PliantCompileOptionsSetCacheDir(options_, "")), Invalid("empty"));
  EXPECT_THAT(Text(PliantCompileOptionsSetCacheLimit(options_, -1)), Invalid("not -1"));
  EXPECT_EQ(Jit(onnx_), "1");
  EXPECT_EQ(Text(PliantCompileOptionsAddDim(options_, "m", 1, 2)), "OK");
  EXPECT_THAT(Text(PliantCompileOptionsAddDim(options_, "m", 1, 3)), Invalid("more than once"));
  EXPECT_THAT(Jit(onnx_), Invalid("the dim m=1..2 names no dynamic dim"));
}

TEST_F(CompilerApiTest, NullIsRefused) {
  PliantModel* model = nullptr;
  for (PliantStatus* status :
       {PliantCompileOptionsCreate(nullptr), PliantCompileOptionsSetFusion(nullptr, "none"),
        PliantCompileOptionsSetTarget(options_, nullptr),
        PliantCompileOptionsSetSkipPadding(options_, nullptr),
        PliantCompileOptionsSetPrecision(options_, nullptr),
        PliantCompileOptionsAddDim(options_, nullptr, 1, 1),
        PliantCompileOptionsSetCacheLimit(nullptr, 1), PliantCompile(nullptr, "a", nullptr),
        PliantCompile(onnx_.c_str(), nullptr, nullptr), PliantJitLoad(nullptr, {}, {}, &model),
        PliantJitLoad(onnx_.c_str(), {}, {}, nullptr),
        PliantJitLoadFromMemory(nullptr, 1, {}, {}, &model)}) {
    EXPECT_THAT(Text(status), Invalid("NULL"));
  }
  EXPECT_THAT(Text(PliantJitLoadFromMemory(nullptr, 0, {}, {}, &model)), Invalid("(0 bytes)"));
  PliantCompileOptionsDestroy(nullptr);
}

TEST_F(CompilerApiTest, BadModelsAreRefused) {
  EXPECT_THAT(Jit(folder_.Path("missing.onnx")), StartsWith("NOT_FOUND"));
  EXPECT_THAT(Jit(folder_.Path("")), Invalid("a directory"));
  EXPECT_THAT(JitBytes(bytes_.substr(0, 20)), Invalid("the model in memory (20 bytes) is trunc"));
  ASSERT_EQ(Text(PliantCompile(onnx_.c_str(), compiled_.c_str(), nullptr)), "OK");
  EXPECT_THAT(Jit(compiled_), Invalid("compiled already"));
  EXPECT_THAT(JitBytes(Read(compiled_)), Invalid("compiled already"));

  const std::string external = SampleModelWithExternalData("w.bin").SerializeAsString();
  folder_.Write("a.onnx", external);
  folder_.Write("w.bin", FloatBytes(3, 4));
  EXPECT_EQ(Jit(onnx_), "3");
  EXPECT_THAT(JitBytes(external), Invalid("a model in memory has no folder"));
  for (const std::string& output : {onnx_, folder_.Path("w.bin")}) {
    EXPECT_THAT(Text(PliantCompile(onnx_.c_str(), output.c_str(), {})), Invalid("would overwrite"));
  }
}

TEST_F(CompilerApiTest, NothingIsLoggedAboutABadName) {
  onnx_schema::ModelProto model = SampleModel(1);
  model.mutable_graph()->mutable_node(0)->set_output(0, "\xff");
  model.mutable_graph()->mutable_output(0)->set_name("\xff");
  const std::string bytes = model.SerializeAsString();
  testing::internal::CaptureStderr();
  EXPECT_THAT(JitBytes(bytes), Invalid("UTF-8"));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(CompilerApiTest, DamagedWeightsAreFoundEvenIfTheCallerWouldNotLook) {
  PliantLoadOptionsSetVerifyWeights(load_, false);
  EXPECT_EQ(Jit(onnx_), "1");
  const fs::path entry = Entries().at(0);
  std::fstream(entry).seekp(Read(entry).rfind(FloatBytes(1, 1))) << FloatBytes(9, 1);
  for (int turn = 0; turn < 2; ++turn) EXPECT_EQ(Jit(onnx_), "1");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("checksum of its weights")));
}

TEST_F(CompilerApiTest, TheCallersMistakeIsNotDamage) {
  const auto expect_same_error_from_the_entry = [&](const std::string& code) {
    fs::remove_all(cache_);
    const std::string error = Jit(onnx_);
    EXPECT_THAT(error, StartsWith(code));
    const fs::file_time_type written = fs::last_write_time(Entries().at(0));
    EXPECT_EQ(Jit(onnx_), error);
    EXPECT_TRUE(fs::last_write_time(Entries().at(0)) == written);
  };
  PliantLoadOptionsSetThreads(load_, -1);
  expect_same_error_from_the_entry("INVALID_ARGUMENT");
  PliantLoadOptionsSetThreads(load_, 1);
  EXPECT_EQ(Text(PliantCompileOptionsAddCpuLevel(options_, kForeignCpu)), "OK");
  expect_same_error_from_the_entry("FAILED_PRECONDITION");
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(CompilerApiTest, NeitherAFileNorAWarningThatCannotBeWrittenKillsTheHost) {
  PliantCompileOptionsSetWarningHandler(options_, nullptr, nullptr);
  const std::string log = folder_.Path("log");
  ChildProcess host([&] {
    LimitFileSize(20);
    dup2(creat(log.c_str(), 0600), STDERR_FILENO);
    EXPECT_EQ(Jit(onnx_), "1");
    EXPECT_THAT(Text(PliantCompile(onnx_.c_str(), compiled_.c_str(), {})), HasSubstr("too large"));
    int unread[2] = {};
    ASSERT_EQ(pipe(unread), 0);
    close(unread[0]);
    dup2(unread[1], STDERR_FILENO);
    EXPECT_EQ(Jit(onnx_), "1");
  });
  EXPECT_TRUE(host.Passes());
  EXPECT_THAT(Read(log), StartsWith("pliant: warning: "));
  EXPECT_FALSE(fs::exists(compiled_));
}

}  // namespace
}  // namespace pliant
