#include "proto/atomic_write.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iterator>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/file_image.h"
#include "tests/proto/temporary_folder.h"

namespace pliant::proto {
namespace {

using ::testing::HasSubstr;

class AtomicWriteTest : public ::testing::Test {
 protected:
  std::string Contents() const { return std::string(FileImage::Read(path_)->bytes()); }
  int64_t FileCount() const {
    return std::distance(std::filesystem::directory_iterator(folder_.Path("")), {});
  }

  TemporaryFolder folder_;
  std::string path_ = folder_.Path("file");
};

TEST_F(AtomicWriteTest, KeepsThePermissionsOfTheFileThatItReplaces) {
  ASSERT_TRUE(WriteAtomically(path_, "old").ok());
  for (const auto permissions : {std::filesystem::perms{0600}, std::filesystem::perms{0664}}) {
    std::filesystem::permissions(path_, permissions);
    ASSERT_TRUE(WriteAtomically(path_, "new").ok());
    EXPECT_EQ(std::filesystem::status(path_).permissions(), permissions);
  }
}

TEST_F(AtomicWriteTest, ReplacesAFileWithThePieces) {
  ASSERT_TRUE(WriteAtomically(path_, "old and longer").ok());
  const absl::string_view pieces[] = {"a", "", "bc"};
  ASSERT_TRUE(WriteAtomically(path_, pieces).ok());
  EXPECT_EQ(Contents(), "abc");
  EXPECT_EQ(FileCount(), 1);
}

TEST_F(AtomicWriteTest, AFailureInMidWriteChangesNothing) {
  folder_.Write("file", "old");
  rlimit limit = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
  const rlimit tiny = {10, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tiny);
  const absl::Status status = WriteAtomically(path_, std::string(100, 'x'));
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(status.ToString(), HasSubstr("File too large"));
  EXPECT_EQ(Contents(), "old");
  EXPECT_EQ(FileCount(), 1);
}

TEST_F(AtomicWriteTest, NamesAPathThatCannotBeWritten) {
  EXPECT_THAT(WriteAtomically(path_ + "/below", "x").ToString(), HasSubstr("below': No such file"));
  EXPECT_THAT(WriteAtomically(folder_.Path(""), "x").ToString(), HasSubstr("Is a directory"));
  EXPECT_EQ(FileCount(), 0);
}

TEST_F(AtomicWriteTest, FollowsALink) {
  folder_.Write("file", "old");
  std::filesystem::create_symlink(path_, folder_.Path("link"));
  ASSERT_TRUE(WriteAtomically(folder_.Path("link"), "new").ok());
  EXPECT_EQ(Contents(), "new");
}

TEST_F(AtomicWriteTest, WritesIntoAPipe) {
  ASSERT_EQ(mkfifo(path_.c_str(), 0600), 0);
  const int reader = open(path_.c_str(), O_RDONLY | O_NONBLOCK);
  ASSERT_GE(reader, 0);
  EXPECT_TRUE(WriteAtomically(path_, "abc").ok());
  char received[8] = {};
  EXPECT_EQ(read(reader, received, sizeof(received)), 3);
  close(reader);
  EXPECT_TRUE(std::filesystem::is_fifo(path_));
}

}  // namespace
}  // namespace pliant::proto
