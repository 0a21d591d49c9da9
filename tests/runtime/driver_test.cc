// A back end that is added from outside, through ral/driver.h alone.
#include "ral/driver.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/runtime/program_builder.h"

namespace pliant {
namespace {

using ::testing::HasSubstr;

// It is the CPU's device, but the runtime is told that it has its own memory and can only sort.
constexpr ral::Driver kApart = {
    .target = "apart",
    .abi_version = 1,
    .open = [](const ral::OpenOptions& options) -> absl::StatusOr<std::unique_ptr<ral::Device>> {
      if (options.number != 0) return absl::InvalidArgumentError("there is only one");
      return ral::cpu::CreateDevice({});
    },
    .has_library_call = ral::IsOneOf<ral::ArgSort>,
    .most_arguments = 5};

// y is the order that sorts 1 - 2 * x. The doubling is left to the host.
struct DriverTest : ::testing::Test {
  DriverTest() {
    ral::RegisterDriver(kApart);
    b.ForGpu();
    b.program().mutable_code(0)->set_target("apart");
    const uint32_t in = b.Host();
    const uint32_t out = b.Host();
    const uint32_t doubled = b.Arena(n);
    const uint32_t keys = b.Arena(n);
    b.Allocate(in, n);
    b.Allocate(out, n);
    b.Copy(x, in, n);
    ProgramBuilder::OnHost(b.Affine(in, out, n, 2, 0));
    b.Copy(out, doubled, n);
    kernel = b.Affine(doubled, keys, n, -1, 1).mutable_versions(0)->mutable_launches(0);
    library = &ProgramBuilder::LibraryLaunch(b.Kernel({keys}, b.Output(n)));
    library->set_scratch_bytes(b.Times(n, 8));
    proto::ArgSortCall& sort = *library->mutable_call()->mutable_arg_sort();
    sort.set_dtype(proto::INT64);
    sort.set_length(n);
    sort.set_inner(1);
    sort.set_count(n);
  }

  ProgramBuilder b;
  uint32_t n = b.Symbol("n");
  uint32_t x = b.Input("x", {n});
  proto::Launch* kernel = nullptr;
  proto::Launch* library = nullptr;
};

TEST_F(DriverTest, RunsKernelsAndLibraryCallsOnItAndOnTheHost) {
  EXPECT_EQ(Call(*b.Load(), {{5, 9, 7}}), "1 2 0");
  EXPECT_EQ(Model::LoadFromBytes(b.Serialize(), {.device = 1}).status().message(),
            "there is only one");
}

TEST_F(DriverTest, HoldsAFileToWhatItOffers) {
  library->mutable_call()->mutable_true_positions();
  EXPECT_THAT(b.LoadError(), HasSubstr("that its device lacks"));
  kernel->add_scalars(0);
  EXPECT_THAT(b.LoadError(), HasSubstr("too many arguments"));
  kernel->set_block_threads(32);
  EXPECT_THAT(b.LoadError(), HasSubstr("has blocks"));
  b.program().clear_device_symbols();
  EXPECT_THAT(b.LoadError(), HasSubstr("but no symbols for one"));
}

TEST_F(DriverTest, ALaterRowTakesThePlaceOfAnEarlierOne) {
  b.program().mutable_code(0)->set_abi_version(2);
  EXPECT_THAT(b.LoadError(), HasSubstr("ABI version 2, but this Pliant has version 1"));
  ral::Driver newer = kApart;
  newer.abi_version = 2;
  ral::RegisterDriver(newer);
  EXPECT_EQ(b.LoadError(), "");
}

}  // namespace
}  // namespace pliant
