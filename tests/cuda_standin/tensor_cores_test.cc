// The stand-in's mma, ldmatrix and cp.async, against positions worked out from the PTX manual.
#include <array>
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

// Each thread of one warp has eight words, which it loads into %w0 to %w7 and stores again.
using Words = std::array<std::array<uint32_t, 8>, 32>;

constexpr char kBefore[] = R"(
.version 7.0
.target sm_80
.address_size 64
.extern .shared .align 16 .b8 scratch[];
.visible .entry test(.param .u64 words) {
  .reg .b32 %w<8>, %lane, %own, %other;
  .reg .b64 %global;
  .reg .pred %p;
  mov.u32 %lane, %tid.x;
  ld.param.u64 %global, [words];
  mad.wide.u32 %global, %lane, 32, %global;
  mad.lo.u32 %own, %lane, 16, scratch;
  xor.b32 %other, %own, 16;
  ld.global.v4.b32 {%w0, %w1, %w2, %w3}, [%global];
  ld.global.v4.b32 {%w4, %w5, %w6, %w7}, [%global+16];
)";
constexpr char kAfter[] = R"(
  st.global.v4.b32 [%global], {%w0, %w1, %w2, %w3};
  st.global.v4.b32 [%global+16], {%w4, %w5, %w6, %w7};
  ret;
})";

class StandinTensorCoresTest : public ::testing::Test {
 protected:
  void SetUp() override {
    Context* context = nullptr;
    ASSERT_EQ(cuInit(0), kSuccess);
    ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, 0), kSuccess);
    ASSERT_EQ(cuCtxPushCurrent_v2(context), kSuccess);
    ASSERT_EQ(cuMemAlloc_v2(&address_, sizeof(Words)), kSuccess);
  }

  void TearDown() override {
    cuCtxPopCurrent_v2(nullptr);
    EXPECT_EQ(cuDevicePrimaryCtxRelease_v2(0), kSuccess);
  }

  Result Run(const std::string& body, Words& words) {
    Module* module = nullptr;
    Function* function = nullptr;
    void* parameters[] = {&address_};
    EXPECT_EQ(cuModuleLoadDataEx(&module, (kBefore + body + kAfter).c_str(), 0, nullptr, nullptr),
              kSuccess)
        << cudaStandinReason();
    EXPECT_EQ(cuModuleGetFunction(&function, module, "test"), kSuccess);
    EXPECT_EQ(cuMemcpyHtoD_v2(address_, &words, sizeof words), kSuccess);
    EXPECT_EQ(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 512, nullptr, parameters, nullptr),
              kSuccess);
    const Result result = cuCtxSynchronize();
    return result == kSuccess ? cuMemcpyDtoH_v2(&words, address_, sizeof words) : result;
  }

  // Word i of thread t has the halves 16t + 2i and 16t + 2i + 1.
  static Words Numbered() {
    Words words;
    for (uint32_t i = 0; i < 32 * 8; ++i) words[i / 8][i % 8] = 2 * i | (2 * i + 1) << 16;
    return words;
  }

  uint64_t address_ = 0;
};

// A has one element, in row 9. B has one, in column 5 and at the same depth. Their product is
// therefore c3 of thread 6, whose groupID is 1 and whose threadID_in_group is 2.
TEST_F(StandinTensorCoresTest, MmaPutsEachElementWhereTheManualDoes) {
  constexpr struct {
    const char* form;
    uint32_t a, b, product;
  } kCases[] = {
      // At depth 15: a7 of thread 7, and b3 of thread 23
      {"m16n8k16.row.col.f32.f16.f16.f32", 0x4000'0000, 0x4200'0000, std::bit_cast<uint32_t>(6.F)},
      {"m16n8k16.row.col.f32.bf16.bf16.f32", 0x4000'0000, 0x4040'0000,
       std::bit_cast<uint32_t>(6.F)},
      // At depth 7: a3 and b1 of the same threads. The low 13 bits do not count.
      {"m16n8k8.row.col.f32.tf32.tf32.f32", 0x4000'1FFF, 0x4040'0000, std::bit_cast<uint32_t>(6.F)},
      // At depth 30: a14 and b6. They are 200 and -3.
      {"m16n8k32.row.col.s32.u8.s8.s32", 0x00C8'0000, 0x00FD'0000, static_cast<uint32_t>(-600)}};
  for (const auto& [form, a, b, product] : kCases) {
    SCOPED_TRACE(form);
    Words words = {};
    words[7][3] = a;
    words[23][5] = b;
    // The same value at another depth meets nothing.
    words[23][4] = b;
    ASSERT_EQ(Run(std::string("mma.sync.aligned.") + form +
                      " {%w0, %w1, %w2, %w3}, {%w0, %w1, %w2, %w3}, {%w4, %w5}, {%w6, %w6, %w6, "
                      "%w6}; mov.b32 %w4, 0; mov.b32 %w5, 0;",
                  words),
              kSuccess);
    Words expected = {};
    expected[6][3] = product;
    EXPECT_EQ(words, expected);
  }
}

TEST_F(StandinTensorCoresTest, LdmatrixGivesRowsOrColumnsToGroupsOfFour) {
  Words words = Numbered();
  ASSERT_EQ(Run(R"(st.shared.v4.b32 [%own], {%w0, %w1, %w2, %w3};
                   bar.sync 0;
                   ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%w0, %w1, %w2, %w3}, [%own];
                   ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%w4, %w5, %w6, %w7}, [%own];)",
                words),
            kSuccess);
  // Row r of matrix 2 came from thread 16 + r. Thread 13 gets elements 2 and 3 of row 3,
  EXPECT_EQ(words[13][2], (16 * 19 + 2) | (16 * 19 + 3) << 16);
  // or element 3 of rows 2 and 3.
  EXPECT_EQ(words[13][6], (16 * 18 + 3) | (16 * 19 + 3) << 16);
}

TEST_F(StandinTensorCoresTest, AllOfAWarpMustTakePart) {
  Words words = {};
  EXPECT_EQ(Run(R"(setp.eq.u32 %p, %lane, 31;
                   @%p exit;
                   ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%w0, %w1, %w2, %w3}, [%own];)",
                words),
            kLaunchFailed);
  EXPECT_THAT(cudaStandinReason(), HasSubstr("ldmatrix"));
}

TEST_F(StandinTensorCoresTest, ACopyArrivesOnlyOnceItsGroupIsWaitedFor) {
  Words words = Numbered();
  ASSERT_EQ(Run(R"(cp.async.cg.shared.global [%own], [%global], 16, 16;
                   cp.async.wait_group 0;
                   ld.shared.b32 %w4, [%own];
                   cp.async.commit_group;
                   cp.async.wait_group 1;
                   ld.shared.b32 %w5, [%own];
                   cp.async.commit_group;
                   cp.async.wait_group 1;
                   ld.shared.b32 %w6, [%own];
                   cp.async.cg.shared.global [%own], [0], 16, 0;
                   cp.async.commit_group;
                   cp.async.wait_group 0;
                   ld.shared.b32 %w7, [%own];)",
                words),
            kSuccess);
  EXPECT_NE(words[9][4], words[9][0]);
  EXPECT_NE(words[9][5], words[9][0]);
  EXPECT_EQ(words[9][6], words[9][0]);
  EXPECT_EQ(words[9][7], 0);
}

TEST_F(StandinTensorCoresTest, AnotherThreadsCopyNeedsABarrierAfterTheWait) {
  Words words = {};
  EXPECT_EQ(Run(R"(cp.async.cg.shared.global [%own], [%global], 16, 16;
                   cp.async.commit_group;
                   bar.sync 0;
                   cp.async.wait_group 0;
                   ld.shared.b32 %w0, [%other];)",
                words),
            kLaunchFailed);
  EXPECT_THAT(cudaStandinReason(), HasSubstr("race in shared memory"));
}

}  // namespace
}  // namespace pliant::standin
