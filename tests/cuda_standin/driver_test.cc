// The stand-in's driver must refuse what NVIDIA's refuses. standin_test.cc covers its kernels.
#include "tests/cuda_standin/driver.h"

#include <cstdint>
#include <functional>
#include <thread>

#include "gtest/gtest.h"
#include "tests/cuda_standin/control.h"

namespace pliant::standin {
namespace {

class StandinRulesTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cuInit(0), kSuccess);
    ASSERT_EQ(cuDevicePrimaryCtxRetain(&context_, 0), kSuccess);
    ASSERT_EQ(cuCtxPushCurrent_v2(context_), kSuccess);
    ASSERT_EQ(cuStreamCreate(&stream_, kNonBlockingStream), kSuccess);
    ASSERT_EQ(cuMemAlloc_v2(&word_, 8), kSuccess);
  }

  void TearDown() override {
    cuCtxPopCurrent_v2(nullptr);
    EXPECT_EQ(cuDevicePrimaryCtxRelease_v2(0), kSuccess);
  }

  // Whether `call` succeeds in a thread of `thread_mode`. The capture must survive only if it does.
  bool Allows(CaptureMode capture_mode, CaptureMode thread_mode, bool same_thread,
              const std::function<Result()>& call) {
    EXPECT_EQ(cuStreamBeginCapture_v2(stream_, capture_mode), kSuccess);
    Result result = kSuccess;
    const auto run = [&] {
      int mode = thread_mode;
      cuCtxSetCurrent(context_);
      cuThreadExchangeStreamCaptureMode(&mode);
      result = call();
      cuThreadExchangeStreamCaptureMode(&mode);
    };
    same_thread ? run() : std::thread(run).join();
    Graph* graph = nullptr;
    EXPECT_EQ(cuStreamEndCapture(stream_, &graph),
              result == kSuccess ? kSuccess : kCaptureInvalidated);
    return result == kSuccess;
  }

  // Loads a kernel that appends a decimal digit to `word_`, and clears that.
  void LoadAppend() {
    constexpr char kAppend[] = R"(
.version 7.0
.target sm_80
.address_size 64
.visible .entry append(.param .u64 word, .param .u64 digit) {
  .reg .b64 %rd<3>;
  ld.param.u64 %rd0, [word];
  ld.param.u64 %rd1, [digit];
  ld.global.u64 %rd2, [%rd0];
  mad.lo.u64 %rd2, %rd2, 10, %rd1;
  st.global.u64 [%rd0], %rd2;
  ret;
})";
    Module* module = nullptr;
    ASSERT_EQ(cuModuleLoadDataEx(&module, kAppend, 0, nullptr, nullptr), kSuccess)
        << cudaStandinReason();
    ASSERT_EQ(cuModuleGetFunction(&append_.function, module, "append"), kSuccess);
    ASSERT_EQ(cuMemsetD8Async(word_, 0, 8, stream_), kSuccess);
  }

  const KernelParameters* Append(uint64_t digit) {
    digit_ = digit;
    return &append_;
  }

  uint64_t Word(Stream* stream) const {
    uint64_t value = 0;
    EXPECT_EQ(cuMemcpyDtoHAsync_v2(&value, word_, 8, stream), kSuccess);
    EXPECT_EQ(cuStreamSynchronize(stream), kSuccess);
    return value;
  }

  Context* context_ = nullptr;
  Stream* stream_ = nullptr;
  uint64_t word_ = 0;
  uint64_t digit_ = 0;
  void* arguments_[2] = {&word_, &digit_};
  KernelParameters append_ = {nullptr, {1, 1, 1}, {1, 1, 1}, 0, arguments_};
};

TEST_F(StandinRulesTest, TheModesDecideWhoMayAllocateDuringACapture) {
  uint64_t address = 0;
  const auto allocate = [&] { return cuMemAlloc_v2(&address, 8); };
  EXPECT_FALSE(Allows(kGlobalCapture, kGlobalCapture, /*same_thread=*/false, allocate));
  EXPECT_TRUE(Allows(kThreadLocalCapture, kGlobalCapture, /*same_thread=*/false, allocate));
  EXPECT_TRUE(Allows(kGlobalCapture, kThreadLocalCapture, /*same_thread=*/false, allocate));
  EXPECT_FALSE(Allows(kThreadLocalCapture, kThreadLocalCapture, /*same_thread=*/true, allocate));
  EXPECT_TRUE(Allows(kRelaxedCapture, kGlobalCapture, /*same_thread=*/true, allocate));
  EXPECT_TRUE(Allows(kGlobalCapture, kRelaxedCapture, /*same_thread=*/true, allocate));
}

TEST_F(StandinRulesTest, NoModeAllowsAWaitThatIncludesTheCapture) {
  EXPECT_FALSE(Allows(kRelaxedCapture, kRelaxedCapture, /*same_thread=*/false, cuCtxSynchronize));
  EXPECT_FALSE(Allows(kRelaxedCapture, kRelaxedCapture, /*same_thread=*/false,
                      [&] { return cuStreamSynchronize(stream_); }));
}

TEST_F(StandinRulesTest, TheLegacyStreamIsUnusableWhileABlockingStreamCaptures) {
  const auto fill = [&] { return cuMemsetD8Async(word_, 0, 8, nullptr); };
  EXPECT_TRUE(Allows(kRelaxedCapture, kRelaxedCapture, /*same_thread=*/true, fill));
  ASSERT_EQ(cuStreamCreate(&stream_, 0), kSuccess);
  EXPECT_FALSE(Allows(kRelaxedCapture, kRelaxedCapture, /*same_thread=*/true, fill));
}

TEST_F(StandinRulesTest, CatchesPinnedMemoryThatIsOverrunOrFreedTooSoon) {
  void* pinned = nullptr;
  ASSERT_EQ(cuMemHostAlloc(&pinned, 4, 0), kSuccess);
  EXPECT_EQ(cuMemcpyDtoHAsync_v2(pinned, word_, 8, stream_), kInvalidValue);
  ASSERT_EQ(cuMemcpyDtoHAsync_v2(pinned, word_, 4, stream_), kSuccess);
  ASSERT_EQ(cuMemFreeHost(pinned), kSuccess);
  EXPECT_EQ(cuMemFreeHost(pinned), kInvalidValue);
  EXPECT_EQ(cuStreamSynchronize(stream_), kIllegalAddress);
}

TEST_F(StandinRulesTest, OnlyDependenciesOrderTheNodesOfAGraph) {
  ASSERT_NO_FATAL_FAILURE(LoadAppend());
  Graph* graph = nullptr;
  GraphNode* nodes[3] = {};
  GraphExec* executable = nullptr;
  ASSERT_EQ(cuGraphCreate(&graph, 0), kSuccess);
  ASSERT_EQ(cuGraphAddKernelNode_v2(&nodes[0], graph, nullptr, 0, Append(1)), kSuccess);
  ASSERT_EQ(cuGraphAddKernelNode_v2(&nodes[1], graph, nodes, 1, Append(2)), kSuccess);
  ASSERT_EQ(cuGraphAddKernelNode_v2(&nodes[2], graph, nullptr, 0, Append(3)), kSuccess);
  ASSERT_EQ(cuGraphInstantiateWithFlags(&executable, graph, 0), kSuccess);
  ASSERT_EQ(cuGraphLaunch(executable, stream_), kSuccess);
  EXPECT_EQ(Word(stream_), 312);
}

TEST_F(StandinRulesTest, AnUpdateAffectsOnlyLaterLaunchesAndNeedsItsGraph) {
  ASSERT_NO_FATAL_FAILURE(LoadAppend());
  Graph* graph = nullptr;
  GraphNode* node = nullptr;
  GraphExec* executable = nullptr;
  Stream* other = nullptr;
  ASSERT_EQ(cuStreamCreate(&other, kNonBlockingStream), kSuccess);
  ASSERT_EQ(cuGraphCreate(&graph, 0), kSuccess);
  ASSERT_EQ(cuGraphAddKernelNode_v2(&node, graph, nullptr, 0, Append(1)), kSuccess);
  ASSERT_EQ(cuGraphInstantiateWithFlags(&executable, graph, 0), kSuccess);
  ASSERT_EQ(cuGraphLaunch(executable, stream_), kSuccess);
  ASSERT_EQ(cuGraphExecKernelNodeSetParams_v2(executable, node, Append(2)), kSuccess);
  KernelParameters empty = append_;
  empty.grid[0] = 0;
  EXPECT_EQ(cuGraphExecKernelNodeSetParams_v2(executable, node, &empty), kInvalidValue);
  ASSERT_EQ(cuGraphDestroy(graph), kSuccess);
  EXPECT_EQ(cuGraphExecKernelNodeSetParams_v2(executable, node, Append(3)), kInvalidValue);
  ASSERT_EQ(cuGraphLaunch(executable, other), kSuccess);
  ASSERT_EQ(cuGraphExecDestroy(executable), kSuccess);
  EXPECT_EQ(Word(other), 12);
}

}  // namespace
}  // namespace pliant::standin
