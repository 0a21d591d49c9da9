// The CUDA back end shares its context with other libraries, and must not disturb their work.
#include <bit>
#include <cstdint>
#include <memory>
#include <thread>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/ral/standin_fixture.h"

namespace pliant::ral {
namespace {

using enum absl::StatusCode;
using CudaSharingTest = StandinTest;

// Captures a stream in the strictest mode while it lives, and expects the capture to succeed.
class ScopedCapture {
 public:
  explicit ScopedCapture(standin::Stream* stream) : stream_(stream) {
    EXPECT_EQ(standin::cuStreamBeginCapture_v2(stream_, standin::kGlobalCapture), kSuccess);
  }
  ScopedCapture(const ScopedCapture&) = delete;
  ~ScopedCapture() {
    standin::Graph* graph = nullptr;
    EXPECT_EQ(standin::cuStreamEndCapture(stream_, &graph), kSuccess)
        << standin::cudaStandinReason();
    standin::cuGraphDestroy(graph);
  }

 private:
  standin::Stream* stream_;
};

TEST_F(CudaSharingTest, AllOfADevicesLifeMayPassDuringACapture) {
  const Caller caller(0, /*stream_flags=*/0);
  const ScopedCapture capture(caller.stream());
  const auto live = [&] {
    Reopen();
    EXPECT_TRUE(device_->properties().has_matmul);
    session_->ExpectUsable();
    void* counts = session_->Upload(Ints{0});
    for (int i = 0; i < 8; ++i) {
      session_->Run(kCountThreads,
                    {.buffers = {counts}, .scalars = {0}, .work = 1, .may_hold = true});
    }
    EXPECT_TRUE(stream().RecordEvent().value()->Poll().ok());
    device_->Allocate(8).value().reset();
    Close();
  };
  live();
  std::thread(live).join();
}

TEST_F(CudaSharingTest, LeavesTheThreadsCaptureModeAsItWas) {
  int mode = standin::kThreadLocalCapture;
  ASSERT_EQ(standin::cuThreadExchangeStreamCaptureMode(&mode), kSuccess);
  session_->ExpectUsable();
  ASSERT_EQ(standin::cuThreadExchangeStreamCaptureMode(&mode), kSuccess);
  EXPECT_EQ(mode, standin::kThreadLocalCapture);
}

TEST_F(CudaSharingTest, RefusesAStreamThatACaptureHasMadeUnusable) {
  const Caller caller(0, /*stream_flags=*/0);
  const ScopedCapture capture(caller.stream());
  EXPECT_THAT(stream().UseNative(caller.stream()),
              FailsWith(kFailedPrecondition, "the stream is being captured"));
  EXPECT_THAT(stream().UseNative(std::bit_cast<void*>(uintptr_t{1})),
              FailsWith(kFailedPrecondition, "the default stream cannot be used"));
  session_->ExpectUsable();
}

// The stand-in runs a stream's work only when something waits for it.
TEST_F(CudaSharingTest, FreeingWaitsForTheDevicesStreamsAndNoOthers) {
  const Caller caller(0);
  Session other(*device_, *module_);
  void* in = session_->Upload(Ints{7});
  std::unique_ptr<Buffer> buffer = device_->Allocate(8).value();
  int64_t ours = 0;
  int64_t theirs = 0;
  ASSERT_EQ(standin::cuMemcpyDtoHAsync_v2(&theirs, cuda::AddressOf(in), 8, caller.stream()),
            kSuccess);
  other.Run(kAffine, {{in, buffer->address()}, {2, 0}, 1});
  ASSERT_TRUE(other.stream().Copy(CopyKind::kDeviceToHost, &ours, buffer->address(), 8).ok());
  std::thread([&] { buffer.reset(); }).join();
  EXPECT_EQ(ours, 14);
  EXPECT_EQ(theirs, 0);
  EXPECT_EQ(standin::cuStreamSynchronize(caller.stream()), kSuccess);
}

TEST_F(CudaSharingTest, FreeingDoesNotWaitIfTheStreamsAreIdle) {
  session_->ExpectUsable();
  const int64_t before = Count("synchronizations");
  Close();
  EXPECT_EQ(Count("synchronizations"), before);
}

TEST_F(CudaSharingTest, FollowsThePerThreadStream) {
  const Caller caller(0);
  auto* per_thread = std::bit_cast<standin::Stream*>(cuda::kPerThreadStream);
  void* in = session_->Allocate(8);
  const int64_t value = 20;
  ASSERT_EQ(standin::cuMemcpyHtoDAsync_v2(cuda::AddressOf(in), &value, 8, per_thread), kSuccess);
  ASSERT_EQ(stream().UseNative(per_thread), absl::OkStatus());
  EXPECT_EQ(session_->Download(in, 1), Ints{20});
}

TEST_F(CudaSharingTest, StartsCublasOnceForAllOfADevicesModels) {
  EXPECT_TRUE(device_->properties().has_matmul);
  const ScopedSetting cannot_start("blas_error", cuda::kBlasNotInitialized);
  ASSERT_NO_FATAL_FAILURE(Reopen());
  EXPECT_TRUE(device_->properties().has_matmul);
}

}  // namespace
}  // namespace pliant::ral
