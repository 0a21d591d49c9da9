// Eviction, damage, trust and disks that refuse.
#include "compiler/jit/cache.h"

#include <sys/stat.h>

#include <cstdlib>
#include <fstream>

#include "compiler/jit/file_lock.h"
#include "tests/compiler/jit/cache_fixture.h"
#include "tests/compiler/jit/child_process.h"

namespace pliant::jit {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr uid_t kNobody = 65534;

class CacheTest : public CacheFixture {
 protected:
  CacheTest() {
    Put("a.onnx", 1);
    Put("b.onnx", 2);
    Put("c.onnx", 3);
  }

  // The file of the entry, which is made if need be.
  fs::path EntryOf(const std::string& name) const {
    std::string warnings;
    Get(name, warnings).IgnoreError();
    return fs::canonical(std::get<Entry>(Get(name, warnings).value()).path);
  }

  void ExpectReplaced(const std::string& why) const {
    EXPECT_THAT(Load("a.onnx"), AllOf(StartsWith("compiled 1; warning: a cache entry cannot"),
                                      HasSubstr(cache_.folder), HasSubstr(why)));
    EXPECT_EQ(Load("a.onnx"), "found 1");
  }
};

TEST_F(CacheTest, IsLeftAloneWhenOffOrAskedForTheIr) {
  cache_.use = false;
  EXPECT_EQ(Load("a.onnx"), "compiled 1");
  cache_.use = true;
  options_.dump_ir = folder_.Path("ir");
  EXPECT_EQ(Load("a.onnx"), "compiled 1");
  EXPECT_FALSE(fs::exists(cache_.folder));
}

TEST_F(CacheTest, ARefusedModelLeavesNothing) {
  folder_.Write("bad.onnx", "not a model");
  EXPECT_THAT(Load("bad.onnx"), StartsWith("refused"));
  EXPECT_EQ(CountNames(), 0);
}

TEST_F(CacheTest, EvictsWhatWasUsedLongestAgo) {
  cache_.limit = fs::file_size(EntryOf("a.onnx")) * 5 / 2;
  EXPECT_EQ(Load("b.onnx"), "compiled 2");
  std::string warnings;
  const std::unique_ptr<Model> evicted = ModelOf(Get("b.onnx", warnings).value());
  EXPECT_EQ(Load("a.onnx"), "found 1");
  EXPECT_EQ(Load("c.onnx"), "compiled 3");
  EXPECT_LE(BytesOnDisk(), cache_.limit);
  EXPECT_EQ(CountNames(), 2);
  EXPECT_EQ(FirstWeight(*evicted), 2);
  EXPECT_EQ(Load("a.onnx"), "found 1");
  EXPECT_EQ(Load("c.onnx"), "found 3");
  EXPECT_EQ(Load("b.onnx"), "compiled 2");
}

TEST_F(CacheTest, AnEntryOverTheLimitIsNotStoredAndEvictsNothing) {
  cache_.limit = fs::file_size(EntryOf("a.onnx")) * 2;
  Put("large.onnx", 5, 100'000);
  EXPECT_THAT(Load("large.onnx"), AllOf(StartsWith("compiled 5"), HasSubstr("cache's limit")));
  EXPECT_EQ(CountNames(), 1);
  EXPECT_EQ(Load("a.onnx"), "found 1");
}

TEST_F(CacheTest, RemovesOnlyWhatItMade) {
  const fs::path entry = EntryOf("a.onnx");
  const std::string hex(kKeyDigits, 'a');
  const std::string others[] = {"cache/mine.pliant",
                                "cache/" + hex,
                                "cache/" + hex + ".lock",
                                "cache/pliant-0123456789abcdef.weights",
                                "cache/pliant-notes/0123456789abcdef.pliant",
                                "linked/0123456789abcdef.pliant",
                                entry.parent_path().lexically_relative(folder_.Path("")) / "notes"};
  for (const std::string& name : others) folder_.Write(name, "mine");
  fs::create_directory_symlink("../linked", cache_.folder + "/pliant-" + hex);
  cache_.limit = 1;
  EXPECT_THAT(Load("b.onnx"), StartsWith("compiled 2"));
  EXPECT_FALSE(fs::exists(entry));
  for (const std::string& name : others) EXPECT_TRUE(fs::exists(folder_.Path(name))) << name;
}

TEST_F(CacheTest, ASideFileIsCheckedCountedAndEvicted) {
  Put("a.onnx", 1, 100'000);
  onnx::Source source = onnx::Source::Read(folder_.Path("a.onnx")).value();
  const Key key = Key::Of(source, {}).value();
  const proto::Artifact artifact = Compile(source).value();
  const Cache cache(TrustedFolder::Open(cache_.folder).value(), cache_.limit);
  const auto store = [&] {
    const std::unique_ptr<FileLock> lock = FileLock::Try(cache.LockPath(key)).value();
    return cache.Store(key, artifact, {.side_file_threshold = 0});
  };
  ASSERT_EQ(store(), absl::OkStatus());
  ASSERT_EQ(Files().size(), 2);
  EXPECT_EQ(Load("a.onnx"), "found 1");
  std::fstream(cache.Find(key).value().file.side_file()) << "damage";
  ExpectReplaced("checksum");

  ASSERT_EQ(store(), absl::OkStatus());
  cache_.limit = BytesOnDisk();
  EXPECT_EQ(Load("b.onnx"), "compiled 2");
  EXPECT_EQ(Files().size(), 1);
}

TEST_F(CacheTest, ADamagedEntryIsReplaced) {
  const fs::path entry = EntryOf("a.onnx");
  const int64_t size = fs::file_size(entry);
  for (const int64_t kept : {int64_t{0}, int64_t{20}, size / 2, size - 1, size + 1}) {
    fs::resize_file(entry, kept);
    ExpectReplaced(entry.filename());
  }
  for (const int64_t at : {0L, 9L, 16L, 25L, 100L, size - 1}) {
    std::fstream file(entry);
    const char byte = static_cast<char>(file.seekg(at).get());
    file.seekp(at).put(static_cast<char>(~byte)).flush();
    ExpectReplaced(entry.filename());
  }
  fs::remove_all(entry.parent_path());
  std::ofstream(entry.parent_path()) << "a file";
  ExpectReplaced("is not a folder");
  fs::remove(entry);
  EXPECT_EQ(Load("a.onnx"), "compiled 1");
  EXPECT_EQ(Load("a.onnx"), "found 1");
  EXPECT_EQ(Files().size(), 1);
}

TEST_F(CacheTest, AnotherModelsEntryIsDamage) {
  const fs::path a = EntryOf("a.onnx");
  const fs::path b = EntryOf("b.onnx");
  fs::copy_file(b, a, fs::copy_options::overwrite_existing);
  ExpectReplaced("holds another model");
  fs::remove_all(a.parent_path());
  fs::rename(b.parent_path(), a.parent_path());
  ExpectReplaced("holds another model");
}

TEST_F(CacheTest, IsPrivateWhateverTheUmask) {
  const mode_t before = umask(0);
  cache_.folder = folder_.Path("new/cache");
  EXPECT_EQ(Load("a.onnx"), "compiled 1");
  umask(before);
  EXPECT_EQ(Load("a.onnx"), "found 1");
  EXPECT_EQ(fs::status(cache_.folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(folder_.Path("new")).permissions(), fs::perms::owner_all);
}

TEST_F(CacheTest, DistrustsWhatOthersMayWrite) {
  const fs::path entry = EntryOf("a.onnx");
  for (const fs::perms write : {fs::perms::group_write, fs::perms::others_write}) {
    for (const fs::path& path : {entry, entry.parent_path()}) {
      fs::permissions(path, write, fs::perm_options::add);
      ExpectReplaced("other users may write");
    }
    fs::permissions(cache_.folder, fs::perms::owner_all | write);
    EXPECT_THAT(Load("a.onnx"), StartsWith("compiled 1; warning: the cache is not used: other"));
    fs::permissions(cache_.folder, fs::perms::owner_all);
  }
  fs::rename(entry, folder_.Path("moved"));
  fs::create_symlink(folder_.Path("moved"), entry);
  ExpectReplaced("is not a regular file");
}

TEST_F(CacheTest, DistrustsWhatAnotherUserOwns) {
  const fs::path entry = EntryOf("a.onnx");
  for (const fs::path& path : {entry, entry.parent_path()}) {
    if (geteuid() == kNobody || chown(path.c_str(), kNobody, kNobody) != 0) {
      GTEST_SKIP() << "only root can give files away";
    }
    ExpectReplaced("belongs to another user");
  }
  ASSERT_EQ(chown(cache_.folder.c_str(), kNobody, kNobody), 0);
  EXPECT_THAT(Load("a.onnx"), AllOf(StartsWith("compiled 1"), HasSubstr("another user")));
}

TEST_F(CacheTest, AReadOnlyCacheStillServes) {
  EXPECT_EQ(Load("a.onnx"), "compiled 1");
  for (const char* name : {"", "a.onnx", "b.onnx"}) chmod(folder_.Path(name).c_str(), 0755);
  chmod(cache_.folder.c_str(), 0555);
  ChildProcess reader([&] {
    // Permissions do not stop root.
    ASSERT_TRUE(geteuid() != 0 || (setgid(kNobody) == 0 && setuid(kNobody) == 0));
    EXPECT_EQ(Load("a.onnx"), "found 1");
    EXPECT_THAT(Load("b.onnx"), AllOf(StartsWith("compiled 2; warning"), HasSubstr("denied"),
                                      HasSubstr(cache_.folder), Not(HasSubstr("/proc"))));
  });
  EXPECT_TRUE(reader.Passes());
  chmod(cache_.folder.c_str(), 0700);
}

TEST_F(CacheTest, ADiskThatFillsUpGivesAWarningAndKeepsNothing) {
  ChildProcess writer([&] {
    LimitFileSize(1000);
    EXPECT_THAT(Load("a.onnx"), AllOf(StartsWith("compiled 1; warning"), HasSubstr("too large")));
  });
  EXPECT_TRUE(writer.Passes());
  EXPECT_EQ(CountNames(), 0);
}

TEST_F(CacheTest, TheEnvironmentChoosesTheFolder) {
  ChildProcess child([&] {
    cache_.folder = "";
    for (const char* name : {"HOME", "XDG_CACHE_HOME", "PLIANT_CACHE_DIR"}) unsetenv(name);
    const auto unused = StartsWith("compiled 1; warning: the cache is not used");
    EXPECT_THAT(Load("a.onnx"), unused);
    for (const std::string& home : {std::string(), folder_.Path("none"), folder_.Path("a.onnx")}) {
      setenv("HOME", home.c_str(), 1);
      EXPECT_THAT(Load("a.onnx"), unused);
    }
    setenv("XDG_CACHE_HOME", "relative", 1);
    for (const auto& [name, value, made] : {std::tuple("HOME", "", ".cache/pliant"),
                                            std::tuple("XDG_CACHE_HOME", "xdg", "xdg/pliant"),
                                            std::tuple("PLIANT_CACHE_DIR", "own", "own")}) {
      setenv(name, folder_.Path(value).c_str(), 1);
      EXPECT_EQ(Load("a.onnx"), "compiled 1");
      EXPECT_FALSE(fs::is_empty(folder_.Path(made)));
    }
    setenv("PLIANT_CACHE_DIR", folder_.Path("a.onnx/below").c_str(), 1);
    EXPECT_THAT(Load("a.onnx"), unused);
  });
  EXPECT_TRUE(child.Passes());
}

}  // namespace
}  // namespace pliant::jit
