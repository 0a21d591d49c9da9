#include "ral/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <latch>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace pliant::ral::cpu {
namespace {

template <typename Body>
void RunOn(ThreadPool& pool, int64_t items, int64_t grain, Body body) {
  const std::unique_lock lock(pool, std::try_to_lock);
  ASSERT_TRUE(lock);
  const auto call = [](void* context, int thread, int64_t begin, int64_t end) {
    (*static_cast<Body*>(context))(thread, begin, end);
  };
  pool.Run(items, grain, call, &body);
}

TEST(ThreadPoolTest, RunsEachItemOnceInManyShortJobs) {
  for (const int threads : {1, 2, 9}) {
    ThreadPool pool(threads);
    std::vector<int> counts;
    for (int job = 0; job < 20000; ++job) {
      counts.assign(job % 67, 0);
      RunOn(pool, counts.size(), 1 + job % 3, [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) ++counts[i];
      });
      ASSERT_EQ(std::ranges::count(counts, 1), counts.size()) << threads << " threads, job " << job;
    }
  }
}

TEST(ThreadPoolTest, HandsOutFewRangesThatTileTheItems) {
  ThreadPool pool(3);
  for (const int64_t items : {int64_t{30}, int64_t{100003}, (int64_t{1} << 40) + 5, INT64_MAX}) {
    std::mutex mutex;
    std::vector<std::pair<int64_t, int64_t>> ranges;
    RunOn(pool, items, 7, [&](int, int64_t begin, int64_t end) {
      const std::scoped_lock lock(mutex);
      ranges.emplace_back(begin, end);
    });
    std::ranges::sort(ranges);
    int64_t covered = 0;
    for (const auto& [begin, end] : ranges) {
      EXPECT_EQ(begin, covered);
      EXPECT_GE(end - begin, 7);
      covered = end;
    }
    EXPECT_EQ(covered, items);
    EXPECT_LE(ranges.size(), 3 * 32);
  }
}

TEST(ThreadPoolTest, GuestsComeAndGo) {
  ThreadPool pool(3, ThreadPool::Staff::kGuests);
  EXPECT_EQ(pool.members(), 1);
  for (int round = 0; round < 100; ++round) {
    std::atomic<bool> dismissed = false;
    std::vector<std::jthread> guests(4);  // There is room for two.
    for (std::jthread& guest : guests) guest = std::jthread([&] { pool.Help(dismissed); });
    // Items that wait for each other must be a thread's first job. One that is still finishing
    // an earlier job may take another's item before its own.
    if (round % 2 == 0) {
      std::vector<int> counts(100);
      RunOn(pool, 100, 1, [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) ++counts[i];
      });
      EXPECT_EQ(std::ranges::count(counts, 1), 100);
    } else {
      while (pool.members() < 3) std::this_thread::yield();
      std::latch all_started(3);
      RunOn(pool, 3, 1, [&](int, int64_t, int64_t) { all_started.arrive_and_wait(); });
    }
    pool.Dismiss(dismissed);
  }
}

// A lost wake-up makes this hang: no item can end until every thread has one.
TEST(ThreadPoolTest, WakesSleepingWorkersAndASleepingCaller) {
  constexpr std::chrono::milliseconds kLongerThanSpinning(2);
  for (int round = 0; round < 10; ++round) {
    ThreadPool pool(4);
    std::this_thread::sleep_for(kLongerThanSpinning);
    std::latch all_started(4);
    std::vector<int> items_of_thread(4);
    RunOn(pool, 4, 1, [&](int thread, int64_t, int64_t) {
      all_started.arrive_and_wait();
      if (thread != 0) std::this_thread::sleep_for(kLongerThanSpinning);
      ++items_of_thread[thread];
    });
    ASSERT_EQ(items_of_thread, std::vector<int>(4, 1));
  }
}

TEST(ThreadPoolTest, ServesOneCallerAtATime) {
  ThreadPool pool(2);
  ASSERT_TRUE(pool.try_lock());
  EXPECT_FALSE(pool.try_lock());
  pool.unlock();
  EXPECT_TRUE(pool.try_lock());
  pool.unlock();
}

}  // namespace
}  // namespace pliant::ral::cpu
