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

using standin::kSuccess;
using standin::ScopedSetting;

inline int64_t Count(const char* counter) { return standin::cudaStandinGet(counter); }

inline standin::Context* CurrentContext() {
  standin::Context* context = nullptr;
  EXPECT_EQ(standin::cuCtxGetCurrent(&context), kSuccess);
  return context;
}

// What another library in the process would hold: a device's context, and a stream in it.
class Caller {
 public:
  explicit Caller(int device, unsigned stream_flags = standin::kNonBlockingStream)
      : device_(device) {
    EXPECT_EQ(standin::cuDevicePrimaryCtxRetain(&context_, device), kSuccess);
    EXPECT_EQ(standin::cuCtxPushCurrent_v2(context_), kSuccess);
    EXPECT_EQ(standin::cuStreamCreate(&stream_, stream_flags), kSuccess);
  }
  Caller(const Caller&) = delete;
  ~Caller() {
    EXPECT_EQ(CurrentContext(), context_);
    EXPECT_EQ(standin::cuStreamDestroy_v2(stream_), kSuccess);
    EXPECT_EQ(standin::cuCtxPopCurrent_v2(nullptr), kSuccess);
    EXPECT_EQ(standin::cuDevicePrimaryCtxRelease_v2(device_), kSuccess);
  }

  standin::Context* context() const { return context_; }
  standin::Stream* stream() const { return stream_; }

 private:
  int device_;
  standin::Context* context_ = nullptr;
  standin::Stream* stream_ = nullptr;
};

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
    for (const char* counter : {"live_allocations", "live_streams", "live_modules", "live_events",
                                "live_graphs", "live_pinned", "live_links"}) {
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
