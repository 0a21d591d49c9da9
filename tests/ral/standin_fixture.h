// Tests of the CUDA back end in a program that links the stand-in driver.
#ifndef PLIANT_TESTS_RAL_STANDIN_FIXTURE_H_
#define PLIANT_TESTS_RAL_STANDIN_FIXTURE_H_

#include <cstdint>

#include "gtest/gtest.h"
#include "tests/cuda_standin/control.h"
#include "tests/cuda_standin/driver.h"
#include "tests/cuda_standin/scoped_setting.h"
#include "tests/ral/back_ends.h"

namespace pliant::ral {

using standin::ScopedSetting;

inline int64_t Count(const char* counter) { return standin::cudaStandinGet(counter); }

// Also fails a test after which the back end has not given back all that it took.
class StandinTest : public DeviceTest {
 protected:
  void SetUp() override {
    // Without this, the last release would free everything, and hide a leak.
    ASSERT_EQ(standin::cuInit(0), standin::kSuccess);
    ASSERT_EQ(standin::cuDevicePrimaryCtxRetain(&context_, 0), standin::kSuccess);
    Open(kCuda);
    ASSERT_FALSE(IsSkipped());
  }

  void TearDown() override {
    Close();
    for (const char* counter :
         {"live_allocations", "live_streams", "live_modules", "live_events"}) {
      EXPECT_EQ(Count(counter), 0) << counter;
    }
    EXPECT_EQ(standin::cuDevicePrimaryCtxRelease_v2(0), standin::kSuccess);
    EXPECT_EQ(standin::cuDevicePrimaryCtxRelease_v2(0), standin::kInvalidContext);
  }

  void Reopen() {
    Close();
    Open(kCuda);
  }

  standin::Context* context_ = nullptr;  // The primary one of device 0
};

}  // namespace pliant::ral

#endif  // PLIANT_TESTS_RAL_STANDIN_FIXTURE_H_
