// The public interface: inputs, checks, versions, previews and concurrent calls.
#include "runtime/model.h"

#include <atomic>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/plan/preview.h"
#include "tests/proto/temporary_folder.h"
#include "tests/runtime/program_builder.h"

// Every allocation of the runtime's, other than an output's data, involves operator new.
static std::atomic<int64_t> allocations = 0;

// A sanitizer has these operators itself.
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
constexpr bool kCountsAllocations = false;
#else
constexpr bool kCountsAllocations = true;

void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }
#endif

namespace pliant {
namespace {

using ::testing::HasSubstr;

class ModelTest : public ::testing::Test {
 protected:
  // y = x + 1 if n <= 2, preferred if n <= 1; x + 2 if n <= 4; or x + 3.
  proto::Kernel& AddVersionedKernel() {
    proto::Kernel& kernel = b_.Kernel({x_}, b_.Output(n_));
    for (const int64_t shift : {1, 2, 3}) b_.Version(kernel, kAffine, {1, b_.Constant(shift)}, n_);
    kernel.mutable_versions(0)->set_guard(b_.AtMost(n_, 2));
    kernel.mutable_versions(0)->set_preference(b_.AtMost(n_, 1));
    kernel.mutable_versions(1)->set_guard(b_.AtMost(n_, 4));
    return kernel;
  }

  // y = x + 1, by way of every kind of memory.
  void UseAllMemory() {
    const uint32_t arena = b_.Arena(n_);
    const uint32_t pooled = b_.Pool();
    b_.Allocate(pooled, n_);
    proto::Version& version = *b_.Affine(x_, arena, n_, 1, 1).mutable_versions(0);
    version.set_workspace_bytes(b_.Times(n_, 100));
    version.mutable_launches(0)->set_scratch_bytes(b_.Times(n_, 1000));
    b_.Copy(arena, pooled, n_);
    b_.Copy(pooled, b_.Output(n_), n_);
  }

  std::string PreviewError(const std::map<std::string, int64_t>& dims) {
    return std::string(PreviewCall(b_.File(), dims).status().message());
  }

  ProgramBuilder b_;
  uint32_t n_ = b_.Symbol("n");
  uint32_t x_ = b_.Input("x", {n_});
};

TEST_F(ModelTest, LoadsFromAPathAndGivesItsSignature) {
  b_.Copy(x_, b_.Output(n_), n_);
  b_.program().mutable_outputs(0)->add_dims(1);
  const TemporaryFolder folder;
  folder.Write("m.pliant", b_.Serialize());
  for (const bool copy : {false, true}) {
    const auto model = Model::Load(folder.Path("m.pliant"), {.copy_file = copy}).value();
    EXPECT_EQ(Call(*model, {{4, 2}}), "4 2");
    const TensorSpec& output = model->signature().outputs[0];
    EXPECT_EQ(absl::StrCat(output.name, DTypeName(output.dtype), output.dims[0].text), "y1int64n");
    EXPECT_TRUE(!output.dims[0].size && output.dims[1].size == 1);
  }
  EXPECT_FALSE(Model::Load(folder.Path("m.pliant"), {.threads = -1}).ok());
}

TEST_F(ModelTest, SaysWhatIsWrongWithAnInput) {
  b_.Input("w", {n_, b_.Constant(2)});
  const auto model = b_.Load();
  const int64_t data[8] = {};
  const Ints one = {1};
  const Ints pair = {1, 2};
  const Ints three = {1, 3};
  const Ints square = {2, 2};
  const Ints negative = {-1};
  const auto view = [&](const Ints& dims, size_t bytes, int offset = 0) {
    return TensorView{DType::kInt64, dims, reinterpret_cast<const char*>(data) + offset, bytes};
  };
  const NamedInput x = {"x", view(one, 8)};
  const NamedInput w = {"w", view(pair, 16)};
  const std::pair<std::vector<NamedInput>, const char*> cases[] = {
      {{w, x}, "OK"},
      {{x}, "missing input 'w' (int64 [n, 2])"},
      {{}, "missing inputs 'x' (int64 [n]), 'w'"},
      {{x, {"z", w.tensor}}, "unknown input 'z'; this model's inputs are 'x', 'w'"},
      {{x, w, x}, "input 'x' is given twice"},
      {{{"x", {DType::kFloat32, one, data, 4}}, w}, "type float32, but this model needs int64"},
      {{{"x", {}}, w}, "type unspecified"},
      {{{"x", w.tensor}, w}, "has rank 2 (shape [1, 2]), but this model needs rank 1"},
      {{x, {"w", view(three, 24)}}, "dim 1 must be 2, not 3"},
      {{x, {"w", view(square, 32)}}, "'w' has n = 2 (dim 0), but input 'x' has n = 1 (dim 0)"},
      {{x, {"w", view(square, 32)}}, "--ignore-dim-names"},
      {{{"x", view(one, 4)}, w}, "has 4 bytes, but int64 [1] takes 8"},
      {{{"x", view(negative, 0)}, w}, "negative"},
      {{{"x", view(one, 8, 4)}, w}, "misaligned"},
      {{{"x", {DType::kInt64, one, nullptr, 8}}, w}, "null pointer"},
  };
  for (const auto& [inputs, message] : cases) {
    EXPECT_THAT(model->Run(inputs).status().ToString(), HasSubstr(message));
  }
  EXPECT_THAT(Call(*model, {{1}}), HasSubstr("the call has 1 inputs, but needs 2"));
}

TEST_F(ModelTest, AnInputMayHaveADefault) {
  b_.Weight({7, 8});
  b_.program().mutable_inputs(0)->set_default_weight(0);
  b_.Copy(x_, b_.Output(n_), n_);
  const auto model = b_.Load();
  EXPECT_TRUE(model->signature().inputs[0].has_default);
  EXPECT_EQ(Call(*model, {{1}}), "1");
  EXPECT_EQ(absl::StrJoin(model->Run({}).value()[0].elements<int64_t>(), " "), "7 8");
  EXPECT_EQ(PreviewCall(b_.File(), {}).value().output_bytes, 16);
}

TEST_F(ModelTest, AFailedCheckNamesItsNodeAndInputs) {
  const uint32_t m = b_.Symbol("m");
  b_.Input("w", {m});
  b_.Input("other", {b_.Symbol("unrelated")});
  proto::DimBounds& bounds =
      *b_.Check(b_.AtMost(n_, 2), "has {0} rows", {b_.Constant(2)}).mutable_bounds();
  bounds.set_symbol(n_);
  bounds.set_max(2);
  b_.Check(b_.Expr(proto::Expr::FLOOR_DIV, {n_, m}), "splits {0} in {1} {x}", {n_, m});
  const auto model = b_.Load();
  EXPECT_EQ(Call(*model, {Ints(3), {1}, {}}),
            "input 'x' has n = 3, but this model allows at most 2 (node '{0}' (Add) has 2 rows)");
  EXPECT_EQ(Call(*model, {{1}, {1, 1}, {}}),
            "node '{0}' (Add) splits 1 in 2 {x} (input 'x' has n = 1 and input 'w' has m = 2); "
            "pass inputs whose shapes fit this model");
  EXPECT_THAT(Call(*model, {{1}, {}, {}}), HasSubstr("(Add) needs a size that overflows 64 bits or "
                                                     "divides by zero"));
}

TEST_F(ModelTest, PicksOrForcesAVersion) {
  AddVersionedKernel();
  const auto model = b_.Load();
  EXPECT_EQ(Call(*model, {Ints(1)}), "1");
  EXPECT_EQ(Call(*model, {Ints(2)}), "2 2");
  EXPECT_EQ(Call(*model, {Ints(5)}), "3 3 3 3 3");
  std::string forced;
  for (uint32_t k = 0; k < 4; ++k) {
    for (const int size : {2, 3, 5}) forced += Call(*model, {Ints(size)}, {.force_version = k})[0];
    forced += ' ';
  }
  EXPECT_EQ(forced, "123 233 323 133 ");
}

TEST_F(ModelTest, LoadsTheFirstCodeThatThisCpuRuns) {
  *b_.program().add_code() = b_.program().code(0);
  b_.program().mutable_code(0)->add_features("warp-drive");
  b_.program().mutable_code(1)->set_level("plain");
  b_.Version(b_.Affine(x_, b_.Output(n_), n_, 1, 0), kAffine, {1, 1}, n_).set_code(1);
  const auto model = b_.Load();
  EXPECT_EQ(model->code_level(), "plain");
  EXPECT_EQ(Call(*model, {{1}}), "2");
}

TEST_F(ModelTest, ProfilesEachKernel) {
  proto::Kernel& kernel = AddVersionedKernel();
  kernel.set_flops(n_);
  kernel.set_bytes(b_.Times(n_, 16));
  std::string seen;
  const auto record = [&](const KernelProfile& p) {
    absl::StrAppend(&seen, p.name, " ", p.kind, " ", p.version, " ", p.flops, " ", p.bytes);
  };
  Call(*b_.Load(), {Ints(3)}, {.profile = record});
  EXPECT_EQ(seen, "k1 loop v2 3 48");
}

TEST_F(ModelTest, AWarmCallAllocatesOnlyItsOutputsAndMayReadTheLast) {
  UseAllMemory();
  const auto model = b_.Load({.threads = 2});
  const Ints zeros(300);
  int64_t size = 300;
  TensorView input = {DType::kInt64, {&size, 1}, zeros.data(), zeros.size() * 8};
  std::vector<Tensor> outputs;
  int64_t warm = 0;
  for (; size > 0; --size) {
    input.bytes = size * 8;
    ASSERT_TRUE(model->RunByPosition({&input, 1}, outputs).ok());
    input.data = outputs[0].data();
    if (size == 300) warm = allocations;
  }
  EXPECT_EQ(warm > 0, kCountsAllocations);
  EXPECT_EQ(allocations, warm);
  EXPECT_EQ(outputs[0].elements<int64_t>()[0], 300);
}

TEST_F(ModelTest, TheMemoryLimitCoversAllThatThePreviewCounts) {
  UseAllMemory();
  const int64_t peak = PreviewCall(b_.File(), {{"n", 3}}, 2).value().peak_bytes;
  for (const GuardPages guard : {GuardPages::kOff, GuardPages::kAfter}) {
    const auto fits = b_.Load({.threads = 2, .guard_pages = guard, .memory_limit = peak});
    const auto tight = b_.Load({.threads = 2, .guard_pages = guard, .memory_limit = peak - 1});
    for (int round = 0; round < 3; ++round) {
      EXPECT_EQ(Call(*fits, {{1, 2, 3}}), "2 3 4");
      EXPECT_THAT(Call(*fits, {Ints(4)}), HasSubstr("bytes for the threads' scratch, on top of"));
      EXPECT_THAT(Call(*fits, {Ints(100)}), HasSubstr("10000 bytes for workspace"));
      EXPECT_THAT(Call(*fits, {Ints(1000)}), HasSubstr("bytes for intermediate tensors, but"));
      EXPECT_THAT(Call(*tight, {{1, 2, 3}}),
                  AllOf(HasSubstr("needs 24 bytes for output 'y1'"), HasSubstr("n = 3"),
                        HasSubstr(absl::StrCat("limit is ", peak - 1, " bytes"))));
      EXPECT_EQ(Call(*tight, {{1, 2}}), "2 3");
    }
  }
  EXPECT_GT(b_.Load()->memory_limit(), peak);
  EXPECT_THAT(Model::LoadFromBytes(b_.Serialize(), {.memory_limit = -1}).status().message(),
              HasSubstr("memory limit of -1"));
}

TEST_F(ModelTest, TheMemoryLimitCountsAppendsAndReleases) {
  const uint32_t pooled = b_.Pool();
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 5; ++i) {
      proto::Append& append = *b_.Step().mutable_append();
      append.set_from(x_);
      append.set_to(pooled);
      append.set_bytes(b_.Times(n_, 8));
    }
    b_.Step().mutable_release()->set_buffer(pooled);
  }
  b_.Copy(x_, b_.Output(n_), n_);
  const auto model = b_.Load({.memory_limit = 80});
  EXPECT_THAT(Call(*model, {{1, 2, 3}}),
              HasSubstr("24 bytes for tensors sized in mid-call, on top of 72"));
  EXPECT_EQ(Call(*model, {{1, 2}}), "1 2");
}

TEST_F(ModelTest, ConcurrentCallsDoNotMix) {
  UseAllMemory();
  b_.Check(b_.AtMost(n_, 90), "is too long", {});
  const auto model = b_.Load({.threads = 2});
  const auto run = [&](int64_t value) {
    for (int call = 0; call < 1000; ++call) {
      const int size = (call * 37 + value) % 100;
      const std::string result = Call(*model, {Ints(size, value)});
      ASSERT_TRUE(size > 90 ? result.find("is too long") != std::string::npos
                            : result == absl::StrJoin(Ints(size, value + 1), " "))
          << result;
    }
  };
  std::vector<std::jthread> threads(6);
  for (size_t i = 0; i < threads.size(); ++i) threads[i] = std::jthread(run, i);
}

TEST_F(ModelTest, PreviewsWithoutCode) {
  UseAllMemory();
  AddVersionedKernel();
  b_.program().mutable_code(0)->set_architecture("other");
  b_.program().mutable_code(0)->clear_object();
  const CallPreview preview = PreviewCall(b_.File(), {{"n", 3}}, 1).value();
  EXPECT_EQ(Ints({preview.arena_bytes, preview.output_bytes, preview.pool_bytes,
                  preview.workspace_bytes, preview.scratch_bytes, preview.peak_bytes}),
            Ints({64, 48, 24, 300, 3000, 3436}));
  EXPECT_TRUE(preview.complete && preview.output_dims[1][0] == 3);
  EXPECT_EQ(preview.kernels[1].version, "v2");
  EXPECT_EQ(ReadSignature(b_.File()).value().inputs[0].name, "x");
}

TEST_F(ModelTest, APreviewLeavesOpenWhatDataDecides) {
  n_ = b_.Symbol("count");
  b_.Bind(x_, n_);
  b_.Check(b_.AtMost(n_, 2), "is too long", {}, &b_.Evaluate());
  AddVersionedKernel();
  const CallPreview preview = PreviewCall(b_.File(), {{"n", 3}}).value();
  EXPECT_FALSE(preview.complete || preview.kernels[0].version || preview.output_dims[0][0]);
}

TEST_F(ModelTest, APreviewChecksItsDims) {
  b_.Check(b_.AtMost(n_, 2), "is too long", {});
  EXPECT_THAT(PreviewError({}), HasSubstr("missing a value for dim 'n'"));
  EXPECT_THAT(PreviewError({{"q", 1}}),
              HasSubstr("unknown dim 'q'; this model's dynamic dims are: 'n'"));
  EXPECT_THAT(PreviewError({{"n", -1}}), HasSubstr("negative"));
  EXPECT_THAT(PreviewError({{"n", 3}}), HasSubstr("is too long (input 'x' has n = 3)"));
}

TEST(TensorTest, IsAlignedOrRefused) {
  for (const int64_t size : {0, 1, 1000}) {
    const Tensor tensor = Tensor::Allocate(DType::kFloat16, {size, 3}).value();
    EXPECT_TRUE(tensor.data() != nullptr && reinterpret_cast<uintptr_t>(tensor.data()) % 64 == 0);
    EXPECT_EQ(tensor.bytes(), size * 6);
  }
  EXPECT_FALSE(Tensor::Allocate(DType::kBool, {-1, -1}).ok());
  EXPECT_FALSE(Tensor::Allocate(DType::kFloat32, {INT64_MAX}).ok());
  EXPECT_FALSE(Tensor::CopyOf({DType::kFloat32, {}, nullptr, 0}).ok());
  EXPECT_EQ(TensorBytes(DType::kFloat32, {INT64_MAX, 0}), 0);
  EXPECT_EQ(DTypeFromName("bfloat16"), DType::kBFloat16);
  EXPECT_FALSE(DTypeFromName("unspecified") || DTypeFromName("text") || DTypeFromOnnx(8));
}

}  // namespace
}  // namespace pliant
