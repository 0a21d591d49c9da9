// What ral/device.h promises, for every back end. A new one adds a row to kBackEnds.
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <numeric>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ral/cpu/cpu_device.h"
#include "ral/cpu/host.h"
#include "ral/cpu/workers.h"
#include "ral/device.h"
#include "tests/ral/test_kernels.h"

namespace pliant::ral {
namespace {

using ::testing::HasSubstr;
using Ints = std::vector<int64_t>;

constexpr int64_t kCostly = 100000;

struct BackEnd {
  const char* name;
  std::unique_ptr<Device> (*create)();
  // The test kernels, with the names of TestKernelNames().
  absl::StatusOr<std::unique_ptr<Module>> (*load)(Device&, absl::Span<const std::string> features);
};

template <int kThreads, cpu::Guard kGuard = cpu::Guard::kNone>
constexpr BackEnd Cpu(const char* name) {
  return {name,
          [] { return cpu::CreateDevice({std::make_shared<cpu::Workers>(kThreads), kGuard}); },
          [](Device& device, absl::Span<const std::string> features) {
            return device.Load(
                {cpu::HostArchitecture(), features, ReadTestObject(), TestKernelNames()});
          }};
}

constexpr BackEnd kBackEnds[] = {Cpu<1>("cpu"), Cpu<5>("cpu_threads"),
                                 Cpu<2, cpu::Guard::kAfter>("cpu_guard_after"),
                                 Cpu<2, cpu::Guard::kBefore>("cpu_guard_before")};

Ints Iota(int64_t count, int64_t first = 0) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// A stream, and buffers that last as long as it does.
class Session {
 public:
  explicit Session(Device& device) : device_(device), stream_(device.CreateStream().value()) {}

  Stream* operator->() { return stream_.get(); }

  void* Allocate(size_t bytes) {
    return buffers_.emplace_back(device_.Allocate(bytes).value())->address();
  }

  template <typename T>
  void* Upload(const std::vector<T>& values) {
    const size_t bytes = values.size() * sizeof(T);
    void* address = Allocate(bytes);
    EXPECT_TRUE(stream_->Copy(CopyKind::kHostToDevice, address, values.data(), bytes).ok());
    EXPECT_FALSE(stream_->Synchronize().value());
    return address;
  }

  template <typename T = int64_t>
  std::vector<T> Download(const void* from, size_t count) {
    std::vector<T> values(count);
    EXPECT_TRUE(
        stream_->Copy(CopyKind::kDeviceToHost, values.data(), from, count * sizeof(T)).ok());
    EXPECT_FALSE(stream_->Synchronize().value());
    return values;
  }

  // Sorts the lines of an [outer, length, inner] array.
  template <typename T>
  Ints ArgSort(int64_t type, const std::vector<T>& keys, bool descending, int64_t outer = 1,
               int64_t inner = 1) {
    const int64_t length = keys.size() / outer / inner;
    void* out = Allocate(keys.size() * 8);
    EXPECT_TRUE(stream_
                    ->CallLibrary(LibraryFunction::kArgSort, {{Upload(keys), out},
                                                              {type, length, inner, descending},
                                                              outer * inner,
                                                              kCostly,
                                                              8 * length})
                    .ok());
    return Download(out, keys.size());
  }

 private:
  Device& device_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::unique_ptr<Stream> stream_;
};

class ConformanceTest : public ::testing::TestWithParam<BackEnd> {
 protected:
  void Submit(Session& session, TestKernel kernel, const Launch& launch) {
    EXPECT_EQ(session->LaunchKernel(module_->function(kernel), launch), absl::OkStatus());
  }

  std::unique_ptr<Device> device_ = GetParam().create();
  std::unique_ptr<Module> module_ = GetParam().load(*device_, {}).value();
  Session session_{*device_};
};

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
}

TEST_P(ConformanceTest, ASignalThatIsNotRaisedChangesNothing) {
  const StopSignal stop = {.deadline = std::chrono::steady_clock::time_point::max()};
  void* out = session_.Allocate(size_t{1001} * 8);
  Submit(session_, kAffine,
         {{session_.Upload(Iota(1001)), out}, {1, 5}, 1001, 30 * kCostly, 0, nullptr, &stop});
  EXPECT_EQ(session_.Download(out, 1001), Iota(1001, 5));
}

TEST_P(ConformanceTest, ImportsFillsAndCopiesInOrder) {
  const Ints host = {7, 8};
  const std::unique_ptr<Buffer> imported = device_->Import(host.data(), 16).value();
  auto* out = static_cast<std::byte*>(session_.Allocate(32));
  ASSERT_TRUE(session_->Fill(out, 0xFF, 32).ok());
  ASSERT_TRUE(session_->Copy(CopyKind::kDeviceToDevice, out + 8, imported->address(), 16).ok());
  EXPECT_EQ(session_.Download(out, 4), Ints({-1, 7, 8, -1}));
}

TEST_P(ConformanceTest, ComputesEveryItemAtAnyCost) {
  for (const int64_t work : {0, 1, 2, 7, 10007}) {
    for (const int64_t cost : {int64_t{0}, int64_t{50}, std::numeric_limits<int64_t>::max()}) {
      void* middle = session_.Allocate(work * 8);
      void* out = session_.Allocate(work * 8);
      Submit(session_, kAffine,
             {{session_.Upload(Iota(work)), middle}, {-1, cost % 9}, work, cost});
      Submit(session_, kAffine, {{middle, out}, {-1, 20}, work, cost});
      EXPECT_EQ(session_.Download(out, work), Iota(work, 20 - cost % 9));
    }
  }
}

TEST_P(ConformanceTest, LinksTheImports) {
  void* out = session_.Allocate(4);
  Submit(session_, kImports, {{session_.Upload<float>({4}), out}, {}, 1});
  EXPECT_NEAR(session_.Download<float>(out, 1)[0], std::sin(4) + 32, 1e-5);
}

TEST_P(ConformanceTest, ReportsTheLowestFaultAndSkipsWhatFollows) {
  Ints indices = Iota(5000);
  void* table = session_.Upload(Iota(2400));
  void* out = session_.Allocate(indices.size() * 8);
  void* later = session_.Upload<int64_t>({5});
  void* uploaded = session_.Upload(indices);
  for (int round = 0; round < 20; ++round) {
    Submit(session_, kGather, {{table, uploaded, out}, {2400}, 5000, kCostly, 0, &indices});
    ASSERT_TRUE(session_->Fill(later, 0, 8).ok());
    const std::optional<Fault> fault = session_->Synchronize().value();
    ASSERT_TRUE(fault);
    EXPECT_EQ(fault->tag, &indices);
    EXPECT_EQ(Ints({fault->details.site, fault->details.value, fault->details.limit}),
              Ints({1, 2400, 2400}));
    EXPECT_EQ(session_.Download(later, 1), Ints({5}));
  }
}

TEST_P(ConformanceTest, ConcurrentStreamsHaveTheirOwnScratch) {
  const auto run = [&](int64_t first) {
    Session session(*device_);
    void* in = session.Upload(Iota(200, first));
    for (int64_t scratch = 8; scratch < 4000; scratch += 200) {
      void* out = session.Allocate(200 * 8);
      Submit(session, kRelay, {{in, out}, {0, 1, 0, scratch}, 200, kCostly, scratch});
      EXPECT_EQ(session.Download(out, 200), Iota(200, first));
    }
  };
  const std::jthread threads[] = {std::jthread(run, 0), std::jthread(run, 1000),
                                  std::jthread(run, 2000)};
}

TEST_P(ConformanceTest, AlignsScratch) {
  void* out = session_.Allocate(100 * 8);
  Submit(session_, kScratchAddress, {{out}, {}, 100, kCostly, 192});
  for (const int64_t address : session_.Download(out, 100)) {
    ASSERT_TRUE(address != 0 && address % PLIANT_BUFFER_ALIGNMENT == 0);
  }
}

TEST_P(ConformanceTest, RefusesImpossibleLaunches) {
  const Function kernel = module_->function(kAffine);
  EXPECT_FALSE(session_->LaunchKernel(kernel, {.work = -1}).ok());
  EXPECT_FALSE(session_->LaunchKernel(kernel, {.work = 1, .scratch_bytes = int64_t{1} << 60}).ok());
  EXPECT_FALSE(session_->CallLibrary(LibraryFunction::kArgSort, {.work = 1}).ok());
  EXPECT_FALSE(session_->CallLibrary(LibraryFunction::kTruePositions, {.work = 1}).ok());
}

TEST_P(ConformanceTest, RefusesCodeByTheFeatureThatItLacks) {
  EXPECT_THAT(GetParam().load(*device_, {"warp-drive"}).status().ToString(),
              HasSubstr("lacks: warp-drive"));
}

TEST_P(ConformanceTest, SortsStablyWithNanGreatest) {
  const std::vector<float> floats = {0.0F, -NAN, -0.0F, INFINITY, -2, NAN, 0.0F};
  EXPECT_EQ(session_.ArgSort(1, floats, false), Ints({4, 0, 2, 6, 3, 1, 5}));
  EXPECT_EQ(session_.ArgSort(1, floats, true), Ints({1, 5, 3, 0, 2, 6, 4}));
  const Ints order = {2, 0, 1};
  EXPECT_EQ(session_.ArgSort<uint8_t>(2, {100, 200, 1}, false), order);
  EXPECT_EQ(session_.ArgSort<int8_t>(3, {0, 127, -128}, false), order);
  EXPECT_EQ(session_.ArgSort<uint16_t>(4, {256, 65535, 255}, false), order);
  EXPECT_EQ(session_.ArgSort<int16_t>(5, {-1, 1, -300}, false), order);
  EXPECT_EQ(session_.ArgSort<int32_t>(6, {-1, INT32_MAX, INT32_MIN}, false), order);
  EXPECT_EQ(session_.ArgSort<int64_t>(7, {-1, INT64_MAX, INT64_MIN}, false), order);
  EXPECT_EQ(session_.ArgSort<uint8_t>(9, {2, 1, 0}, false), order);
  EXPECT_EQ(session_.ArgSort<uint16_t>(10, {0x7c00, 0xfc01, 0xfc00}, false), order);
  EXPECT_EQ(session_.ArgSort<double>(11, {1e300, NAN, -INFINITY}, false), order);
  EXPECT_EQ(session_.ArgSort<uint32_t>(12, {1, UINT32_MAX, 0}, false), order);
  EXPECT_EQ(session_.ArgSort<uint64_t>(13, {1, UINT64_MAX, 0}, false), order);
  EXPECT_EQ(session_.ArgSort<uint16_t>(16, {0x7f80, 0xff81, 0xff80}, false), order);
}

TEST_P(ConformanceTest, SortsAlongAnInnerAxis) {
  EXPECT_EQ(session_.ArgSort<int64_t>(7, {5, 1, 4, 2, 0, 9, 3, 8}, false, 2, 2),
            Ints({1, 0, 0, 1, 0, 1, 1, 0}));
}

TEST_P(ConformanceTest, FindsTruePositions) {
  void* bools = session_.Upload<uint8_t>({0, 1, 0, 7, 0, 0});
  void* out = session_.Allocate(16);
  ASSERT_TRUE(
      session_->CallLibrary(LibraryFunction::kTruePositions, {{bools, out}, {6, 2}, 1}).ok());
  EXPECT_EQ(session_.Download(out, 2), Ints({1, 3}));
}

TEST_P(ConformanceTest, ScattersInOrder) {
  void* out = session_.Allocate(24);
  const std::vector<void*> buffers = {session_.Upload(Ints{2, 3, 4}),
                                      session_.Upload(Ints{2, 0, 2, 3}),
                                      session_.Upload(Ints{5, -1, -6, 9}), out};
  const Ints results[] = {{-1, 3, -6}, {1, 3, 3}, {-2, 3, -120}, {-1, 3, -6}, {2, 3, 5}};
  for (int64_t how = 0; how < std::ssize(results); ++how) {
    ASSERT_TRUE(
        session_->CallLibrary(LibraryFunction::kScatter, {buffers, {7, 3, 4, how}, 1}).ok());
    EXPECT_EQ(session_.Download(out, 3), results[how]) << how;
  }
  EXPECT_FALSE(session_->CallLibrary(LibraryFunction::kScatter, {buffers, {7, 3, 4, 5}, 1}).ok());
  EXPECT_FALSE(session_->CallLibrary(LibraryFunction::kScatter, {buffers, {10, 3, 4, 1}, 1}).ok());
  EXPECT_FALSE(session_->CallLibrary(LibraryFunction::kScatter, {.work = 1}).ok());
}

TEST_P(ConformanceTest, ScattersNanIntoExtremes) {
  void* out = session_.Allocate(8);
  const std::vector<void*> buffers = {session_.Upload<float>({NAN, 1}), session_.Upload(Ints{0, 1}),
                                      session_.Upload<float>({1, NAN}), out};
  for (int64_t how : {3, 4}) {
    ASSERT_TRUE(
        session_->CallLibrary(LibraryFunction::kScatter, {buffers, {1, 2, 2, how}, 1}).ok());
    for (float value : session_.Download<float>(out, 2)) EXPECT_TRUE(std::isnan(value));
  }
}

INSTANTIATE_TEST_SUITE_P(BackEnds, ConformanceTest, ::testing::ValuesIn(kBackEnds),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace pliant::ral
