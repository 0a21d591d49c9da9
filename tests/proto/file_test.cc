#include "proto/file.h"

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/atomic_write.h"
#include "tests/proto/temporary_folder.h"

namespace pliant::proto {
namespace {

using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

Artifact Sample(size_t name_length = 3) {
  Artifact artifact;
  artifact.program.add_inputs()->set_name(std::string(name_length, 'x'));
  artifact.weights = "some weights";
  return artifact;
}

std::string Refusal(absl::string_view bytes, const ReadOptions& options = {}) {
  return std::string(VerifiedFile::FromBytes(bytes, options).status().message());
}

TEST(FileTest, RoundTripsWithAlignedWeightsAtEveryPadding) {
  for (size_t length = 3950; length < 4150; ++length) {
    const std::string bytes = *Serialize(Sample(length));
    const absl::StatusOr<VerifiedFile> file = VerifiedFile::FromBytes(bytes);
    ASSERT_TRUE(file.ok()) << file.status();
    EXPECT_EQ(file->program().inputs(0).name().size(), length);
    EXPECT_EQ(file->weights(), "some weights");
    EXPECT_EQ(reinterpret_cast<uintptr_t>(file->weights().data()) % kWeightsAlignment, 0);
  }
}

TEST(FileTest, IsOneProtobufMessage) {
  File file;
  ASSERT_TRUE(file.ParseFromString(*Serialize(Sample())));
  EXPECT_EQ(file.magic(), "PLIANT");
  EXPECT_EQ(file.format_version(), 2);
  EXPECT_EQ(file.program().inputs(0).name(), "xxx");
  EXPECT_EQ(file.weights(), "some weights");
}

TEST(FileTest, HoldsAnEmptyArtifact) { EXPECT_EQ(Refusal(*Serialize({})), ""); }

TEST(FileTest, RefusesEveryFlippedByte) {
  std::string bytes = *Serialize(Sample());
  for (size_t i = 0; i < bytes.size(); ++i) {
    const bool near_an_end = i < 64 || i + 32 > bytes.size();
    for (int bit = near_an_end ? 0 : 7; bit < 8; ++bit) {
      bytes[i] ^= 1 << bit;
      ASSERT_THAT(Refusal(bytes), HasSubstr("damaged")) << "byte " << i << ", bit " << bit;
      bytes[i] ^= 1 << bit;
    }
  }
}

TEST(FileTest, RefusesEveryTruncation) {
  const std::string bytes = *Serialize(Sample());
  for (size_t size = 1; size < bytes.size(); ++size) {
    ASSERT_THAT(Refusal(bytes.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST(FileTest, SaysWhatElseIsWrong) {
  const std::string bytes = *Serialize(Sample());
  std::string newer = bytes.substr(0, 13);
  newer[9] = 3;
  EXPECT_THAT(Refusal(newer), HasSubstr("format version 3, newer than version 2"));
  EXPECT_THAT(Refusal(bytes + "abc"), HasSubstr("3 extra bytes"));
  EXPECT_THAT(Refusal(""), HasSubstr("is empty"));
  EXPECT_THAT(Refusal("\x08\x08\x12\x07pytorch"), HasSubstr("looks like an ONNX model"));
  EXPECT_THAT(Refusal("plain text"), HasSubstr("not a compiled Pliant model"));
}

std::string InFormat1(const Artifact& artifact) { return Serialize(artifact)->replace(9, 1, "\1"); }

TEST(FileTest, Format1HasNoneOfTheMeaningsOfFormat2) {
  const auto with_weight = [](DType dtype, Weight::Layout layout) {
    Artifact artifact = Sample();
    Weight* weight = artifact.program.add_weights();
    weight->set_dtype(dtype);
    weight->set_layout(layout);
    return artifact;
  };
  EXPECT_EQ(Refusal(InFormat1(with_weight(FLOAT32, Weight::PANELS_16))), "");
  EXPECT_EQ(Refusal(InFormat1(with_weight(INT8, Weight::ROW_MAJOR))), "");

  std::vector<Artifact> later = {Sample(), Sample(), with_weight(INT4, Weight::ROW_MAJOR)};
  later[0].program.mutable_inputs(0)->set_dtype(UINT4);
  later[1].program.add_outputs()->set_dtype(INT4);
  for (const DType dtype : {INT8, UINT8, UINT4, FLOAT16, BFLOAT16}) {
    later.push_back(with_weight(dtype, Weight::PANELS_16));
  }
  for (const Artifact& artifact : later) {
    EXPECT_EQ(Refusal(*Serialize(artifact)), "");
    EXPECT_THAT(Refusal(InFormat1(artifact)), HasSubstr("which its format version 1 lacks"));
  }
}

constexpr uint32_t kMinusOne = 30;
constexpr uint32_t kSymbol = 31;

// Opens a file of format 1 whose only launch is in a loop in a branch, and returns the launch's
// call. Each expression below kMinusOne is the constant of its own position.
absl::StatusOr<LibraryCall> Upgraded(std::optional<LibraryFunction> function,
                                     const std::vector<uint32_t>& scalars) {
  Artifact artifact;
  for (int i = 0; i < kMinusOne; ++i) artifact.program.add_exprs()->set_constant(i);
  artifact.program.add_exprs()->set_constant(-1);
  artifact.program.add_exprs()->set_op(Expr::SYMBOL);
  Loop& loop = *artifact.program.add_steps()->mutable_branch()->add_else_steps()->mutable_loop();
  Launch& launch = *loop.add_steps()->mutable_kernel()->add_versions()->add_launches();
  launch.mutable_call();
  if (function) launch.set_library(*function);
  launch.mutable_scalars()->Assign(scalars.begin(), scalars.end());
  const absl::StatusOr<VerifiedFile> file = VerifiedFile::FromBytes(InFormat1(artifact));
  if (!file.ok()) return file.status();
  const Step& step = file->program().steps(0).branch().else_steps(0).loop().steps(0);
  EXPECT_EQ(step.kernel().versions(0).launches(0).scalars_size(), 0);
  return step.kernel().versions(0).launches(0).call();
}

TEST(FileTest, NamesTheScalarsOfFormat1) {
  using ::testing::ElementsAre;
  using Ids = std::vector<int64_t>;
  const ArgSortCall sort = Upgraded(ARG_SORT, {INT64, 20, 21, 1}).value().arg_sort();
  EXPECT_THAT(Ids({sort.dtype(), sort.length(), sort.inner(), sort.count(), sort.descending()}),
              ElementsAre(INT64, 20, 21, 20, 1));
  const TruePositionsCall search = Upgraded(TRUE_POSITIONS, {20, 21}).value().true_positions();
  EXPECT_THAT(Ids({search.bools(), search.positions()}), ElementsAre(20, 21));
  const ScatterCall s = Upgraded(SCATTER, {INT8, 20, 21, 2}).value().scatter();
  EXPECT_THAT(Ids({s.dtype(), s.elements(), s.updates(), s.positions(), s.combine()}),
              ElementsAre(INT8, 20, 21, 21, ScatterCall::PRODUCT));

  std::vector<uint32_t> scalars = {4,  5,  6,  0,  7,  8,  9,  10, 1, 11,
                                   12, 13, 14, 15, 16, 17, 18, 19, 3};
  const MatmulCall m = Upgraded(MATMUL, scalars).value().matmul();
  const auto fields = [](const MatmulCall::Matrix& x) {
    return Ids(
        {x.place().buffer(), x.place().offset(), x.leading(), x.column_major(), x.batch_stride()});
  };
  EXPECT_THAT(fields(m.lhs()), ElementsAre(4, 5, 6, 0, 7));
  EXPECT_THAT(fields(m.rhs()), ElementsAre(8, 9, 10, 1, 11));
  EXPECT_THAT(Ids({m.bias().buffer(), m.bias().offset(), m.result().buffer(), m.result().offset(),
                   m.batch(), m.m(), m.n(), m.k(), m.rounding()}),
              ElementsAre(12, 13, 14, 15, 16, 17, 18, 19, MatmulCall::TO_BF16));
  scalars[10] = kMinusOne;
  EXPECT_FALSE(Upgraded(MATMUL, scalars).value().matmul().has_bias());
  for (const uint32_t buffer : {kMinusOne, kSymbol}) {
    scalars[5] = buffer;
    EXPECT_THAT(Upgraded(MATMUL, scalars).status().ToString(),
                HasSubstr("one that it does not take"));
  }
}

TEST(FileTest, RefusesLibraryCallsThatFormat1Lacks) {
  for (const std::vector<uint32_t>& scalars : std::vector<std::vector<uint32_t>>{
           {}, {1, 1, 1}, {1, 1, 1, 1, 1}, {1, 1, 1, 5}, {kSymbol, 1, 1, 1}, {999, 1, 1, 1}}) {
    EXPECT_THAT(Upgraded(SCATTER, scalars).status().ToString(), HasSubstr("is damaged: a library"));
  }
  EXPECT_THAT(Upgraded(std::nullopt, {}).status().ToString(), HasSubstr("format version 1 lacks"));
}

TEST(FileTest, IsWrittenAgainInItsOwnFormat) {
  const TemporaryFolder folder;
  const std::string path = folder.Path("model.pliant");
  const absl::StatusOr<VerifiedFile> old = VerifiedFile::FromBytes(InFormat1(Sample()));
  ASSERT_TRUE(old.ok()) << old.status();
  ASSERT_TRUE(WriteAgain(*old->contents(), path).ok());
  EXPECT_EQ(VerifiedFile::Open(path)->format_version(), 1);
}

TEST(FileTest, SkipsTheWeightsChecksumOnRequest) {
  std::string bytes = *Serialize(Sample());
  bytes.back() ^= 1;
  EXPECT_THAT(Refusal(bytes), HasSubstr("checksum of its weights"));
  EXPECT_EQ(Refusal(bytes, {.verify_weights = false}), "");
}

TEST(FileTest, DoesNotWriteWhatItCouldNotRead) {
  Artifact artifact;
  Step* step = artifact.program.add_steps();
  for (int depth = 0; depth < 60; ++depth) step = step->mutable_loop()->add_steps();
  EXPECT_THAT(Serialize(artifact).status().ToString(), HasSubstr("nested too deeply"));
}

TEST(FileTest, AnOpenFileSurvivesItsReplacement) {
  const TemporaryFolder folder;
  const std::string path = folder.Path("model.pliant");
  ASSERT_TRUE(WriteFile(Sample(), path).ok());
  const absl::StatusOr<VerifiedFile> mapped = VerifiedFile::Open(path);
  ASSERT_TRUE(WriteFile({.weights = "other weights"}, path).ok());
  const absl::StatusOr<VerifiedFile> copied = VerifiedFile::Open(path, {.copy = true});
  std::filesystem::resize_file(path, 0);
  ASSERT_TRUE(mapped.ok() && copied.ok());
  EXPECT_EQ(mapped->weights(), "some weights");
  EXPECT_EQ(copied->weights(), "other weights");
}

TEST(FileTest, OpensAnArtifactAsItsFileWouldOpen) {
  const VerifiedFile file = VerifiedFile::FromArtifact(Sample()).value();
  EXPECT_EQ(file.program().inputs(0).name(), "xxx");
  EXPECT_EQ(file.weights(), "some weights");
  EXPECT_EQ(reinterpret_cast<uintptr_t>(file.weights().data()) % kWeightsAlignment, 0);
  EXPECT_EQ(file.file_bytes(), Serialize(Sample())->size());
}

class SideFileTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(WriteFile(Sample(), path_, kAlways).ok());
    side_ = VerifiedFile::Open(path_).value().side_file();
    side_name_ = std::filesystem::path(side_).filename();
  }

  std::vector<std::string> Files() const {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_.Path(""))) {
      names.push_back(entry.path().filename());
    }
    return names;
  }

  std::string Problem(const ReadOptions& options = {}) const {
    return std::string(VerifiedFile::Open(path_, options).status().message());
  }

  static constexpr WriteOptions kAlways = {.side_file_threshold = 0};
  const TemporaryFolder folder_;
  const std::string path_ = folder_.Path("model.pliant");
  std::string side_;
  std::string side_name_;
};

TEST_F(SideFileTest, HoldsTheWeightsOfAFileThatIsStillOneMessage) {
  EXPECT_THAT(side_name_, ::testing::MatchesRegex("pliant-[0-9a-f]{16}[.]weights"));
  EXPECT_THAT(Files(), UnorderedElementsAre("model.pliant", side_name_));
  for (bool copy : {false, true}) {
    EXPECT_EQ(VerifiedFile::Open(path_, {.copy = copy}).value().weights(), "some weights");
  }
  File message;
  ASSERT_TRUE(message.ParseFromString(std::string(FileImage::Read(path_)->bytes())));
  EXPECT_EQ(message.side_file_bytes(), 12);
  EXPECT_EQ(message.weights(), "");
}

TEST_F(SideFileTest, IsUsedOnlyPastTheThreshold) {
  const size_t size = Serialize(Sample())->size();
  ASSERT_TRUE(WriteFile(Sample(), path_, {size - 1}).ok());
  EXPECT_THAT(Files(), UnorderedElementsAre("model.pliant", side_name_));
  ASSERT_TRUE(WriteFile(Sample(), path_, {size}).ok());
  EXPECT_THAT(Files(), UnorderedElementsAre("model.pliant"));
}

TEST_F(SideFileTest, IsRefusedByNameIfDamagedOrMissing) {
  folder_.Write(side_name_, "some weightz");
  EXPECT_THAT(Problem(), HasSubstr(side_ + "', which is damaged"));
  EXPECT_EQ(Problem({.verify_weights = false}), "");
  folder_.Write(side_name_, "some");
  EXPECT_THAT(Problem({.verify_weights = false}), HasSubstr("it has 4 bytes, not 12"));
  std::filesystem::remove(side_);
  EXPECT_THAT(Problem(), HasSubstr(side_ + "', which is missing"));
  EXPECT_THAT(Refusal(FileImage::Read(path_)->bytes()), HasSubstr(side_name_));
}

TEST_F(SideFileTest, LeavesNoByteOfTheMainFileUnchecked) {
  const std::string bytes(FileImage::Read(path_)->bytes());
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 1;
    for (const std::string& contents : {changed, bytes.substr(0, i), bytes + "x"}) {
      folder_.Write("model.pliant", contents);
      ASSERT_NE(Problem(), "") << i;
    }
  }
}

TEST_F(SideFileTest, GoesWithTheLastModelThatNeedsIt) {
  const VerifiedFile loaded = VerifiedFile::Open(path_).value();
  const std::string copy = folder_.Path("copy");
  std::filesystem::copy(path_, copy);
  ASSERT_TRUE(WriteFile({.weights = "other weights"}, path_, kAlways).ok());
  EXPECT_EQ(VerifiedFile::Open(copy).value().weights(), "some weights");
  ASSERT_TRUE(WriteFile({.weights = "other weights"}, copy, kAlways).ok());
  EXPECT_FALSE(std::filesystem::exists(side_));
  EXPECT_EQ(Files().size(), 3);
  EXPECT_EQ(loaded.weights(), "some weights");
}

TEST_F(SideFileTest, MayBeOverwrittenOnceItIsOpened) {
  const VerifiedFile loaded = VerifiedFile::Open(path_).value();
  for (const char* contents : {"SOME WEIGHTS", ""}) {
    folder_.Write(side_name_, contents);
    EXPECT_EQ(loaded.weights(), "some weights");
  }
}

TEST_F(SideFileTest, IsOnlyMappedIfItIsLargerThanTheMemory) {
  ASSERT_TRUE(WriteFile({.weights = std::string(2000, 'w')}, path_, kAlways).ok());
  EXPECT_THAT(Problem({.memory_bytes = 1000}), HasSubstr("copy_file"));
  EXPECT_EQ(Problem({.copy = false, .memory_bytes = 1000}), "");
}

TEST_F(SideFileTest, IsNotLeftByAFailedWrite) {
  const Artifact other = {.weights = "other weights"};
  EXPECT_FALSE(WriteFile(other, folder_.Path(std::string(300, 'x')), kAlways).ok());
  EXPECT_THAT(WriteFile(other, folder_.Path(""), kAlways).ToString(), HasSubstr("regular file"));
  EXPECT_THAT(Files(), UnorderedElementsAre("model.pliant", side_name_));
}

TEST_F(SideFileTest, StaysBesideTheTargetOfALink) {
  const TemporaryFolder elsewhere;
  const std::string link = elsewhere.Path("link.pliant");
  std::filesystem::create_symlink(path_, link);
  ASSERT_TRUE(WriteFile({.weights = "other weights"}, link, kAlways).ok());
  EXPECT_EQ(VerifiedFile::Open(link).value().weights(), "other weights");
  EXPECT_EQ(VerifiedFile::Open(path_).value().weights(), "other weights");
  EXPECT_EQ(Files().size(), 2);
}

TEST(InputFileTest, NoticesAWriteButNotARename) {
  const TemporaryFolder folder;
  const std::string path = folder.Path("file");
  for (const char* other : {"", "new", "longer"}) {
    folder.Write("file", "old");
    std::filesystem::last_write_time(
        path, std::filesystem::last_write_time(path) - std::chrono::hours(1));
    const InputFile file = InputFile::Open(path).value();
    folder.Write("file", other);
    EXPECT_THAT(FileImage::Read(file).status().message(), HasSubstr("changed while"));
  }
  const InputFile file = InputFile::Open(path).value();
  ASSERT_TRUE(WriteAtomically(path, "renamed").ok());
  EXPECT_EQ(FileImage::Read(file).value().bytes(), "longer");
}

TEST(FileTest, NamesAPathThatCannotBeRead) {
  const TemporaryFolder folder;
  ASSERT_TRUE(WriteAtomically(folder.Path("empty"), "").ok());
  const auto refusal = [&](const char* name) {
    return VerifiedFile::Open(folder.Path(name)).status().ToString();
  };
  EXPECT_THAT(refusal("absent"), HasSubstr("absent': No such file"));
  EXPECT_THAT(refusal("empty"), HasSubstr("empty' is empty"));
  EXPECT_THAT(refusal(""), HasSubstr("it is a directory"));
}

}  // namespace
}  // namespace pliant::proto
