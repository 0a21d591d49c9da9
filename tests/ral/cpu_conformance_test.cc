// What ral/device.h and ral/kernel_abi.h promise of a CPU alone.
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "gtest/gtest.h"
#include "tests/ral/back_ends.h"

namespace pliant::ral {
namespace {

using Combine = Scatter::Combine;

class CpuConformanceTest : public BackEndTest {
 protected:
  // Sorts the lines of an [outer, length, inner] array.
  template <typename T>
  Ints ArgSort(int type, const std::vector<T>& keys, bool descending, int64_t outer = 1,
               int64_t inner = 1, std::optional<int64_t> kept = {}) {
    const int64_t length = keys.size() / outer / inner;
    const int64_t count = kept.value_or(length);
    void* out = session_->Allocate(outer * count * inner * 8);
    EXPECT_EQ(stream().CallLibrary(
                  ral::ArgSort{type, length, inner, count, descending},
                  {{session_->Upload(keys), out}, {}, outer * inner, kCostly, 8 * length}),
              absl::OkStatus());
    return session_->Download(out, outer * count * inner);
  }
};

TEST_P(CpuConformanceTest, LinksTheImports) {
  void* out = session_->Allocate(4);
  session_->Run(kImports, {{session_->Upload<float>({4}), out}, {}, 1});
  EXPECT_NEAR(session_->Download<float>(out, 1)[0], std::sin(4) + 32, 1e-5);
}

TEST_P(CpuConformanceTest, ReportsTheLowestFaultAndSkipsWhatFollows) {
  Ints indices = Iota(5000);
  void* table = session_->Upload(Iota(2400));
  void* out = session_->Allocate(indices.size() * 8);
  void* later = session_->Upload<int64_t>({5});
  void* uploaded = session_->Upload(indices);
  for (int round = 0; round < 20; ++round) {
    session_->Run(kGather, {{table, uploaded, out}, {2400}, 5000, kCostly, 0, &indices});
    ASSERT_TRUE(stream().Fill(later, 0, 8).ok());
    const std::optional<Fault> fault = stream().Synchronize().value();
    ASSERT_TRUE(fault);
    EXPECT_EQ(fault->tag, &indices);
    EXPECT_EQ(Ints({fault->details.site, fault->details.value, fault->details.limit}),
              Ints({1, 2400, 2400}));
    EXPECT_EQ(session_->Download(later, 1), Ints({5}));
  }
}

TEST_P(CpuConformanceTest, AlignsScratch) {
  void* out = session_->Allocate(100 * 8);
  session_->Run(kScratchAddress, {{out}, {}, 100, kCostly, 192});
  for (const int64_t address : session_->Download(out, 100)) {
    ASSERT_TRUE(address != 0 && address % PLIANT_BUFFER_ALIGNMENT == 0);
  }
}

TEST_P(CpuConformanceTest, SortsStablyWithNanGreatest) {
  const std::vector<float> floats = {0.0F, -NAN, -0.0F, INFINITY, -2, NAN, 0.0F};
  EXPECT_EQ(ArgSort(1, floats, false), Ints({4, 0, 2, 6, 3, 1, 5}));
  EXPECT_EQ(ArgSort(1, floats, true), Ints({1, 5, 3, 0, 2, 6, 4}));
  const Ints order = {2, 0, 1};
  EXPECT_EQ(ArgSort<uint8_t>(2, {100, 200, 1}, false), order);
  EXPECT_EQ(ArgSort<int8_t>(3, {0, 127, -128}, false), order);
  EXPECT_EQ(ArgSort<uint16_t>(4, {256, 65535, 255}, false), order);
  EXPECT_EQ(ArgSort<int16_t>(5, {-1, 1, -300}, false), order);
  EXPECT_EQ(ArgSort<int32_t>(6, {-1, INT32_MAX, INT32_MIN}, false), order);
  EXPECT_EQ(ArgSort<int64_t>(7, {-1, INT64_MAX, INT64_MIN}, false), order);
  EXPECT_EQ(ArgSort<uint8_t>(9, {2, 1, 0}, false), order);
  EXPECT_EQ(ArgSort<uint16_t>(10, {0x7c00, 0xfc01, 0xfc00}, false), order);
  EXPECT_EQ(ArgSort<double>(11, {1e300, NAN, -INFINITY}, false), order);
  EXPECT_EQ(ArgSort<uint32_t>(12, {1, UINT32_MAX, 0}, false), order);
  EXPECT_EQ(ArgSort<uint64_t>(13, {1, UINT64_MAX, 0}, false), order);
  EXPECT_EQ(ArgSort<uint16_t>(16, {0x7f80, 0xff81, 0xff80}, false), order);
}

TEST_P(CpuConformanceTest, GivesTheStartOfTheWholeOrder) {
  std::vector<float> keys(3000);
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = i % 1009 == 5 ? NAN : i * 7919 % 211;
  for (const bool descending : {false, true}) {
    const Ints whole = ArgSort(1, keys, descending);
    for (const int64_t count : {1, 2, 40, 1500, 2999}) {
      EXPECT_EQ(ArgSort(1, keys, descending, 1, 1, count),
                Ints(whole.begin(), whole.begin() + count));
    }
  }
}

TEST_P(CpuConformanceTest, SortsAlongAnInnerAxis) {
  EXPECT_EQ(ArgSort<int64_t>(7, {5, 1, 4, 2, 0, 9, 3, 8}, false, 2, 2),
            Ints({1, 0, 0, 1, 0, 1, 1, 0}));
}

TEST_P(CpuConformanceTest, FindsTruePositions) {
  void* bools = session_->Upload<uint8_t>({0, 1, 0, 7, 0, 0});
  void* out = session_->Allocate(16);
  ASSERT_TRUE(stream().CallLibrary(TruePositions{6, 2}, {{bools, out}, {}, 1}).ok());
  EXPECT_EQ(session_->Download(out, 2), Ints({1, 3}));
}

TEST_P(CpuConformanceTest, ScattersInOrder) {
  void* out = session_->Allocate(24);
  const std::vector<void*> buffers = {session_->Upload(Ints{2, 3, 4}),
                                      session_->Upload(Ints{2, 0, 2, 3}),
                                      session_->Upload(Ints{5, -1, -6, 9}), out};
  const Ints results[] = {{-1, 3, -6}, {1, 3, 3}, {-2, 3, -120}, {-1, 3, -6}, {2, 3, 5}};
  for (int how = 0; how < std::ssize(results); ++how) {
    ASSERT_TRUE(stream().CallLibrary(Scatter{7, 3, 4, 4, Combine{how}}, {buffers, {}, 1}).ok());
    EXPECT_EQ(session_->Download(out, 3), results[how]) << how;
  }
  EXPECT_FALSE(stream().CallLibrary(Scatter{7, 3, 4, 4, Combine{5}}, {buffers, {}, 1}).ok());
  EXPECT_FALSE(stream().CallLibrary(Scatter{10, 3, 4, 4, Combine::kSum}, {buffers, {}, 1}).ok());
  EXPECT_FALSE(stream().CallLibrary(Scatter(), {.work = 1}).ok());
}

TEST_P(CpuConformanceTest, AppendsToEachLine) {
  void* cache = session_->Upload(Ints{1, 2, 3, 4, 5, 6, 7, 8});
  void* starts = session_->Upload(Ints{2, 1});
  void* rows = session_->Upload(Ints{-1, -2});
  const auto append_into = [&](void* out) {
    const std::vector<void*> buffers = {cache, starts, rows, out};
    EXPECT_TRUE(stream().CallLibrary(Append{8, 1, 4, 1, 4, 2, 3}, {buffers, {}, 2}).ok());
    return session_->Download(out, 8);
  };
  EXPECT_EQ(append_into(session_->Allocate(64)), Ints({1, 2, -1, 0, 5, -2, 0, 0}));
  EXPECT_EQ(append_into(cache), Ints({1, 2, -1, 4, 5, -2, 0, 8}));
  EXPECT_FALSE(stream().CallLibrary(Append(), {.work = 1}).ok());
}

TEST_P(CpuConformanceTest, ScattersRuns) {
  void* out = session_->Allocate(32);
  const std::vector<void*> buffers = {session_->Upload(Ints{1, 2, 3, 4}),
                                      session_->Upload(Ints{2, 3, 1}),
                                      session_->Upload(Ints{5, 6, 7, 8, -1, -2}), out};
  const Ints results[] = {{1, -1, -2, 6}, {1, 1, 6, 10}, {1, -2, -30, 24}};
  for (int how = 0; how < std::ssize(results); ++how) {
    ASSERT_TRUE(stream().CallLibrary(Scatter{7, 4, 6, 3, Combine{how}}, {buffers, {}, 1}).ok());
    EXPECT_EQ(session_->Download(out, 4), results[how]) << how;
  }
}

TEST_P(CpuConformanceTest, ScattersNanIntoExtremes) {
  void* out = session_->Allocate(8);
  const std::vector<void*> buffers = {session_->Upload<float>({NAN, 1}),
                                      session_->Upload(Ints{0, 1}),
                                      session_->Upload<float>({1, NAN}), out};
  for (int how : {3, 4}) {
    ASSERT_TRUE(stream().CallLibrary(Scatter{1, 2, 2, 2, Combine{how}}, {buffers, {}, 1}).ok());
    for (float value : session_->Download<float>(out, 2)) EXPECT_TRUE(std::isnan(value));
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, CpuConformanceTest, ::testing::ValuesIn(kCpus), NameOfBackEnd);

}  // namespace
}  // namespace pliant::ral
