// The stand-in must fail what a GPU could fail, or the tests that pass on it prove little.
#include <bit>
#include <cstdint>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/cuda_standin/control.h"
#include "tests/cuda_standin/driver.h"

namespace pliant::standin {
namespace {

using ::testing::HasSubstr;

// Thread t puts t in shared memory, and then writes what thread t ^ 32 put there to out[t].
constexpr char kSwap[] = R"(
.version 7.0
.target sm_80
.address_size 64
.extern .shared .align 4 .b8 scratch[];
.visible .entry swap(.param .u64 out) {
  .reg .b32 %r<5>;
  .reg .b64 %rd<2>;
  mov.u32 %r0, %tid.x;
  mov.u32 %r1, scratch;
  mad.lo.u32 %r2, %r0, 4, %r1;
  st.shared.u32 [%r2], %r0;
  bar.sync 0;
  xor.b32 %r3, %r0, 32;
  mad.lo.u32 %r2, %r3, 4, %r1;
  ld.shared.u32 %r4, [%r2];
  ld.param.u64 %rd0, [out];
  mad.wide.u32 %rd1, %r0, 4, %rd0;
  st.global.u32 [%rd1], %r4;
  ret;
})";
constexpr unsigned kThreads = 64;
constexpr unsigned kBytes = 4 * kThreads;

class StandinDriverTest : public ::testing::Test {
 protected:
  void SetUp() override {
    Context* context = nullptr;
    ASSERT_EQ(cuInit(0), kSuccess);
    ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, 0), kSuccess);
    ASSERT_EQ(cuCtxPushCurrent_v2(context), kSuccess);
    ASSERT_EQ(cuMemAlloc_v2(&out_, kBytes), kSuccess);
    ASSERT_EQ(Load(kSwap), kSuccess) << cudaStandinReason();
  }

  void TearDown() override {
    cuCtxPopCurrent_v2(nullptr);
    EXPECT_EQ(cuDevicePrimaryCtxRelease_v2(0), kSuccess);
  }

  Result Load(const std::string& text) {
    Module* module = nullptr;
    const Result result = cuModuleLoadDataEx(&module, text.c_str(), 0, nullptr, nullptr);
    return result == kSuccess ? cuModuleGetFunction(&swap_, module, "swap") : result;
  }

  Result LoadWithBarrierAs(const std::string& replacement) {
    const std::string barrier = "bar.sync 0;";
    std::string text = kSwap;
    return Load(text.replace(text.find(barrier), barrier.size(), replacement));
  }

  Result Launch(unsigned blocks = 1, unsigned threads = kThreads, unsigned shared_bytes = kBytes) {
    void* parameters[] = {&out_};
    return cuLaunchKernel(swap_, blocks, 1, 1, threads, 1, 1, shared_bytes, nullptr, parameters,
                          nullptr);
  }

  void ExpectFault(Result launched, Result fault, const char* why) {
    ASSERT_EQ(launched, kSuccess);
    EXPECT_EQ(cuCtxSynchronize(), fault);
    EXPECT_THAT(cudaStandinReason(), HasSubstr(why));
    EXPECT_EQ(Launch(), fault);
  }

  uint64_t out_ = 0;
  Function* swap_ = nullptr;
};

TEST_F(StandinDriverTest, RunsWorkOnlyWhenItIsWaitedFor) {
  uint32_t values[kThreads] = {};
  ASSERT_EQ(Launch(), kSuccess);
  ASSERT_EQ(cuMemcpyDtoHAsync_v2(values, out_, kBytes, nullptr), kSuccess);
  EXPECT_EQ(values[0], 0);
  ASSERT_EQ(cuStreamSynchronize(nullptr), kSuccess);
  for (uint32_t t = 0; t < kThreads; ++t) EXPECT_EQ(values[t], t ^ 32);
}

TEST_F(StandinDriverTest, TheHostCannotReadDeviceMemory) {
  EXPECT_DEATH(*std::bit_cast<volatile char*>(out_), "");
}

TEST_F(StandinDriverTest, AKernelCannotWriteHostMemory) {
  uint32_t values[kThreads] = {};
  out_ = reinterpret_cast<uintptr_t>(values);
  ExpectFault(Launch(), kIllegalAddress, "in no live allocation");
}

TEST_F(StandinDriverTest, EnforcesTheLimitsOfALaunch) {
  EXPECT_EQ(Launch(0), kInvalidValue);
  EXPECT_EQ(Launch(1U << 31), kInvalidValue);
  EXPECT_EQ(Launch(1, 0), kInvalidValue);
  EXPECT_EQ(Launch(1, 1025), kInvalidValue);
  EXPECT_EQ(Launch(1, kThreads, 48 << 10), kSuccess);
  EXPECT_EQ(Launch(1, kThreads, (48 << 10) + 1), kInvalidValue);
  EXPECT_EQ(cuFuncSetAttribute(swap_, kMaxDynamicSharedBytes, (163 << 10) + 1), kInvalidValue);
  EXPECT_EQ(cuFuncSetAttribute(swap_, kMaxDynamicSharedBytes, 163 << 10), kSuccess);
  EXPECT_EQ(Launch(1, kThreads, 163 << 10), kSuccess);
  EXPECT_EQ(cuCtxSynchronize(), kSuccess);
}

TEST_F(StandinDriverTest, EnforcesTheRulesOfMemoryAndContexts) {
  uint64_t address = 0;
  EXPECT_EQ(cuMemAlloc_v2(&address, 0), kInvalidValue);
  EXPECT_EQ(cuMemsetD8Async(out_, 0, kBytes + 1, nullptr), kInvalidValue);
  EXPECT_EQ(cuMemFree_v2(out_ + 4), kInvalidValue);
  ASSERT_EQ(cuCtxPopCurrent_v2(nullptr), kSuccess);
  EXPECT_EQ(cuMemAlloc_v2(&address, 1), kInvalidContext);
}

TEST_F(StandinDriverTest, CatchesAMissingBarrier) {
  ASSERT_EQ(LoadWithBarrierAs(""), kSuccess);
  ExpectFault(Launch(), kLaunchFailed, "race in shared memory");
}

TEST_F(StandinDriverTest, CatchesABarrierThatSomeThreadsMiss) {
  ASSERT_EQ(
      LoadWithBarrierAs(".reg .pred p; setp.lt.u32 p, %r0, 32; @p bar.sync 0; @!p bar.sync 0;"),
      kSuccess);
  ExpectFault(Launch(), kLaunchFailed, "not all live threads reach this");
}

TEST_F(StandinDriverTest, CatchesAWritePastAnAllocation) {
  out_ += 4;
  ExpectFault(Launch(), kIllegalAddress, "thread 63 uses 4 bytes at offset 256 of 256");
}

TEST_F(StandinDriverTest, CatchesAWritePastSharedMemory) {
  ExpectFault(Launch(1, kThreads, kBytes - 1), kIllegalAddress, "st.shared.u32");
}

TEST_F(StandinDriverTest, CatchesAMisalignedWrite) {
  ASSERT_EQ(cuMemAlloc_v2(&out_, kBytes + 2), kSuccess);
  out_ += 2;
  ExpectFault(Launch(), kMisalignedAddress, "misaligned");
}

TEST_F(StandinDriverTest, CatchesMemoryThatIsFreedTooSoon) {
  ASSERT_EQ(Launch(), kSuccess);
  ExpectFault(cuMemFree_v2(out_), kIllegalAddress, "in no live allocation");
}

TEST_F(StandinDriverTest, RefusesAnInstructionThatItLacks) {
  EXPECT_EQ(LoadWithBarrierAs("frobnicate.b32 %r3, %r0;"), kInvalidPtx);
  EXPECT_THAT(cudaStandinReason(), HasSubstr("unknown instruction in `frobnicate"));
}

}  // namespace
}  // namespace pliant::standin
