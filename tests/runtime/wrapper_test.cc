// The C++ wrapper of the C API, on the bundled encoder.
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "pliant/runtime.hpp"
#include "tests/proto/temporary_folder.h"
#include "tests/runtime/encoder_file.h"

namespace pliant {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

auto Fails(PliantCode code, const char* text) {
  return ::testing::Throws<Error>(AllOf(::testing::Property(&Error::code, code),
                                        ::testing::Property(&Error::what, HasSubstr(text))));
}

std::vector<float> ValuesOf(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.data<float>() + tensor.element_count()};
}

class WrapperTest : public ::testing::Test {
 protected:
  std::vector<Tensor> Run(const Model& model) {
    return model.Run({{"token_type_ids", ones_}, {"input_ids", ids_}, {"attention_mask", ones_}});
  }

  const Model model_ = Model::Load(PLIANT_ENCODER_FILE, {.threads = 1, .memory_limit = 1 << 20});
  const std::vector<int64_t> id_values_ = {1, 2, 3, 4, 5, 6};
  const std::vector<int64_t> one_values_ = std::vector<int64_t>(6, 1);
  const TensorView ids_ = {{2, 3}, id_values_};
  const TensorView ones_ = {{2, 3}, one_values_};
};

TEST_F(WrapperTest, DescribesTheModel) {
  ASSERT_EQ(model_.inputs().size(), 3);
  const TensorSpec& output = model_.outputs().at(0);
  EXPECT_EQ(output.name, "sentence_embedding");
  EXPECT_EQ(output.dtype, DTypeOf<float>());
  EXPECT_THAT(output.dims, ElementsAre(PLIANT_UNKNOWN_DIM, 32));
  EXPECT_THAT(output.dim_texts, ElementsAre("batch_size", "32"));
  EXPECT_EQ(model_.threads(), 1);
  EXPECT_EQ(model_.memory_limit(), 1 << 20);

  const Preview preview = model_.PreviewCall(
      {{"input_ids", {500, 9}}, {"attention_mask", {500, 9}}, {"token_type_ids", {500, 9}}});
  EXPECT_THAT(preview.output_dims, ElementsAre(Dims{500, 32}));
  EXPECT_GT(preview.peak_bytes, model_.memory_limit());
}

TEST_F(WrapperTest, EveryWayToLoadAndCallGivesOneResult) {
  const std::vector<float> expected = ValuesOf(Run(model_).at(0));
  ASSERT_EQ(expected.size(), 64);
  const TemporaryFolder folder;
  model_.Save(folder.Path("saved.pliant"));
  std::ifstream file(folder.Path("saved.pliant"), std::ios::binary);
  const Model shared = Model::LoadFromMemory(std::string(std::istreambuf_iterator<char>(file), {}),
                                             {.thread_pool = ThreadPool(2)});
  EXPECT_EQ(ValuesOf(Run(shared).at(0)), expected);

  Call call(shared);
  call.SetInput(0, ids_);
  call.SetInput("attention_mask", ones_);
  call.SetInput("token_type_ids", ones_);
  std::vector<float> buffer(64);
  call.SetOutputBuffer("sentence_embedding", buffer.data(), 256);
  const Trace trace;
  const Cancellation cancellation;
  call.SetTrace(trace);
  call.SetCancellation(cancellation);
  call.SetTimeout(std::chrono::hours(1));
  EXPECT_THAT(call.Run().at(0).dims(), ElementsAre(2, 32));
  EXPECT_EQ(buffer, expected);
  EXPECT_THAT(trace.ToJson(), HasSubstr("input_ids [2, 3]"));
  cancellation.Cancel();
  EXPECT_THAT([&] { call.Run(); }, Fails(PLIANT_CANCELLED, "cancelled"));
}

TEST_F(WrapperTest, FailuresAreExceptions) {
  EXPECT_THAT([] { Model::Load("/no/such.pliant"); }, Fails(PLIANT_NOT_FOUND, "/no/such.pliant"));
  const auto twice = [&] { model_.Run({{"input_ids", ids_}, {"input_ids", ids_}}); };
  EXPECT_THAT(twice, Fails(PLIANT_INVALID_ARGUMENT, "given twice"));
  const auto unknown = [&] { model_.Run({{"ids", ids_}}); };
  EXPECT_THAT(unknown, Fails(PLIANT_INVALID_ARGUMENT, "unknown input 'ids'"));
  EXPECT_THAT([&] { Run(model_)[0].data<double>(); },
              Fails(PLIANT_INVALID_ARGUMENT, "holds float32, not float64"));
}

}  // namespace
}  // namespace pliant
