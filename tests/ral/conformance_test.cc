// What ral/device.h promises, for every back end. A new one adds its lines at the end.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/ral/back_ends.h"

namespace pliant::ral {
namespace {

using ::testing::HasSubstr;
using ConformanceTest = BackEndTest;

Ints ReversedRows(Ints values, int64_t width) {
  for (auto row = values.begin(); row != values.end(); row += width) std::reverse(row, row + width);
  return values;
}

TEST_P(ConformanceTest, AllocatesOrFails) {
  for (const size_t bytes : {0, 64, 3 << 20}) {
    const std::unique_ptr<Buffer> buffer = device_->Allocate(bytes).value();
    EXPECT_NE(buffer->address(), nullptr);
    EXPECT_EQ(buffer->size(), bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer->address()) % PLIANT_BUFFER_ALIGNMENT, 0);
  }
  for (const size_t bytes : {size_t{1} << 60, std::numeric_limits<size_t>::max()}) {
    EXPECT_TRUE(absl::IsResourceExhausted(device_->Allocate(bytes).status()));
  }
  session_->ExpectUsable();
}

TEST_P(ConformanceTest, ASignalThatIsNotRaisedChangesNothing) {
  const StopSignal stop = {.deadline = std::chrono::steady_clock::time_point::max()};
  void* out = session_->Allocate(size_t{1001} * 8);
  session_->Run(
      kAffine,
      {{session_->Upload(Iota(1001)), out}, {1, 5}, 1001, 30 * kCostly, 0, nullptr, &stop});
  EXPECT_EQ(session_->Download(out, 1001), Iota(1001, 5));
}

TEST_P(ConformanceTest, ImportsFillsAndCopiesInOrder) {
  const Ints host = {7, 8};
  const std::unique_ptr<Buffer> imported = device_->Import(host.data(), 16).value();
  auto* out = static_cast<std::byte*>(session_->Allocate(32));
  ASSERT_TRUE(stream().Fill(out, 0xFF, 32).ok());
  ASSERT_TRUE(stream().Copy(CopyKind::kDeviceToDevice, out + 8, imported->address(), 16).ok());
  ASSERT_TRUE(stream().Copy(CopyKind::kDeviceToDevice, out, out, 32).ok());
  EXPECT_EQ(session_->Download(out, 4), Ints({-1, 7, 8, -1}));
}

TEST_P(ConformanceTest, FillsAndCopiesAtAnyAddress) {
  using Bytes = std::vector<uint8_t>;
  const Bytes host = {1, 2, 3};
  auto* out = static_cast<std::byte*>(session_->Upload(Bytes(11)));
  ASSERT_TRUE(stream().Fill(out + 1, 9, 3).ok());
  ASSERT_TRUE(stream().Copy(CopyKind::kHostToDevice, out + 5, &host[1], 2).ok());
  ASSERT_TRUE(stream().Copy(CopyKind::kDeviceToDevice, out + 7, out + 3, 3).ok());
  EXPECT_EQ(session_->Download<uint8_t>(out + 1, 10), Bytes({9, 9, 9, 0, 2, 3, 9, 0, 2, 0}));
}

TEST_P(ConformanceTest, AcceptsEmptyWork) {
  Ints host = {5};
  void* out = session_->Upload(host);
  EXPECT_NE(device_->Import(host.data(), 0).value()->address(), nullptr);
  EXPECT_TRUE(stream().Fill(out, 1, 0).ok());
  EXPECT_TRUE(stream().Copy(CopyKind::kHostToDevice, out, nullptr, 0).ok());
  EXPECT_TRUE(stream().Copy(CopyKind::kDeviceToHost, nullptr, out, 0).ok());
  session_->Run(kAffine, {{session_->Allocate(0), out}, {1, 1}, 0});
  EXPECT_TRUE(stream().UseNative(std::nullopt).ok());
  EXPECT_EQ(session_->Download(out, 1), host);
}

TEST_P(ConformanceTest, ComputesEveryItemAtAnyCost) {
  for (const int64_t work : {0, 1, 2, 7, 10007}) {
    for (const int64_t cost : {int64_t{0}, int64_t{50}, std::numeric_limits<int64_t>::max()}) {
      void* middle = session_->Allocate(work * 8);
      void* out = session_->Allocate(work * 8);
      session_->Run(kAffine, {{session_->Upload(Iota(work)), middle}, {-1, cost % 9}, work, cost});
      session_->Run(kAffine, {{middle, out}, {-1, 20}, work, cost});
      EXPECT_EQ(session_->Download(out, work), Iota(work, 20 - cost % 9));
    }
  }
}

TEST_P(ConformanceTest, TakesPartsOfBuffersAndWideScalars) {
  constexpr int64_t kWide = int64_t{1} << 40;
  auto* values = static_cast<int64_t*>(session_->Upload(Iota(6)));
  session_->Run(kAffine, {{values + 2, values + 4}, {kWide, -1}, 2});
  EXPECT_EQ(session_->Download(values, 6), Ints({0, 1, 2, 3, 2 * kWide - 1, 3 * kWide - 1}));
}

TEST_P(ConformanceTest, ABufferMayGoOnceItsWorkIsSubmitted) {
  constexpr int64_t kWork = 3000;
  const Ints host = Iota(kWork);
  void* out = session_->Allocate(kWork * 8);
  std::unique_ptr<Buffer> in = device_->Allocate(kWork * 8).value();
  ASSERT_TRUE(stream().Copy(CopyKind::kHostToDevice, in->address(), host.data(), kWork * 8).ok());
  session_->Run(kAffine, {{in->address(), out}, {1, 1}, kWork});
  in.reset();
  Session(*device_, *module_).Upload(Ints(kWork));  // Likely to get the same memory
  EXPECT_EQ(session_->Download(out, kWork), Iota(kWork, 1));
}

TEST_P(ConformanceTest, HeldLaunchesKeepTheirPlaceAmongOtherWork) {
  Session other(*device_, *module_);
  void* const buffers[] = {session_->Upload(Iota(2)), session_->Upload(Ints(2))};
  const auto add_six = [&](void* first, void* second) {
    for (int turn = 0; turn < 6; ++turn, std::swap(first, second)) {
      session_->Run(kAffine,
                    {.buffers = {first, second}, .scalars = {1, 1}, .work = 2, .may_hold = true});
    }
  };
  add_six(buffers[0], buffers[1]);
  session_->Run(kAffine, {{buffers[0], buffers[1]}, {10, 0}, 2});
  add_six(buffers[1], buffers[0]);
  std::unique_ptr<Buffer> passing = device_->Allocate(16).value();
  add_six(buffers[1], passing->address());
  passing.reset();
  add_six(buffers[1], buffers[0]);
  ASSERT_EQ(other.stream().WaitFor(*stream().RecordEvent().value()), absl::OkStatus());
  EXPECT_EQ(other.Download(buffers[1], 2), Ints({78, 88}));
}

TEST_P(ConformanceTest, ReportsTheFirstLaunchThatFaultedAndRecovers) {
  const int tags[3] = {};
  void* table = session_->Upload(Iota(4, 10));
  void* good = session_->Upload(Ints{3, 0, 1});
  void* bad = session_->Upload(Ints{3, -7, 1});
  void* worse = session_->Upload(Ints{99, 99, 99});
  void* out = session_->Allocate(24);
  Session other(*device_, *module_);
  for (int round = 0; round < 2; ++round) {
    session_->Run(kGather, {{table, good, out}, {4}, 3, 0, 0, &tags[0]});
    session_->Run(kGather, {{table, bad, out}, {4}, 3, 0, 0, &tags[1]});
    session_->Run(kGather, {{table, worse, out}, {4}, 3, 0, 0, &tags[2]});
    other.ExpectUsable();
    const std::optional<Fault> fault = stream().Synchronize().value();
    ASSERT_TRUE(fault);
    EXPECT_EQ(fault->tag, &tags[1]);
    EXPECT_EQ(Ints({fault->details.site, fault->details.value, fault->details.limit}),
              Ints({1, -7, 4}));
    session_->Run(kGather, {{table, good, out}, {4}, 3});
    EXPECT_EQ(session_->Download(out, 3), Ints({13, 10, 11}));
  }
}

TEST_P(ConformanceTest, TheHostWaitsForAnEventOrPollsIt) {
  constexpr int64_t kWork = 3000;
  EXPECT_EQ(stream().RecordEvent().value()->Wait(), absl::OkStatus());
  void* in = session_->Upload(Iota(kWork));
  void* out = session_->Allocate(kWork * 8);
  for (const int64_t polls : {0, 1}) {
    Ints result(kWork);
    session_->Run(kAffine, {{in, out}, {1, polls}, kWork});
    ASSERT_TRUE(stream().Copy(CopyKind::kDeviceToHost, result.data(), out, kWork * 8).ok());
    const std::unique_ptr<Event> event = stream().RecordEvent().value();
    while (polls != 0 && !event->Poll().value()) std::this_thread::yield();
    if (polls == 0) std::thread([&] { EXPECT_EQ(event->Wait(), absl::OkStatus()); }).join();
    EXPECT_EQ(result, Iota(kWork, polls));
    EXPECT_TRUE(event->Poll().value());
    EXPECT_EQ(event->Wait(), absl::OkStatus());
  }
}

TEST_P(ConformanceTest, EventsPassWorkBackAndForthBetweenStreams) {
  constexpr int64_t kWork = 3000;
  constexpr int kTurns = 6;
  Session other(*device_, *module_);
  Session* const sessions[] = {&*session_, &other};
  void* const buffers[] = {session_->Upload(Iota(kWork)), session_->Upload(Ints(kWork))};
  for (int turn = 0; turn < kTurns; ++turn) {
    const int from = turn % 2;
    sessions[from]->Run(kAffine, {{buffers[from], buffers[1 - from]}, {1, 1}, kWork});
    // The event is destroyed at once, which must not end the wait.
    ASSERT_EQ(sessions[1 - from]->stream().WaitFor(*sessions[from]->stream().RecordEvent().value()),
              absl::OkStatus());
  }
  EXPECT_EQ(session_->Download(buffers[0], kWork), Iota(kWork, kTurns));
}

TEST_P(ConformanceTest, AnEventOutlivesItsStreamAndCrossesDevices) {
  const std::unique_ptr<Device> second = GetParam().create(0).value();
  void* in = session_->Upload(Iota(2));
  Ints result(2);
  std::unique_ptr<Stream> producer = device_->CreateStream().value();
  ASSERT_TRUE(producer->Copy(CopyKind::kDeviceToHost, result.data(), in, 16).ok());
  const std::unique_ptr<Event> event = producer->RecordEvent().value();
  EXPECT_EQ(second->CreateStream().value()->WaitFor(*event), absl::OkStatus());
  EXPECT_EQ(result, Iota(2));
  producer.reset();
  EXPECT_TRUE(event->Poll().value());
  EXPECT_EQ(stream().WaitFor(*event), absl::OkStatus());
  EXPECT_EQ(stream().WaitFor(FinishedEvent()), absl::OkStatus());
  session_->ExpectUsable();
}

TEST_P(ConformanceTest, AFaultStaysWithItsStreamAndItsEventsComplete) {
  Session other(*device_, *module_);
  session_->Run(
      kGather,
      {{session_->Upload(Iota(4)), session_->Upload(Ints{9}), session_->Allocate(8)}, {4}, 1});
  const std::unique_ptr<Event> event = stream().RecordEvent().value();
  ASSERT_EQ(other.stream().WaitFor(*event), absl::OkStatus());
  other.ExpectUsable();
  EXPECT_EQ(event->Wait(), absl::OkStatus());
  EXPECT_EQ(stream().Synchronize().value().value().details.value, 9);
  session_->ExpectUsable();
}

TEST_P(ConformanceTest, ARaisedSignalLeavesTheStreamUsable) {
  const std::atomic<bool> cancelled = true;
  const StopSignal stop = {&cancelled};
  void* in = session_->Upload(Iota(3));
  session_->Run(kAffine, {{in, session_->Allocate(24)}, {1, 1}, 3, 0, 0, nullptr, &stop});
  session_->ExpectUsable();
}

TEST_P(ConformanceTest, ConcurrentStreamsHaveTheirOwnScratch) {
  const auto run = [&](int64_t first) {
    constexpr int64_t kRows = 50;
    Session session(*device_, *module_);
    for (int64_t width = 1; width < 500; width += 50) {
      const Ints values = Iota(kRows * width, first);
      void* out = session.Allocate(values.size() * 8);
      session.Run(kReverseRows,
                  {{session.Upload(values), out}, {width}, kRows, kCostly, width * 8});
      EXPECT_EQ(session.Download(out, values.size()), ReversedRows(values, width));
    }
  };
  const std::jthread threads[] = {std::jthread(run, 0), std::jthread(run, 100000),
                                  std::jthread(run, 200000)};
}

TEST_P(ConformanceTest, AStreamMayPassFromThreadToThread) {
  void* middle = session_->Allocate(24);
  void* out = session_->Allocate(24);
  void* in = session_->Upload(Iota(3));
  std::thread([&] { session_->Run(kAffine, {{in, middle}, {1, 1}, 3}); }).join();
  std::thread([&] { session_->Run(kAffine, {{middle, out}, {2, 0}, 3}); }).join();
  EXPECT_EQ(session_->Download(out, 3), Ints({2, 4, 6}));
  std::thread([&] { session_.reset(); }).join();
}

TEST_P(ConformanceTest, AStreamOutlivesModules) {
  void* in = session_->Upload(Iota(2));
  void* out = session_->Allocate(16);
  for (int64_t round = 0; round < 3; ++round) {
    const std::unique_ptr<Module> module = GetParam().Load(*device_).value();
    ASSERT_EQ(stream().LaunchKernel(
                  module->function(kAffine),
                  {.buffers = {in, out}, .scalars = {1, round}, .work = 2, .block_threads = 32}),
              absl::OkStatus());
    EXPECT_EQ(session_->Download(out, 2), Iota(2, round));
  }
}

TEST_P(ConformanceTest, RefusesImpossibleLaunches) {
  EXPECT_FALSE(session_->Try(kAffine, {.work = -1}).ok());
  EXPECT_FALSE(session_->Try(kAffine, {.work = 1, .scratch_bytes = int64_t{1} << 60}).ok());
  for (const LibraryCall& call : std::vector<LibraryCall>{ArgSort(), TruePositions(), Scatter(),
                                                          Append(), Matmul(), Layer()}) {
    EXPECT_FALSE(stream().CallLibrary(call, {.work = 1}).ok());
  }
  session_->ExpectUsable();
}

TEST_P(ConformanceTest, RefusesCodeThatItCannotRun) {
  const BackEnd& back_end = GetParam();
  const auto refusal = [&](const Code& code) { return device_->Load(code).status().ToString(); };
  EXPECT_THAT(back_end.Load(*device_, {"warp-drive"}).status().ToString(),
              HasSubstr("lacks: warp-drive"));
  EXPECT_THAT(refusal({"vax", {}, back_end.object(), {"affine"}}), HasSubstr("vax"));
  EXPECT_THAT(refusal({back_end.architecture(), {}, back_end.object(), {"absent"}}),
              HasSubstr("absent"));
  EXPECT_NE(refusal({back_end.architecture(), {}, "this is not code", {"affine"}}), "OK");
  session_->ExpectUsable();
}

TEST_P(ConformanceTest, LoadsCodeWithoutKernels) {
  EXPECT_EQ(device_->Load({GetParam().architecture()}).status(), absl::OkStatus());
}

// What ral/gpu_kernel_abi.h adds.
using GpuConformanceTest = BackEndTest;

TEST_P(GpuConformanceTest, OffersWhatKernelsMayAssume) {
  const Properties properties = device_->properties();
  EXPECT_GT(properties.units, 0);
  EXPECT_GT(properties.memory_bytes, 0);
  EXPECT_GE(properties.scratch_bytes, PLIANT_GPU_SCRATCH_BYTES);
}

TEST_P(GpuConformanceTest, RunsEachBlockOnceWithItsThreads) {
  for (const int threads : {PLIANT_GPU_WARP_THREADS, PLIANT_GPU_BLOCK_THREADS}) {
    void* counts = session_->Upload(Ints(6));
    session_->Run(kCountThreads,
                  {.buffers = {counts}, .scalars = {0}, .work = 5, .block_threads = threads});
    EXPECT_EQ(session_->Download(counts, 6),
              Ints({threads, threads, threads, threads, threads, 0}));
  }
}

TEST_P(GpuConformanceTest, ABlockMayHaveAllTheScratch) {
  const int64_t width = device_->properties().scratch_bytes / 8;
  const Ints values = Iota(2 * width);
  void* out = session_->Allocate(values.size() * 8);
  session_->Run(kReverseRows, {.buffers = {session_->Upload(values), out},
                               .scalars = {width},
                               .work = 2,
                               .scratch_bytes = width * 8,
                               .block_threads = PLIANT_GPU_BLOCK_THREADS});
  EXPECT_EQ(session_->Download(out, values.size()), ReversedRows(values, width));
}

TEST_P(GpuConformanceTest, NamesTheLimitThatALaunchBreaks) {
  auto* values = static_cast<std::byte*>(session_->Allocate(64));
  const auto expect_refusal = [&](const Launch& launch, const char* why) {
    EXPECT_THAT(session_->Try(kAffine, launch), FailsWith(absl::StatusCode::kInvalidArgument, why));
  };
  const int64_t scratch = device_->properties().scratch_bytes;
  expect_refusal({.work = 1, .block_threads = 1025}, "1025 threads in a block");
  expect_refusal({.work = 1, .block_threads = -1}, "-1 threads in a block");
  expect_refusal({.work = 1, .scratch_bytes = scratch + 1}, "bytes of scratch");
  expect_refusal({{}, Ints(PLIANT_GPU_BUFFERS_AND_SCALARS + 1), 1}, "125 buffers and scalars");
  expect_refusal({{values, values + 8}, {1, 1}, 1}, "buffer 1 of a launch is not aligned to 16");
  session_->ExpectUsable();
}

// A CPU has no such test, since its failures end the process.
TEST_P(GpuConformanceTest, EveryWaitOnALostDeviceFails) {
  Session waiter(*device_, *module_);
  Session bystander(*device_, *module_);
  void* counts = session_->Upload(Ints{0});
  const std::unique_ptr<Event> earlier = stream().RecordEvent().value();
  if (!GetParam().fail_next_kernel()) GTEST_SKIP() << "this driver cannot be made to fail";
  session_->Run(kCountThreads, {{counts}, {0}, 1});
  const std::unique_ptr<Event> event = stream().RecordEvent().value();
  ASSERT_EQ(waiter.stream().WaitFor(*event), absl::OkStatus());

  const auto is_lost = FailsWith(absl::StatusCode::kInternal, "ERROR");  // The driver's name for it
  const std::unique_ptr<Device> host = cpu::CreateDevice({});
  const std::unique_ptr<Stream> on_host = host->CreateStream().value();
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(event->Wait(), is_lost);
    EXPECT_THAT(event->Poll().status(), is_lost);
    EXPECT_THAT(earlier->Wait(), is_lost);
    for (Session* session : {&*session_, &waiter, &bystander})
      EXPECT_THAT(session->stream().Synchronize().status(), is_lost);
    EXPECT_THAT(on_host->WaitFor(*event), is_lost);
    EXPECT_FALSE(on_host->Synchronize().value());
  }
}

TEST_P(GpuConformanceTest, RefusesADeviceThatIsNotThere) {
  for (const int number : {-1, 1000}) {
    EXPECT_THAT(GetParam().create(number).status(),
                FailsWith(absl::StatusCode::kInvalidArgument, "numbered from 0"));
  }
}

TEST_P(GpuConformanceTest, TheChildOfAForkGetsErrorsAndLeavesTheParentAlone) {
  void* values = session_->Upload(Iota(2));
  const auto in_child = [&] {
    const bool refused = absl::IsFailedPrecondition(stream().Fill(values, 0, 16)) &&
                         absl::IsFailedPrecondition(device_->Allocate(8).status()) &&
                         absl::IsFailedPrecondition(GetParam().create(0).status());
    Close();
    _exit(refused ? 0 : 1);
  };
  EXPECT_EXIT(in_child(), ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(session_->Download(values, 2), Iota(2));
}

INSTANTIATE_TEST_SUITE_P(Cpu, ConformanceTest, ::testing::ValuesIn(kCpus), NameOfBackEnd);
INSTANTIATE_TEST_SUITE_P(Cuda, ConformanceTest, ::testing::Values(kCuda), NameOfBackEnd);
INSTANTIATE_TEST_SUITE_P(OpenCl, ConformanceTest, ::testing::Values(kOpenCl), NameOfBackEnd);
INSTANTIATE_TEST_SUITE_P(Vulkan, ConformanceTest, ::testing::Values(kVulkan), NameOfBackEnd);
INSTANTIATE_TEST_SUITE_P(Scratchpad, ConformanceTest, ::testing::Values(kScratchpad),
                         NameOfBackEnd);
INSTANTIATE_TEST_SUITE_P(Cuda, GpuConformanceTest, ::testing::Values(kCuda), NameOfBackEnd);
INSTANTIATE_TEST_SUITE_P(OpenCl, GpuConformanceTest, ::testing::Values(kOpenCl), NameOfBackEnd);
INSTANTIATE_TEST_SUITE_P(Vulkan, GpuConformanceTest, ::testing::Values(kVulkan), NameOfBackEnd);

}  // namespace
}  // namespace pliant::ral
