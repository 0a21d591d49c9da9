#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/plan/loader.h"
#include "tests/runtime/program_builder.h"

namespace pliant {
namespace {

using ::testing::HasSubstr;

// A valid plan, with its parts at hand for breaking.
struct Sample {
  ProgramBuilder b;
  proto::Program& program = b.program();
  uint32_t n = b.Symbol("n");
  uint32_t x = b.Input("x", {n});
  uint32_t weight = b.Weight({1});
  uint32_t arena = b.Arena(n);
  uint32_t pool = b.Pool();
  uint32_t y = b.Output(n);
  proto::Kernel& kernel = b.Affine(x, y, n, 1, 0);
  proto::Version& version = *kernel.mutable_versions(0);
  proto::Launch& launch = *version.mutable_launches(0);
  proto::Input& input = *program.mutable_inputs(0);
  proto::Code& code = *program.mutable_code(0);

  // Makes the launch one of a library call.
  proto::LibraryCall& Library() {
    launch.clear_block_threads();
    launch.clear_scalars();
    return *launch.mutable_call();
  }
};

constexpr uint32_t kFar = 999;

void Nest(Sample& s, int depth) {
  for (int i = 0; i < depth; ++i) s.b.AddStepsTo(s.b.Step().mutable_branch()->mutable_then_steps());
}

struct Flaw {
  void (*make)(Sample& s);
  const char* message;
};

constexpr Flaw kFlaws[] = {
    {[](Sample& s) { s.b.Expr(proto::Expr::ADD, {0}); }, "number of operands"},
    {[](Sample& s) { s.b.Expr(proto::Expr::SELECT, {0, 0, 0, 0}); }, "number of operands"},
    {[](Sample& s) { s.b.Plus(kFar, 1); }, "before one of its operands"},
    {[](Sample& s) { s.b.Expr(static_cast<proto::Expr::Op>(99), {}); }, "unknown operator"},
    {[](Sample& s) { s.program.mutable_weights(0)->set_bytes(9); }, "outside the file"},
    {[](Sample& s) { s.program.mutable_weights(0)->set_layout(proto::Weight::PANELS_16); },
     "a packed weight does not fit"},
    {[](Sample& s) {
       proto::Weight& weight = *s.program.mutable_weights(0);
       weight.set_layout(proto::Weight::PANELS_16);
       weight.set_dtype(proto::UINT4);
       weight.add_dims(INT64_MAX);
     },
     "a packed weight does not fit"},
    {[](Sample& s) { s.program.mutable_weights(0)->set_offset(UINT64_MAX); }, "outside the file"},
    {[](Sample& s) { s.program.mutable_buffers(s.weight)->set_weight(1); }, "weight 1"},
    {[](Sample& s) { s.program.mutable_buffers(s.arena)->set_offset(kFar); }, "expression 999"},
    {[](Sample& s) { s.program.set_arena_bytes(kFar); }, "expression 999"},
    {[](Sample& s) { s.program.add_buffers(); }, "belongs to no input"},
    {[](Sample& s) { s.b.Input("x", {}); }, "same name"},
    {[](Sample& s) { s.input.set_buffer(s.y); }, "cannot be an input"},
    {[](Sample& s) { s.input.set_buffer(kFar); }, "buffer 999"},
    {[](Sample& s) { s.input.clear_dtype(); }, "unknown element type"},
    {[](Sample& s) { s.input.set_dims(0, s.b.Plus(s.n, 1)); }, "neither a size nor a symbol"},
    {[](Sample& s) { s.input.set_dims(0, kFar); }, "expression 999"},
    {[](Sample& s) { s.input.set_default_weight(1); }, "weight 1"},
    {[](Sample& s) { s.input.add_dims(1), s.input.set_default_weight(0); }, "default does not fit"},
    {[](Sample& s) { *s.program.add_outputs() = s.program.outputs(0); }, "share a buffer"},
    {[](Sample& s) { s.program.mutable_outputs(0)->set_dims(0, kFar); }, "expression 999"},
    {[](Sample& s) { s.program.clear_steps(); }, "first step"},
    {[](Sample& s) { s.b.Step(); }, "unknown kind"},
    {[](Sample& s) { s.b.Evaluate().set_end(kFar); }, "outside the expression table"},
    {[](Sample& s) { s.b.Check(1, "", {kFar}); }, "expression 999"},
    {[](Sample& s) { s.kernel.set_inputs(0, kFar); }, "buffer 999"},
    {[](Sample& s) { s.kernel.set_outputs(0, s.weight); }, "cannot be written"},
    {[](Sample& s) { s.kernel.clear_versions(); }, "unguarded version"},
    {[](Sample& s) { s.version.set_guard(s.n); }, "unguarded version"},
    {[](Sample& s) { s.version.set_code(1); }, "code 1"},
    {[](Sample& s) { s.launch.set_function(kFar); }, "function 999"},
    {[](Sample& s) { s.launch.clear_callee(); }, "calls nothing"},
    {[](Sample& s) { s.launch.set_library(proto::ARG_SORT); }, "calls nothing"},
    {[](Sample& s) { s.launch.mutable_call()->mutable_arg_sort(); }, "number of arguments"},
    {[](Sample& s) { s.Library().mutable_scatter(); }, "number of arguments"},
    {[](Sample& s) { s.Library().mutable_arg_sort()->set_count(kFar); }, "expression 999"},
    {[](Sample& s) { s.Library().mutable_scatter()->set_combine(proto::ScatterCall::Combine{5}); },
     "unknown way"},
    {[](Sample& s) { s.launch.set_scratch_bytes(kFar); }, "expression 999"},
    {[](Sample& s) { s.launch.set_block_threads(32); }, "not of a GPU kernel has blocks"},
    {[](Sample& s) { s.Library().mutable_matmul(); }, "that its device lacks"},
    {[](Sample& s) { s.kernel.set_host_reason("why"); }, "kernel is for the host of a GPU"},
    {[](Sample& s) { s.b.Host(); }, "buffer is for the host of a GPU"},
    {[](Sample& s) { s.b.Allocate(s.arena, 1); }, "cannot be allocated"},
    {[](Sample& s) { s.b.Step().mutable_release()->set_buffer(s.y); }, "cannot be released"},
    {[](Sample& s) { s.b.Copy(s.y, s.x, 1); }, "cannot be written"},
    {[](Sample& s) { s.b.Step().mutable_append()->set_to(s.y); }, "cannot be appended to"},
    {[](Sample& s) { s.b.Step().mutable_move()->set_to(s.pool); }, "cannot be moved"},
    {[](Sample& s) { s.b.Bind(s.x, 1); }, "used as a symbol"},
    {[](Sample& s) { s.b.Assign({s.n}, {}); }, "one value for each symbol"},
    {[](Sample& s) { s.b.Step().mutable_loop()->set_condition(1); }, "used as a symbol"},
    {[](Sample& s) { Nest(s, runtime::kMaxNesting + 1); }, "nest more than"},
    {[](Sample& s) { s.program.clear_code(); }, "no code"},
    {[](Sample& s) { s.code.set_abi_version(2); }, "ABI version 2"},
    {[](Sample& s) { s.code.set_target("abacus"); }, "target 'abacus'"},
    {[](Sample& s) { s.code.set_architecture("z80"); }, "z80"},
    {[](Sample& s) { s.code.add_features("warp-drive"), s.code.clear_object(); }, "warp-drive"},
    {[](Sample& s) { s.code.add_functions("absent"); }, "absent"},
};

TEST(PlanLoaderTest, AcceptsTheSample) {
  Sample sample;
  Nest(sample, runtime::kMaxNesting);
  EXPECT_EQ(sample.b.LoadError(), "");
}

TEST(PlanLoaderTest, RefusesEachFlaw) {
  for (const Flaw& flaw : kFlaws) {
    Sample sample;
    flaw.make(sample);
    EXPECT_THAT(sample.b.LoadError(), HasSubstr(flaw.message)) << "flaw " << &flaw - kFlaws;
  }
}

struct GpuSample : Sample {
  GpuSample() {
    b.ForGpu();
    ProgramBuilder::OnGpu(kernel);
  }

  // Of the kernel's input by itself.
  proto::MatmulCall& CallMatmul() {
    Library().mutable_matmul()->mutable_result()->set_buffer(1);
    return *Library().mutable_matmul();
  }

  proto::DeviceSymbols& device() { return *program.mutable_device_symbols(); }

  uint32_t host = b.Host();
  proto::Kernel& on_host = ProgramBuilder::OnHost(b.Affine(weight, host, 1, 1, 0));
};

TEST(PlanLoaderTest, ReadsAPlanForAGpuWithoutOne) {
  GpuSample sample;
  EXPECT_EQ(runtime::LoadPlan(sample.b.File(), 0).status(), absl::OkStatus());
  sample.CallMatmul();
  EXPECT_EQ(runtime::LoadPlan(sample.b.File(), 1).status(), absl::OkStatus());
}

TEST(PlanLoaderTest, RefusesEachFlawOfAPlanForAGpu) {
  using S = GpuSample;
  constexpr std::pair<void (*)(S&), const char*> kGpuFlaws[] = {
      {[](S& s) { s.device().set_units(kFar); }, "expression 999"},
      {[](S& s) { s.device().set_units(1); }, "used as a symbol"},
      {[](S& s) { s.device().set_units(s.n); }, "also set by something else"},
      {[](S& s) { s.device().set_units(s.device().has_matmul()); }, "also set by something else"},
      {[](S& s) { s.b.Bind(s.x, s.device().units()); }, "also set by something else"},
      {[](S& s) { s.code.set_target("cpu"); }, "one GPU code and then CPU codes"},
      {[](S& s) { s.code.set_target("abacus"); }, "target 'abacus'"},
      {[](S& s) { s.code.set_abi_version(2); }, "ABI version 2"},
      {[](S& s) { s.program.mutable_code(1)->set_architecture("z80"); }, "z80"},
      {[](S& s) { s.program.mutable_code()->RemoveLast(); }, "but no code is"},
      {[](S& s) { s.program.mutable_weights(0)->set_layout(proto::Weight::PANELS_16); }, "packed"},
      {[](S& s) { s.launch.set_block_threads(0); }, "no threads, or too many"},
      {[](S& s) { s.launch.set_block_threads(257); }, "no threads, or too many"},
      {[](S& s) { s.launch.mutable_scalars()->Resize(122, 0); }, "too many arguments"},
      {[](S& s) { s.Library().mutable_arg_sort(); }, "its device lacks"},
      {[](S& s) { s.CallMatmul(), s.launch.add_scalars(0); }, "number of arguments"},
      {[](S& s) { s.CallMatmul().mutable_result()->set_buffer(0); }, "buffer that it may not use"},
      {[](S& s) { s.CallMatmul().mutable_rhs()->mutable_place()->set_buffer(3); },
       "buffer that it may not use"},
      {[](S& s) { s.CallMatmul().mutable_bias()->set_buffer(3); }, "buffer that it may not use"},
      {[](S& s) { s.CallMatmul().mutable_bias()->set_offset(kFar); }, "expression 999"},
      {[](S& s) { s.version.set_code(1); }, "a device that it does not run on"},
      {[](S& s) { s.on_host.clear_versions(); }, "unguarded version"},
      {[](S& s) { s.on_host.set_inputs(0, s.x); }, "cannot be read on the host"},
      {[](S& s) { s.on_host.set_outputs(0, s.y); }, "cannot be written on the host"},
      {[](S& s) { s.kernel.set_inputs(0, s.host); }, "reads a buffer in host memory"},
      {[](S& s) { s.kernel.set_outputs(0, s.host); }, "cannot be written"},
      {[](S& s) { s.b.Bind(s.host, s.n); }, "reads a buffer in host memory"},
      {[](S& s) { s.b.Copy(s.host, s.host, 1); }, "reads a buffer in host memory"},
      {[](S& s) { s.b.Step().mutable_move()->set_from(s.host); }, "cannot be moved"},
  };
  for (const auto& flaw : kGpuFlaws) {
    GpuSample sample;
    flaw.first(sample);
    EXPECT_THAT(sample.b.LoadError(), HasSubstr(flaw.second)) << "flaw " << &flaw - kGpuFlaws;
  }
}

TEST(PlanLoaderTest, LeavesToTheCallWhatDependsOnSizes) {
  constexpr Flaw kLateFlaws[] = {
      {[](Sample& s) { s.program.mutable_steps()->SwapElements(1, 2); }, "before it is allocated"},
      {[](Sample& s) { s.program.mutable_outputs(0)->add_dims(s.n); }, "no memory for its shape"},
      {[](Sample& s) { s.b.Copy(s.weight, s.y, s.n); }, "uses 16 bytes of buffer 1, which has 8"},
      {[](Sample& s) { s.program.set_arena_bytes(1), s.b.Copy(s.x, s.arena, 1); },
       "outside the arena"},
  };
  for (const Flaw& flaw : kLateFlaws) {
    Sample sample;
    flaw.make(sample);
    EXPECT_THAT(Call(*sample.b.Load(), {{1, 2}}), HasSubstr(flaw.message));
  }
}

TEST(ExprTableTest, FollowsTheRulesForUndefinedValues) {
  using runtime::Value;
  using enum runtime::ExprOp;
  constexpr Value kNone;
  struct Case {
    runtime::ExprOp op;
    Value a, b, c, expected;
  };
  constexpr Case kCases[] = {
      {kAdd, 2, 3, 0, 5},
      {kAdd, INT64_MAX, 1, 0, kNone},
      {kMul, 0, kNone, 0, kNone},
      {kMul, INT64_MIN, 1, 0, INT64_MIN},
      {kFloorDiv, -7, 2, 0, -4},
      {kFloorDiv, 1, 0, 0, kNone},
      {kMod, -7, 2, 0, 1},
      {kMin, 1, 2, 0, 1},
      {kMax, 1, 2, 0, 2},
      {kBroadcast, 1, 0, 0, 0},
      {kSelect, 1, 5, kNone, 5},
      {kSelect, 0, kNone, 6, 6},
      {kSelect, kNone, 5, 5, kNone},
      {kIsZero, 0, kNone, 0, 1},
      {kNonNegative, -1, 0, 0, 0},
      {kAnd, kNone, 0, 0, 0},
      {kAnd, kNone, 1, 0, kNone},
      {kAnd, 1, 1, 0, 1},
      {kOr, 1, kNone, 0, 1},
      {kOr, 0, kNone, 0, kNone},
      {kOr, 0, 0, 0, 0},
      {kUndefined, 1, 1, 1, kNone},
  };
  for (const Case& test : kCases) {
    const runtime::ExprEntry table[] = {{kSymbol}, {kSymbol}, {kSymbol}, {test.op, {0, 1, 2}}};
    Value values[] = {test.a, test.b, test.c, 99};
    runtime::EvaluateExprs(table, 0, 4, absl::MakeSpan(values));
    EXPECT_EQ(values[3], test.expected) << "case " << &test - kCases;
  }
}

}  // namespace
}  // namespace pliant
