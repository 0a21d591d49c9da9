// What only the CPU back end has: its linker, its guard pages and its view of the host.
#include <sched.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ral/cpu/cpu_device.h"
#include "ral/cpu/host.h"
#include "ral/cpu/linker.h"
#include "ral/cpu/memory.h"
#include "ral/cpu/workers.h"
#include "tests/proto/temporary_folder.h"
#include "tests/ral/test_kernels.h"

namespace pliant::ral::cpu {
namespace {

using ::testing::HasSubstr;

TEST(LinkerTest, NamesWhatIsWrong) {
  const auto refusal = [](const std::string& object, const std::string& function) {
    return Link(object, {function}).status().ToString();
  };
  std::string foreign = ReadTestObject();
  foreign[18] ^= 1;  // e_machine
  EXPECT_THAT(refusal(foreign, "affine"), HasSubstr("not a relocatable ELF object for"));
  EXPECT_THAT(refusal("text", "affine"), HasSubstr("not a relocatable ELF object for"));
  EXPECT_THAT(refusal(ReadTestObject().substr(0, 200), "affine"), HasSubstr("cannot link"));
  EXPECT_THAT(refusal(ReadTestObject(), "absent"), HasSubstr("absent"));
  EXPECT_THAT(refusal(ReadTestObject("forbidden_import"), "forbidden"), HasSubstr("getpid"));
}

TEST(LinkerTest, AcceptsAModelWithoutKernels) { EXPECT_TRUE(Link("", {}).ok()); }

TEST(CpuStreamTest, AbandonsALongLaunchWhenItsSignalIsRaised) {
  const PliantKernel count_and_cancel = [](void* const* buffers, const int64_t*, int64_t begin,
                                           int64_t end, void*, PliantFault*) {
    *static_cast<std::atomic<int64_t>*>(buffers[0]) += end - begin;
    *static_cast<std::atomic<bool>*>(buffers[1]) = true;
    return 0;
  };
  for (const int threads : {1, 3}) {
    std::atomic<int64_t> items = 0;
    std::atomic<bool> cancelled = false;
    const StopSignal stop = {&cancelled};
    const auto device = CreateDevice({std::make_shared<Workers>(threads)});
    const auto stream = device->CreateStream().value();
    ASSERT_TRUE(stream
                    ->LaunchKernel({reinterpret_cast<void*>(count_and_cancel)},
                                   {.buffers = {&items, &cancelled},
                                    .work = 100000,
                                    .item_cost = 1000000,
                                    .stop = &stop})
                    .ok());
    EXPECT_GT(items, 0);
    EXPECT_LT(items, 100);
  }
}

TEST(CpuStreamTest, KernelsIgnoreTheHostsFloatModeAndLeaveItAsItWas) {
  const PliantKernel add_a_little = [](void* const* buffers, const int64_t*, int64_t begin,
                                       int64_t end, void*, PliantFault*) {
    for (int64_t i = begin; i < end; ++i) static_cast<float*>(buffers[0])[i] += 1e-20F;
    return 0;
  };
  ASSERT_EQ(std::fesetround(FE_UPWARD), 0);
  std::vector<float> values(100000, 1);
  const auto device = CreateDevice({std::make_shared<Workers>(3)});
  const absl::Status status = device->CreateStream().value()->LaunchKernel(
      {reinterpret_cast<void*>(add_a_little)},
      {.buffers = {values.data()}, .work = 100000, .item_cost = 100});
  volatile float sum = 1;
  sum = sum + 1e-20F;
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(status.ok());
  EXPECT_GT(sum, 1);
  EXPECT_EQ(std::ranges::count(values, 1.0F), 100000);
}

TEST(HostTest, ChecksArchitectureAndFeatures) {
  const std::string baseline = HostArchitecture() == "x86_64" ? "sse2" : "neon";
  EXPECT_TRUE(CheckHostSupports(HostArchitecture(), {baseline}).ok());
  EXPECT_THAT(CheckHostSupports(HostArchitecture(), {"a", baseline, "b"}).ToString(),
              HasSubstr("lacks: a, b"));
  EXPECT_THAT(CheckHostSupports("riscv64", {}).ToString(), HasSubstr("riscv64"));
}

#if defined(__x86_64__)
TEST(HostTest, TilesCanBeUsedOnceAmxIsSupported) {
  if (!CheckHostSupports("x86_64", {"amx-tile", "amx-int8", "amx-bf16"}).ok()) {
    GTEST_SKIP() << "this process cannot use AMX";
  }
  // Palette 1, in which tile 0 is one row of four bytes.
  alignas(64) uint8_t configuration[64] = {1};
  configuration[16] = 4;
  configuration[48] = 1;
  uint32_t row = 1;
  asm volatile("ldtilecfg (%0); tilezero %%tmm0; tilestored %%tmm0, (%1,%2); tilerelease"
               :
               : "r"(configuration), "r"(&row), "r"(int64_t{4})
               : "memory");
  EXPECT_EQ(row, 0);
}

TEST(HostDeathTest, AmxIsMissingIfLinuxRefusesIt) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, which has not asked yet
  const auto check_with_a_small_signal_stack = [] {
    std::vector<char> memory(8192);  // The tiles alone are as large.
    const stack_t stack = {.ss_sp = memory.data(), .ss_size = memory.size()};
    if (sigaltstack(&stack, nullptr) != 0) _exit(1);
    std::cerr << CheckHostSupports("x86_64", {"amx-tile"});
    _exit(0);
  };
  EXPECT_EXIT(check_with_a_small_signal_stack(), testing::ExitedWithCode(0),
              "lacks: amx-tile|Linux does not permit");
}
#endif

TEST(HostTest, ReadsCgroupQuotas) {
  struct Case {
    std::string groups;
    std::vector<std::pair<std::string, std::string>> files;
    int limit;  // 0 for none
  };
  const Case cases[] = {
      {"", {}, 0},
      {"0::/\n", {{"cpu.max", "max 100000\n"}}, 0},
      {"0::/\n", {{"cpu.max", "150000 100000\n"}}, 2},
      {"0::/a/b\n", {{"a/cpu.max", "300 100\n"}, {"a/b/cpu.max", "800 100\n"}}, 3},
      {"1:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100\n"}}, 0},
      {"2:cpuset:/\n1:cpu,cpuacct:/hidden\n",
       {{"cpu,cpuacct/cpu.cfs_quota_us", "50\n"}, {"cpu,cpuacct/cpu.cfs_period_us", "100\n"}},
       1},
      {"1:cpu,cpuacct:/\n",
       {{"cpu/cpu.cfs_quota_us", "200\n"}, {"cpu/cpu.cfs_period_us", "100\n"}},
       2},
  };
  for (const Case& test : cases) {
    const TemporaryFolder root;
    root.Write("proc/self/cgroup", test.groups);
    for (const auto& [name, text] : test.files) root.Write("sys/fs/cgroup/" + name, text);
    EXPECT_EQ(CgroupCpuLimit(root.Path("")).value_or(0), test.limit) << test.groups;
  }
}

TEST(HostTest, ReadsCgroupMemoryLimits) {
  const TemporaryFolder root;
  const int64_t physical = MemoryBytes(root.Path(""));
  EXPECT_GT(physical, 1 << 20);
  root.Write("proc/self/cgroup", "0::/a/b\n1:memory:/\n");
  root.Write("sys/fs/cgroup/a/b/memory.max", "max\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(MemoryBytes(root.Path("")), physical);
  root.Write("sys/fs/cgroup/a/memory.max", "8192\n");
  EXPECT_EQ(MemoryBytes(root.Path("")), 8192);
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  EXPECT_EQ(MemoryBytes(root.Path("")), 4096);
}

TEST(HostTest, ReadsALimitThatOnlyAHiddenAncestorSets) {
  const TemporaryFolder root;
  root.Write("proc/self/cgroup", "1:memory:/pods/a\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.Write("sys/fs/cgroup/memory/memory.stat",
             "cache 1\nhierarchical_memory_limit 8192\nhierarchical_memsw_limit 4096\n");
  EXPECT_EQ(MemoryBytes(root.Path("")), 8192);
}

TEST(HostTest, FindsControllersWhereverTheyAreMounted) {
  const TemporaryFolder root;
  root.Write("proc/self/cgroup",
             "2:cpu,cpuacct:/pods/a/b\n1:memory,pids:/pods/a/b\n0::/pods/a/b\n");
  root.Write("proc/self/mountinfo",
             "20 1 0:1 / / rw - ext4 /dev/root rw\n"
             "21 20 0:2 / /sets rw - cgroup cgroup rw,cpuset\n"
             "22 20 0:3 /pods /sys/fs/cgroup/cpuacct,cpu rw shared:9 - cgroup none rw,cpuacct,cpu\n"
             "23 20 0:4 /pods/a /odd\\040place rw - cgroup cgroup rw,memory,pids\n"
             "24 20 0:4 /pods/a/bb /neighbour rw - cgroup cgroup rw,memory,pids\n"
             "25 20 0:5 / /unified rw - cgroup2 cgroup2 rw\n");
  root.Write("sys/fs/cgroup/cpuacct,cpu/a/cpu.cfs_quota_us", "300\n");
  root.Write("sys/fs/cgroup/cpuacct,cpu/a/cpu.cfs_period_us", "100\n");
  root.Write("odd place/b/memory.limit_in_bytes", "8192\n");
  root.Write("neighbour/memory.limit_in_bytes", "1024\n");
  EXPECT_EQ(CgroupCpuLimit(root.Path("")), 3);
  EXPECT_EQ(MemoryBytes(root.Path("")), 8192);
  root.Write("unified/pods/memory.max", "4096\n");
  EXPECT_EQ(MemoryBytes(root.Path("")), 4096);
}

TEST(HostTest, ThreadCountRespectsAffinity) {
  cpu_set_t all;
  ASSERT_EQ(sched_getaffinity(0, sizeof(all), &all), 0);
  EXPECT_EQ(ThreadCount(1), 1);
  EXPECT_EQ(ThreadCount(100000), CPU_COUNT(&all));
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  EXPECT_EQ(ThreadCount(0), 1);
  ASSERT_EQ(sched_setaffinity(0, sizeof(all), &all), 0);
}

TEST(MemoryDeathTest, GuardPagesAreFlush) {
  for (const auto& [guard, outside] : {std::pair(Guard::kAfter, 10), {Guard::kBefore, -1}}) {
    const std::unique_ptr<Buffer> buffer = AllocateHostMemory(10, guard).value();
    volatile std::byte* bytes = buffer->address();
    EXPECT_TRUE(bytes[0] == std::byte{0xFF} && bytes[9] == std::byte{0xFF});
    EXPECT_DEATH(bytes[outside] = std::byte{0}, "");
  }
}

}  // namespace
}  // namespace pliant::ral::cpu
