#include "runtime/memory/output_pool.h"

#include <cstring>
#include <set>

#include "gtest/gtest.h"

namespace pliant::runtime {
namespace {

constexpr int64_t kBytes = 100'000;

Tensor Filled(OutputPool& pool, int64_t bytes) {
  Tensor tensor = pool.Allocate(bytes, bytes).value();
  EXPECT_EQ(tensor.bytes(), bytes);
  EXPECT_TRUE(__builtin_is_aligned(tensor.data(), 64));
  std::memset(tensor.data(), 1, bytes);
  return tensor;
}

TEST(OutputPoolTest, AGrowingOutputAlternatesBetweenTwoBlocks) {
  const auto pool = std::make_shared<OutputPool>();
  std::set<const void*> blocks;
  Tensor past;
  for (int64_t bytes = kBytes; bytes < kBytes + kBytes / 5; bytes += 100) {
    Tensor present = Filled(*pool, bytes);
    EXPECT_NE(present.data(), past.data());
    blocks.insert(present.data());
    past = std::move(present);
  }
  EXPECT_EQ(blocks.size(), 2);
  EXPECT_GT(pool->free_bytes(), 0);
}

TEST(OutputPoolTest, ASmallOutputDoesNotHoldALargeBlock) {
  const auto pool = std::make_shared<OutputPool>();
  Filled(*pool, 50 * kBytes);
  const size_t before = pool->free_bytes();
  const Tensor small = Filled(*pool, kBytes);
  EXPECT_EQ(pool->free_bytes(), before);
}

TEST(OutputPoolTest, KeepsOnlyAFewCallsWorth) {
  const auto pool = std::make_shared<OutputPool>();
  std::vector<Tensor> held(100);
  for (Tensor& tensor : held) tensor = Filled(*pool, kBytes);
  held.clear();
  EXPECT_GT(pool->free_bytes(), 0);
  EXPECT_LE(pool->free_bytes(), OutputPool::kCallsKept * kBytes);
}

TEST(OutputPoolTest, ATensorOutlivesThePool) {
  auto pool = std::make_shared<OutputPool>();
  const Tensor tensor = Filled(*pool, kBytes);
  pool.reset();
  EXPECT_EQ(tensor.elements<uint8_t>().back(), 1);
}

TEST(OutputPoolTest, AnImpossibleSizeIsAnError) {
  const auto pool = std::make_shared<OutputPool>();
  EXPECT_TRUE(absl::IsResourceExhausted(pool->Allocate(INT64_MAX / 2, INT64_MAX / 2).status()));
}

}  // namespace
}  // namespace pliant::runtime
