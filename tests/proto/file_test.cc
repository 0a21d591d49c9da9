#include "proto/file.h"

#include <filesystem>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/atomic_write.h"
#include "tests/proto/temporary_folder.h"

namespace pliant::proto {
namespace {

using ::testing::HasSubstr;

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
  EXPECT_EQ(file.format_version(), 1);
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
  newer[9] = 2;
  EXPECT_THAT(Refusal(newer), HasSubstr("format version 2, newer than version 1"));
  EXPECT_THAT(Refusal(bytes + "abc"), HasSubstr("3 extra bytes"));
  EXPECT_THAT(Refusal(""), HasSubstr("is empty"));
  EXPECT_THAT(Refusal("\x08\x08\x12\x07pytorch"), HasSubstr("looks like an ONNX model"));
  EXPECT_THAT(Refusal("plain text"), HasSubstr("not a compiled Pliant model"));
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
