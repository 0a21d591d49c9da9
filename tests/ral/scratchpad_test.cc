// The simulator's checks and cycles, on programs that are written out here.
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ral/scratchpad/chip.h"
#include "tests/ral/back_ends.h"

namespace pliant::ral {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Multiplies the 2 by 2 matrix at the start of m0 by itself, and adds 1.
constexpr const char* kSquare = R"(
  dma.f32 2, 2, ub[0 8 4], m0[0 8 4]
  signal.load 0
  wait.feed.load 0
  dma.f32 2, 2, a[0 8 4], ub[0 8 4]
  dma.f32 2, 2, b[0 8 4], ub[0 8 4]
  signal.feed 0
  wait.array.feed 0
  matmul.f32 2, 2, c[0 8 4], a[0 8 4], b[0 8 4], 2, 0
  signal.array 0
  wait.vector.array 0
  add.f32 2, 2, ub[256 8 4], c[0 8 4], 0x3f800000
  signal.vector 0
  wait.store.vector 0
  dma.f32 2, 2, m0[0 8 4], ub[256 8 4]
)";

class ScratchpadTest : public ::testing::Test {
 protected:
  // Its one buffer starts as 1, 2, 3, 4 and then zeros. Returns the failure's message, or "".
  std::string Run(const std::string& text, const std::vector<std::string>& settings = {}) {
    const std::unique_ptr<Device> device = scratchpad::CreateDevice(0, settings).value();
    const std::string object = "function f\n" + text;
    const auto module = device->Load({scratchpad::kArchitecture, {}, object, {"f"}});
    if (!module.ok()) return std::string(module.status().message());
    Session session(*device, **module);
    std::vector<float> values = {1, 2, 3, 4};
    values.resize(kBytes / sizeof(float));
    void* buffer = session.Upload(values);
    const absl::Status status =
        session.stream().LaunchKernel((*module)->function(0), {.buffers = {buffer}, .work = 1});
    result_ = session.Download<float>(buffer, 4);
    activity_ = session.stream().TakeActivity().value_or(Activity());
    return std::string(status.message());
  }

  // Not counting the scalar unit's cycle for each instruction, of which there are few.
  int64_t HundredsOfCycles(const std::string& text, const std::vector<std::string>& settings = {}) {
    EXPECT_EQ(Run(text, settings), "");
    return activity_.cycles / 100;
  }

  static constexpr size_t kBytes = 512'000;
  std::vector<float> result_;
  Activity activity_;
};

TEST_F(ScratchpadTest, ComputesThroughEveryUnit) {
  EXPECT_EQ(Run(kSquare), "");
  EXPECT_THAT(result_, ElementsAre(8, 11, 16, 23));
  EXPECT_EQ(activity_.multiply_adds, 8);
}

TEST_F(ScratchpadTest, CatchesEachWaitOrSignalThatIsRemoved) {
  for (const char* line :
       {"wait.feed.load 0", "wait.array.feed 0", "wait.vector.array 0", "wait.store.vector 0",
        "signal.load 0", "signal.feed 0", "signal.array 0", "signal.vector 0"})
    EXPECT_THAT(Run(absl::StrReplaceAll(kSquare, {{line, ""}})), HasSubstr("before a wait"))
        << line;
}

TEST_F(ScratchpadTest, CatchesAWriteOverWhatAnotherQueueStillReads) {
  const std::string reload = "dma.f32 2, 2, ub[256 8 4], m0[0 8 4]";
  EXPECT_THAT(Run(absl::StrCat(kSquare, reload)), HasSubstr("before a wait for the store queue"));
  EXPECT_EQ(Run(absl::StrCat(kSquare, "signal.store 1\nwait.load.store 1\n", reload)), "");
}

TEST_F(ScratchpadTest, CatchesALoadOfWhatIsStillBeingStored) {
  const std::string store = "dma.u8 1, 64, m0[0 0 1], ub[0 0 1]\n";
  EXPECT_THAT(Run(store + "dma.u8 1, 1, ub[256 0 1], m0[63 0 1]"), HasSubstr("before a wait"));
  EXPECT_EQ(Run(store + "dma.u8 1, 1, ub[256 0 1], m0[64 0 1]"), "");
}

TEST_F(ScratchpadTest, CatchesAnOverfilledBuffer) {
  const std::string feed = "dma.f32 1, 257, a[0 0 4], ub[0 0 4]";
  EXPECT_EQ(Run(feed), "");
  EXPECT_THAT(Run(feed, {"a=1K"}),
              HasSubstr("it writes bytes 0 to 1027 of buffer A, which has 1024"));
  EXPECT_THAT(Run("move.u8 1, 2, ub[16383 0 1], 0", {"unified=16K"}),
              HasSubstr("of the unified buffer"));
  EXPECT_THAT(Run("move.u8 1, 2, ub[0 0 -1], 0"), HasSubstr("bytes -1 to 0"));
  EXPECT_THAT(Run("matmul.f32 128, 128, c[0 512 4], a[0 0 0], b[0 0 0], 1, 0", {"c=63K"}),
              HasSubstr("of buffer C"));
}

TEST_F(ScratchpadTest, CatchesAnAccessOutsideABufferInDeviceMemory) {
  EXPECT_THAT(Run("dma.u8 1, 2, ub[0 0 1], m0[511999 0 1]"), HasSubstr("which has 512000"));
  EXPECT_THAT(Run("dma.u8 1, 1, m0[0 0 1], ub[0 0 1], 1, 512000"), HasSubstr("which has 512000"));
  EXPECT_EQ(Run("dma.u8 1, 1, m0[0 0 1], ub[0 0 1], 0, 512000"), "");  // It is masked off.
}

TEST_F(ScratchpadTest, RefusesWhatTheChipCannotDo) {
  EXPECT_THAT(Run("dma.f32 1, 1, a[0 0 4], m0[0 0 4]"),
              HasSubstr("no DMA route leads from device memory to buffer A"));
  EXPECT_THAT(Run("dma.f32 1, 1, m0[0 0 4], c[0 0 4]"), HasSubstr("no DMA route"));
  EXPECT_THAT(Run("neg.f32 1, 1, ub[0 0 4], m0[0 0 4]"), HasSubstr("cannot be in device memory"));
  EXPECT_THAT(Run("neg.f32 1, 1, c[0 0 4], ub[0 0 4]"), HasSubstr("cannot be in buffer C"));
  EXPECT_THAT(Run("\njump away"), HasSubstr("'away' is not defined"));
  EXPECT_THAT(Run("\nwarp.f32 r0"), HasSubstr("line 3"));
}

TEST_F(ScratchpadTest, CountsCyclesByTheChipsRates) {
  const std::string load = "dma.u8 1, 512000, ub[0 0 1], m0[0 0 1]\n";
  const std::string add = "add.f32 1024, 1000, ub[0x100000 4000 4], 0, 0\n";
  EXPECT_EQ(HundredsOfCycles(load), 10);
  EXPECT_EQ(HundredsOfCycles(load, {"memory_dma=256"}), 20);
  EXPECT_EQ(HundredsOfCycles(add), 10);
  EXPECT_EQ(HundredsOfCycles("dma.u8 1, 204800, a[0 0 1], ub[0 0 1]"), 2);
  EXPECT_EQ(HundredsOfCycles("matmul.f32 500, 128, c[0 512 4], a[0 512 4], b[0 512 4], 128, 0"), 5);
  // Units work at once unless one waits, but loads and stores share an engine.
  EXPECT_EQ(HundredsOfCycles(load + add), 10);
  EXPECT_EQ(HundredsOfCycles(load + "signal.load 0\nwait.vector.load 0\n" + add), 20);
  EXPECT_EQ(HundredsOfCycles(
                load + "signal.load 0\nwait.store.load 0\ndma.u8 1, 512000, m0[0 0 1], ub[0 0 1]"),
            20);
  // Each run of neighbouring bytes takes a cycle at least.
  EXPECT_EQ(HundredsOfCycles("dma.u8 1, 1000, ub[0 0 1], m0[0 0 2]"), 10);
}

TEST(ChipTest, NamesASettingThatItCannotTake) {
  const auto refusal = [](const std::string& setting) {
    return scratchpad::Chip::From({setting}).status().ToString();
  };
  EXPECT_EQ(scratchpad::Chip::From({"unified=1536K"}).value().unified, 1536 << 10);
  EXPECT_THAT(refusal("speed=9"), HasSubstr("no setting 'speed'"));
  EXPECT_THAT(refusal("a=3"), HasSubstr("'a' takes a number from 1024"));
  EXPECT_THAT(refusal("array"), HasSubstr("'array' takes a number"));
}

}  // namespace

}  // namespace pliant::ral
