// Many threads and processes on one cache, some of which are killed.
#include <algorithm>
#include <list>
#include <thread>

#include "tests/compiler/jit/cache_fixture.h"
#include "tests/compiler/jit/child_process.h"

namespace pliant::jit {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::AnyOf;
using testing::HasSubstr;
using testing::StartsWith;

constexpr int kWorkers = 6;
constexpr absl::string_view kWaiting = "wait-for-another-process";

class ConcurrencyTest : public CacheFixture {
 protected:
  ConcurrencyTest() {
    Put("a.onnx", 1);
    Put("b.onnx", 2);
  }

  // Has `action` run in this process, each time that it reaches `stage`.
  void At(absl::string_view stage, const std::function<void()>& action) {
    options_.progress = [=](absl::string_view reached) {
      if (reached == stage) action();
    };
  }

  // Returns once the process has the lock of a.onnx. It goes on after `resume_`.
  std::unique_ptr<ChildProcess> StartHolder(const std::function<void()>& first = [] {}) {
    auto holder = std::make_unique<ChildProcess>([&] {
      At("import", [&] {
        first();
        reached_.Post();
        resume_.Wait();
      });
      EXPECT_THAT(Load("a.onnx"), StartsWith("compiled 1"));
    });
    reached_.Wait();
    return holder;
  }

  // Returns once they all wait for the lock of a.onnx.
  void StartWaiters() {
    for (int i = 0; i < kWorkers; ++i) {
      workers_.emplace_back([&] {
        At(kWaiting, [&] { reached_.Post(); });
        Work();
      });
      reached_.Wait();
    }
  }

  void Work() const {
    const std::string outcome = Load("a.onnx");
    EXPECT_THAT(outcome, AnyOf("compiled 1", "found 1"));
    outcomes_.Post(outcome[0]);
  }

  // How many of the calls of Work compiled.
  int CountCompiles() {
    for (ChildProcess& worker : workers_) {
      if (!worker.Passes()) return -1;
    }
    int compiles = 0;
    for (int i = 0; i < kWorkers; ++i) compiles += outcomes_.Wait() == 'c' ? 1 : 0;
    return compiles;
  }

  Semaphore reached_;
  Semaphore resume_;
  Semaphore outcomes_;
  std::list<ChildProcess> workers_;
};

TEST_F(ConcurrencyTest, ProcessesThatStartTogetherCompileOnce) {
  for (int i = 0; i < kWorkers; ++i) {
    workers_.emplace_back([&] {
      resume_.Wait();
      Work();
    });
  }
  for (int i = 0; i < kWorkers; ++i) resume_.Post();
  EXPECT_EQ(CountCompiles(), 1);
  EXPECT_EQ(CountNames(), 1);
}

TEST_F(ConcurrencyTest, SoDoThreads) {
  std::vector<std::jthread> threads(kWorkers);
  for (std::jthread& thread : threads) thread = std::jthread([&] { Work(); });
  threads.clear();
  EXPECT_EQ(CountCompiles(), 1);
  EXPECT_EQ(CountNames(), 1);
}

TEST_F(ConcurrencyTest, OneWaiterTakesOverFromAKilledCompiler) {
  const auto holder = StartHolder();
  StartWaiters();
  holder->Kill();
  EXPECT_EQ(CountCompiles(), 1);
  EXPECT_EQ(CountNames(), 1);
}

TEST_F(ConcurrencyTest, AStuckCompilerDelaysOnlyItsOwnModelAndNotForEver) {
  const auto holder = StartHolder();
  EXPECT_EQ(Load("b.onnx"), "compiled 2");
  cache_.patience = std::chrono::milliseconds(30);
  EXPECT_THAT(Load("a.onnx"), AllOf(StartsWith("compiled 1; warning"), HasSubstr("too long")));
  resume_.Post();
  EXPECT_TRUE(holder->Passes());
  EXPECT_EQ(Load("a.onnx"), "found 1");
}

TEST_F(ConcurrencyTest, AChildOfAKilledCompilerDoesNotKeepItsLock) {
  const Semaphore finish;
  const auto holder = StartHolder([&] {
    const Semaphore started;
    if (fork() == 0) {
      started.Post();
      finish.Wait();
      _exit(0);
    }
    started.Wait();
  });
  holder->Kill();
  cache_.patience = {};
  EXPECT_EQ(Load("a.onnx"), "compiled 1");
  finish.Post();
}

TEST_F(ConcurrencyTest, AModelThatChangesDuringTheWaitIsStoredAsWhatItBecame) {
  const auto holder = StartHolder();
  At(kWaiting, [&] {
    Put("a.onnx", 7);
    holder->Kill();
  });
  EXPECT_EQ(Load("a.onnx"), "compiled 7");
  EXPECT_EQ(Load("a.onnx"), "found 7");
  Put("a.onnx", 1);
  EXPECT_EQ(Load("a.onnx"), "compiled 1");
}

TEST_F(ConcurrencyTest, AKillInTheMiddleOfAWriteLeavesNothingThatLasts) {
  Put("large.onnx", 5, 4'000'000);
  const auto is_writing = [&] {
    std::error_code error;
    for (fs::recursive_directory_iterator it(cache_.folder, error), end; !error && it != end;
         it.increment(error)) {
      if (it.depth() == 1) return true;
    }
    return false;
  };
  // The writer may outrun the kill.
  const auto was_cut_short = [&] {
    return std::ranges::any_of(
        Files(), [](const fs::path& file) { return file.parent_path().extension() == ".tmp"; });
  };
  for (const auto& [next, outcome] :
       {std::pair("large.onnx", "compiled 5"), std::pair("a.onnx", "compiled 1")}) {
    do {
      fs::remove_all(cache_.folder);
      ChildProcess writer([&] { Load("large.onnx"); });
      while (!is_writing()) std::this_thread::sleep_for(std::chrono::microseconds(200));
      writer.Kill();
    } while (!was_cut_short());
    EXPECT_EQ(Load(next), outcome);
    EXPECT_EQ(CountNames(), 1);
    EXPECT_EQ(Files().size(), 1);
  }
}

TEST_F(ConcurrencyTest, ProcessesThatEvictEachOtherGetTheirOwnModels) {
  constexpr int kModels = 4;
  EXPECT_EQ(Load("a.onnx"), "compiled 1");
  cache_.limit = BytesOnDisk() * 5 / 2;
  for (int i = 0; i < kModels; ++i) Put(absl::StrCat(i), i);
  for (int worker = 0; worker < kWorkers; ++worker) {
    workers_.emplace_back([&] {
      for (int turn = 0; turn < 8; ++turn) {
        const std::string name = absl::StrCat((worker + turn * (worker % 3 + 1)) % kModels);
        EXPECT_THAT(Load(name), AnyOf("found " + name, "compiled " + name,
                                      AllOf(StartsWith("compiled " + name), HasSubstr("no room"))));
      }
    });
  }
  for (ChildProcess& worker : workers_) EXPECT_TRUE(worker.Passes());
  EXPECT_LE(BytesOnDisk(), cache_.limit);
  EXPECT_LE(CountNames(), 2);
}

}  // namespace
}  // namespace pliant::jit
