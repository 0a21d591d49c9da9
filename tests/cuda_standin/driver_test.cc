// The stand-in's driver must refuse what NVIDIA's refuses. standin_test.cc covers its kernels.
#include "tests/cuda_standin/driver.h"

#include <cstdint>
#include <functional>
#include <thread>

#include "gtest/gtest.h"
#include "tests/cuda_standin/control.h"

namespace pliant::standin {
namespace {

class StandinRulesTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cuInit(0), kSuccess);
    ASSERT_EQ(cuDevicePrimaryCtxRetain(&context_, 0), kSuccess);
    ASSERT_EQ(cuCtxPushCurrent_v2(context_), kSuccess);
    ASSERT_EQ(cuStreamCreate(&stream_, kNonBlockingStream), kSuccess);
    ASSERT_EQ(cuMemAlloc_v2(&word_, 8), kSuccess);
  }

  void TearDown() override {
    cuCtxPopCurrent_v2(nullptr);
    EXPECT_EQ(cuDevicePrimaryCtxRelease_v2(0), kSuccess);
  }

  // Whether `call` succeeds in a thread of `thread_mode`. The capture must survive only if it does.
  bool Allows(CaptureMode capture_mode, CaptureMode thread_mode, bool same_thread,
              const std::function<Result()>& call) {
    EXPECT_EQ(cuStreamBeginCapture_v2(stream_, capture_mode), kSuccess);
    Result result = kSuccess;
    const auto run = [&] {
      int mode = thread_mode;
      cuCtxSetCurrent(context_);
      cuThreadExchangeStreamCaptureMode(&mode);
      result = call();
      cuThreadExchangeStreamCaptureMode(&mode);
    };
    same_thread ? run() : std::thread(run).join();
    Graph* graph = nullptr;
    EXPECT_EQ(cuStreamEndCapture(stream_, &graph),
              result == kSuccess ? kSuccess : kCaptureInvalidated);
    return result == kSuccess;
  }

  Context* context_ = nullptr;
  Stream* stream_ = nullptr;
  uint64_t word_ = 0;
};

TEST_F(StandinRulesTest, TheModesDecideWhoMayAllocateDuringACapture) {
  uint64_t address = 0;
  const auto allocate = [&] { return cuMemAlloc_v2(&address, 8); };
  EXPECT_FALSE(Allows(kGlobalCapture, kGlobalCapture, /*same_thread=*/false, allocate));
  EXPECT_TRUE(Allows(kThreadLocalCapture, kGlobalCapture, /*same_thread=*/false, allocate));
  EXPECT_TRUE(Allows(kGlobalCapture, kThreadLocalCapture, /*same_thread=*/false, allocate));
  EXPECT_FALSE(Allows(kThreadLocalCapture, kThreadLocalCapture, /*same_thread=*/true, allocate));
  EXPECT_TRUE(Allows(kRelaxedCapture, kGlobalCapture, /*same_thread=*/true, allocate));
  EXPECT_TRUE(Allows(kGlobalCapture, kRelaxedCapture, /*same_thread=*/true, allocate));
}

TEST_F(StandinRulesTest, NoModeAllowsAWaitThatIncludesTheCapture) {
  EXPECT_FALSE(Allows(kRelaxedCapture, kRelaxedCapture, /*same_thread=*/false, cuCtxSynchronize));
  EXPECT_FALSE(Allows(kRelaxedCapture, kRelaxedCapture, /*same_thread=*/false,
                      [&] { return cuStreamSynchronize(stream_); }));
}

TEST_F(StandinRulesTest, TheLegacyStreamIsUnusableWhileABlockingStreamCaptures) {
  const auto fill = [&] { return cuMemsetD8Async(word_, 0, 8, nullptr); };
  EXPECT_TRUE(Allows(kRelaxedCapture, kRelaxedCapture, /*same_thread=*/true, fill));
  ASSERT_EQ(cuStreamCreate(&stream_, 0), kSuccess);
  EXPECT_FALSE(Allows(kRelaxedCapture, kRelaxedCapture, /*same_thread=*/true, fill));
}

TEST_F(StandinRulesTest, CatchesPinnedMemoryThatIsOverrunOrFreedTooSoon) {
  void* pinned = nullptr;
  ASSERT_EQ(cuMemHostAlloc(&pinned, 4, 0), kSuccess);
  EXPECT_EQ(cuMemcpyDtoHAsync_v2(pinned, word_, 8, stream_), kInvalidValue);
  ASSERT_EQ(cuMemcpyDtoHAsync_v2(pinned, word_, 4, stream_), kSuccess);
  ASSERT_EQ(cuMemFreeHost(pinned), kSuccess);
  EXPECT_EQ(cuMemFreeHost(pinned), kInvalidValue);
  EXPECT_EQ(cuStreamSynchronize(stream_), kIllegalAddress);
}

}  // namespace
}  // namespace pliant::standin
