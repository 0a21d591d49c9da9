// How the CUDA back end uses the driver, and what it makes of the driver's errors and limits.
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/ral/standin_fixture.h"

namespace pliant::ral {
namespace {

using enum absl::StatusCode;
using CudaTest = StandinTest;

TEST_F(CudaTest, SaysThatThereIsNoDevice) {
  const ScopedSetting none("devices", 0);
  EXPECT_THAT(cuda::CreateDevice(0).status(), FailsWith(kFailedPrecondition, "no CUDA device"));
}

TEST_F(CudaTest, SaysWhyTheDriverCannotStartAndTriesAgain) {
  {
    const ScopedSetting mismatch("init_error", standin::kDriverMismatch);
    EXPECT_THAT(cuda::CreateDevice(0).status(),
                FailsWith(kFailedPrecondition, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"));
    const ScopedSetting nameless("init_error", 12345);
    EXPECT_THAT(cuda::CreateDevice(0).status(), FailsWith(kFailedPrecondition, "error 12345"));
  }
  EXPECT_EQ(cuda::CreateDevice(0).status(), absl::OkStatus());
}

TEST_F(CudaTest, RunsCodeOnlyOnDevicesThatAreNewEnough) {
  const auto load_on = [](int capability) {
    const ScopedSetting setting("capability", capability);
    const std::unique_ptr<Device> device = cuda::CreateDevice(0).value();
    return kCuda.Load(*device, {"sm_80"}).status();
  };
  EXPECT_THAT(load_on(75), FailsWith(kFailedPrecondition, "an sm_75 device, lacks: sm_80"));
  for (const int capability : {80, 86, 90, 120}) EXPECT_EQ(load_on(capability), absl::OkStatus());
}

TEST_F(CudaTest, AsksForANewerDriver) {
  const ScopedSetting old("driver_version", 10020);
  EXPECT_THAT(kCuda.Load(*device_).status(),
              FailsWith(kFailedPrecondition, "update NVIDIA's driver"));
  session_->ExpectUsable();
}

TEST_F(CudaTest, PassesOnTheLogOfTheDriversCompiler) {
  EXPECT_THAT(device_->Load({"nvptx64", {}, "text", {"affine"}}).status(),
              FailsWith(kInternal, "\nthis is not PTX"));
}

// Holds one image, and gives it whatever the key.
class CarelessCache final : public CodeCache {
 public:
  std::optional<std::string> Find(const Key& /*key*/) const override { return image_; }
  void Store(const Key& /*key*/, std::string_view image) const override { image_ = image; }

 private:
  mutable std::optional<std::string> image_;
};

TEST_F(CudaTest, CompilesAgainOnlyIfTheDriverRefusesTheCachesImage) {
  const auto cache = std::make_shared<CarelessCache>();
  const auto compilations = [&] {
    const int64_t before = Count("compilations");
    const std::unique_ptr<Module> module =
        device_->Load({"nvptx64", {}, kCuda.object(), kCuda.functions(), cache}).value();
    Session(*device_, *module).ExpectUsable();
    return Count("compilations") - before;
  };
  EXPECT_THAT(device_->Load({"nvptx64", {}, "text", {"affine"}, cache}).status(),
              FailsWith(kInternal, "\nthis is not PTX"));
  EXPECT_EQ(compilations(), 1);
  EXPECT_EQ(compilations(), 0);
  const ScopedSetting older("driver_version", 12000);
  EXPECT_EQ(compilations(), 1);
  EXPECT_EQ(compilations(), 0);
}

TEST_F(CudaTest, RecoversFromRunningOutOfMemory) {
  const ScopedSetting small("memory_bytes", Count("live_bytes") + 1000);
  std::unique_ptr<Buffer> all = device_->Allocate(1000).value();
  const int64_t value = 0;
  for (const absl::Status& status :
       {device_->Allocate(1).status(), device_->Import(&value, sizeof value).status(),
        device_->CreateStream().status()}) {
    EXPECT_THAT(status, FailsWith(kResourceExhausted, "bytes of device memory on Stand-in GPU 0"));
  }
  all.reset();
  session_->ExpectUsable();
}

// It has no fixture, since nothing can be freed in a context that has failed.
TEST(CudaFaultTest, SaysThatAFailedDeviceStaysSoAndSparesTheOthers) {
  const ScopedSetting two("devices", 2);
  const std::unique_ptr<Device> devices[] = {cuda::CreateDevice(0).value(),
                                             cuda::CreateDevice(1).value()};
  const std::unique_ptr<Module> modules[] = {kCuda.Load(*devices[0]).value(),
                                             kCuda.Load(*devices[1]).value()};
  Session session(*devices[0], *modules[0]);
  const ScopedSetting fault("launch_fault", standin::kIllegalAddress);
  session.Run(kCountThreads, {{session.Allocate(8)}, {0}, 1});
  for (const absl::Status& status :
       {session.stream().Synchronize().status(), devices[0]->Allocate(8).status()}) {
    EXPECT_THAT(status, FailsWith(kInternal, "CUDA_ERROR_ILLEGAL_ADDRESS"));
    EXPECT_THAT(status, FailsWith(kInternal, "until the process restarts"));
  }
  Session(*devices[1], *modules[1]).ExpectUsable();
}

TEST_F(CudaTest, GivesTheDriverNoEmptyOrUnwantedLaunch) {
  const std::atomic<bool> cancelled = true;
  const StopSignal stop = {&cancelled};
  void* counts = session_->Upload(Ints{0});
  const int64_t before = Count("launches");
  session_->Run(kCountThreads, {{counts}, {0}, 0});
  session_->Run(kCountThreads, {.buffers = {counts}, .scalars = {0}, .work = 1, .stop = &stop});
  EXPECT_EQ(Count("launches"), before);
  EXPECT_EQ(session_->Download(counts, 1), Ints{0});
}

TEST_F(CudaTest, DividesALaunchThatOneGridCannotHold) {
  const ScopedSetting short_grids("grid_blocks", 4);
  ASSERT_NO_FATAL_FAILURE(Reopen());
  for (const int64_t work : {3, 4, 5, 13}) {
    void* counts = session_->Upload(Ints(work));
    const int64_t before = Count("launches");
    session_->Run(kCountThreads, {{counts}, {0}, work});
    EXPECT_EQ(Count("launches") - before, (work + 3) / 4);
    EXPECT_EQ(session_->Download(counts, work), Ints(work, PLIANT_GPU_WARP_THREADS));
  }
}

TEST_F(CudaTest, OffersEachGenerationsSharedMemory) {
  for (const auto& [capability, bytes] : {std::pair(86, 99 << 10), {90, 227 << 10}}) {
    const ScopedSetting setting("capability", capability);
    ASSERT_NO_FATAL_FAILURE(Reopen());
    EXPECT_EQ(device_->properties().scratch_bytes, bytes);
    void* counts = session_->Upload(Ints{0});
    for (const int scratch : {48 << 10, (48 << 10) + 1, bytes}) {
      session_->Run(kCountThreads, {.buffers = {counts},
                                    .scalars = {0},
                                    .work = 1,
                                    .scratch_bytes = scratch,
                                    .block_threads = 1024});
    }
    EXPECT_EQ(session_->Download(counts, 1), Ints{3072});
  }
}

TEST_F(CudaTest, WaitsOnlyInSynchronize) {
  const Ints host = Iota(2);
  void* in = session_->Allocate(16);
  void* out = session_->Allocate(16);
  const int64_t before = Count("synchronizations");
  ASSERT_TRUE(stream().Copy(CopyKind::kHostToDevice, in, host.data(), 16).ok());
  ASSERT_TRUE(stream().Fill(out, 0, 16).ok());
  session_->Run(kAffine, {{in, out}, {1, 1}, 2});
  EXPECT_EQ(Count("synchronizations"), before);
  EXPECT_EQ(session_->Download(out, 2), Iota(2, 1));
  EXPECT_EQ(Count("synchronizations"), before + 1);
}

TEST_F(CudaTest, ReadsAFaultIntoPinnedMemoryIfThereIsAny) {
  for (const int64_t pinned_bytes : {1 << 20, 0}) {
    const ScopedSetting setting("pinned_bytes", pinned_bytes);
    ASSERT_NO_FATAL_FAILURE(Reopen());
    void* values = session_->Upload(Ints{9});
    const int64_t before = Count("pageable_copies");
    session_->Run(kGather, {{values, values, session_->Allocate(8)}, {1}, 1});
    EXPECT_EQ(stream().Synchronize().value().value().details.value, 9);
    EXPECT_EQ(Count("pageable_copies") - before, pinned_bytes == 0 ? 1 : 0);
  }
}

TEST_F(CudaTest, TellsPinnedMemoryFromOtherKinds) {
  const std::unique_ptr<Buffer> pinned = device_->AllocatePinned(64).value();
  const int64_t ordinary = 0;
  EXPECT_TRUE(device_->IsPageable(&ordinary));
  EXPECT_FALSE(device_->IsPageable(pinned->address() + 8));
  EXPECT_THAT(device_->CheckOwns(pinned->address(), 8),
              FailsWith(kInvalidArgument, "not in CUDA device memory"));
}

TEST_F(CudaTest, OrdersStreamsWithoutBlockingTheHost) {
  Session other(*device_, *module_);
  void* counts = session_->Upload(Ints{0});
  const int64_t before = Count("synchronizations");
  session_->Run(kCountThreads, {{counts}, {0}, 1});
  const std::unique_ptr<Event> event = stream().RecordEvent().value();
  ASSERT_EQ(other.stream().WaitFor(*event), absl::OkStatus());
  EXPECT_FALSE(event->Poll().value());
  EXPECT_EQ(Count("synchronizations"), before);
  // The stand-in runs this only if the wait is for the whole stream, which it must not be.
  session_->Run(kCountThreads, {{counts}, {0}, 1});
  EXPECT_EQ(other.Download(counts, 1), Ints{PLIANT_GPU_WARP_THREADS});
}

TEST_F(CudaTest, ThreadsWithNoContextShareADeviceAndAreLeftWithNone) {
  const auto run = [&] {
    for (int round = 0; round < 10; ++round) {
      const std::unique_ptr<Module> own = kCuda.Load(*device_).value();
      Session(*device_, round % 2 == 0 ? *own : *module_).ExpectUsable();
      EXPECT_TRUE(device_->properties().has_matmul);
      EXPECT_EQ(CurrentContext(), nullptr);
    }
  };
  const std::jthread threads[] = {std::jthread(run), std::jthread(run), std::jthread(run)};
}

TEST_F(CudaTest, LeavesTheCallersContextCurrent) {
  const ScopedSetting two("devices", 2);
  for (const int device : {0, 1}) {
    const Caller caller(device);
    ASSERT_NO_FATAL_FAILURE(Reopen());
    session_->ExpectUsable();
    EXPECT_TRUE(device_->properties().has_matmul);
    EXPECT_FALSE(device_->Allocate(device_->properties().memory_bytes).ok());
    EXPECT_EQ(CurrentContext(), caller.context());
    Close();
  }
  EXPECT_EQ(CurrentContext(), nullptr);
}

// The stand-in runs a stream's work only when that stream is waited for.
TEST_F(CudaTest, WorksInOrderWithTheCallersStream) {
  const Caller caller(0);
  for (standin::Stream* native : {caller.stream(), static_cast<standin::Stream*>(nullptr)}) {
    void* in = session_->Allocate(8);
    void* out = session_->Allocate(8);
    const int64_t value = 20;
    int64_t result = 0;
    ASSERT_EQ(standin::cuMemcpyHtoDAsync_v2(reinterpret_cast<uintptr_t>(in), &value, 8, native),
              kSuccess);
    ASSERT_EQ(stream().UseNative(native), absl::OkStatus());
    session_->Run(kAffine, {{in, out}, {2, 2}, 1});
    ASSERT_EQ(standin::cuMemcpyDtoHAsync_v2(&result, reinterpret_cast<uintptr_t>(out), 8, native),
              kSuccess);
    ASSERT_EQ(standin::cuStreamSynchronize(native), kSuccess);
    EXPECT_EQ(result, 42);
    EXPECT_FALSE(stream().Synchronize().value());
  }
}

TEST_F(CudaTest, GoesBackToItsOwnStream) {
  {
    const Caller caller(0);
    ASSERT_EQ(stream().UseNative(caller.stream()), absl::OkStatus());
    session_->ExpectUsable();
  }
  ASSERT_EQ(stream().UseNative(std::nullopt), absl::OkStatus());
  session_->ExpectUsable();
}

TEST_F(CudaTest, RefusesTheStreamOfAnotherDevice) {
  const ScopedSetting two("devices", 2);
  EXPECT_THAT(stream().UseNative(Caller(1).stream()),
              FailsWith(kInvalidArgument, "not in the primary context of CUDA device 0"));
  session_->ExpectUsable();
}

TEST_F(CudaTest, ChecksTheCallersMemory) {
  const ScopedSetting two("devices", 2);
  const std::unique_ptr<Device> other = cuda::CreateDevice(1).value();
  const std::unique_ptr<Buffer> foreign = other->Allocate(8).value();
  auto* own = static_cast<std::byte*>(session_->Allocate(64));
  const int64_t on_host = 0;
  EXPECT_EQ(device_->CheckOwns(own + 16, 48), absl::OkStatus());
  EXPECT_EQ(device_->CheckOwns(nullptr, 0), absl::OkStatus());
  EXPECT_THAT(device_->CheckOwns(own + 16, 49), FailsWith(kInvalidArgument, "has 48 bytes left"));
  EXPECT_THAT(device_->CheckOwns(&on_host, 8),
              FailsWith(kInvalidArgument, "not in CUDA device memory"));
  EXPECT_THAT(device_->CheckOwns(foreign->address(), 8),
              FailsWith(kInvalidArgument, "is on CUDA device 1"));
}

}  // namespace
}  // namespace pliant::ral
