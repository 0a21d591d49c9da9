// A caller's device memory and stream through the C++ wrapper, on the stand-in for NVIDIA's driver.
// tests/python covers the rest of a call on CUDA.
#include <bit>
#include <cstdint>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "pliant/runtime.hpp"
#include "tests/cuda_standin/control.h"
#include "tests/cuda_standin/driver.h"
#include "tests/runtime/encoder_file.h"

namespace pliant {
namespace {

using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

constexpr size_t kWidth = 32;
constexpr size_t kBytes = kWidth * sizeof(float);

class CudaCallTest : public ::testing::Test {
 protected:
  void SetUp() override {
    standin::Context* context = nullptr;
    ASSERT_EQ(standin::cuInit(0), 0);
    ASSERT_EQ(standin::cuDevicePrimaryCtxRetain(&context, 0), 0);
    ASSERT_EQ(standin::cuCtxSetCurrent(context), 0);
    ASSERT_EQ(standin::cuStreamCreate(&stream_, /*flags=*/1), 0);  // CU_STREAM_NON_BLOCKING
    ASSERT_EQ(standin::cuMemAlloc_v2(&device_ids_, ids_.bytes), 0);
    ASSERT_EQ(standin::cuMemAlloc_v2(&device_output_, kBytes), 0);
  }
  // The last release frees all of those.
  void TearDown() override { EXPECT_EQ(standin::cuDevicePrimaryCtxRelease_v2(0), 0); }

  Call CallOf(const char* file) const {
    Call call(Model::Load(file));
    call.SetInput("input_ids", ids_);
    call.SetInput("attention_mask", ones_);
    call.SetInput("token_type_ids", ones_);
    return call;
  }
  TensorView DeviceIds() const {
    TensorView view = ids_;
    view.data = std::bit_cast<void*>(device_ids_);
    return view;
  }
  static std::vector<float> Run(Call& call) {
    const std::vector<Tensor> outputs = call.Run();
    return {outputs[0].data<float>(), outputs[0].data<float>() + kWidth};
  }

  const std::vector<int64_t> id_values_ = {4, 5, 6};
  const std::vector<int64_t> one_values_ = {1, 1, 1};
  const TensorView ids_ = {{1, 3}, id_values_};
  const TensorView ones_ = {{1, 3}, one_values_};
  standin::Stream* stream_ = nullptr;
  uint64_t device_ids_ = 0;
  uint64_t device_output_ = 0;
};

TEST_F(CudaCallTest, UsesTheCallersMemoryAndStreamUntilTheyAreReplaced) {
  Call on_cpu = CallOf(PLIANT_ENCODER_FILE);
  const auto is_right = Pointwise(FloatNear(1e-5f), Run(on_cpu));
  Call call = CallOf(PLIANT_CUDA_ENCODER_FILE);
  // The stand-in makes this copy only when that stream is waited for.
  ASSERT_EQ(standin::cuMemcpyHtoDAsync_v2(device_ids_, ids_.data, ids_.bytes, stream_), 0);
  call.SetDeviceInput("input_ids", DeviceIds());
  call.SetDeviceOutputBuffer("sentence_embedding", std::bit_cast<void*>(device_output_), kBytes);
  call.SetStream(stream_);
  EXPECT_EQ(call.Run()[0].data<float>(), std::bit_cast<float*>(device_output_));
  std::vector<float> output(kWidth);
  ASSERT_EQ(standin::cuMemcpyDtoH_v2(output.data(), device_output_, kBytes), 0);
  EXPECT_THAT(output, is_right);

  ASSERT_EQ(standin::cuStreamDestroy_v2(stream_), 0);
  call.SetStream(nullptr);
  call.SetInput("input_ids", ids_);
  call.SetOutputBuffer("sentence_embedding", output.data(), kBytes);
  output.assign(kWidth, 0);
  EXPECT_THAT(Run(call), is_right);
  EXPECT_EQ(standin::cudaStandinGet("faults"), 0);
}

TEST_F(CudaCallTest, FollowsTheDefaultStreamIfNoneIsNamed) {
  Call on_cpu = CallOf(PLIANT_ENCODER_FILE);
  Call call = CallOf(PLIANT_CUDA_ENCODER_FILE);
  Run(call);  // Allocating would wait for the copy.
  ASSERT_EQ(standin::cuMemcpyHtoDAsync_v2(device_ids_, ids_.data, ids_.bytes, nullptr), 0);
  call.SetDeviceInput("input_ids", DeviceIds());
  EXPECT_THAT(Run(call), Pointwise(FloatNear(1e-5f), Run(on_cpu)));
}

TEST_F(CudaCallTest, SubmitsWithoutWaitingAndItsEventOutlivesTheModel) {
  Call on_cpu = CallOf(PLIANT_ENCODER_FILE);
  uint64_t device_ones = 0;
  ASSERT_EQ(standin::cuMemAlloc_v2(&device_ones, ones_.bytes), 0);
  ASSERT_EQ(standin::cuMemcpyHtoDAsync_v2(device_ones, ones_.data, ones_.bytes, stream_), 0);
  ASSERT_EQ(standin::cuMemcpyHtoDAsync_v2(device_ids_, ids_.data, ids_.bytes, stream_), 0);
  const Event event = [&] {
    Call call(Model::Load(PLIANT_CUDA_ENCODER_FILE));
    TensorView ones = ones_;
    ones.data = std::bit_cast<void*>(device_ones);
    call.SetDeviceInput("input_ids", DeviceIds());
    call.SetDeviceInput("attention_mask", ones);
    call.SetDeviceInput("token_type_ids", ones);
    call.SetDeviceOutputBuffer("sentence_embedding", std::bit_cast<void*>(device_output_), kBytes);
    call.SetStream(stream_);
    call.Run();  // Growing the memory may wait.
    EXPECT_EQ(standin::cuMemsetD8Async(device_output_, 0, kBytes, stream_), 0);
    const int64_t before = standin::cudaStandinGet("synchronizations");
    const auto [outputs, submitted] = call.Submit();
    EXPECT_EQ(standin::cudaStandinGet("synchronizations"), before);
    EXPECT_EQ(outputs[0].bytes(), kBytes);
    return submitted;
  }();
  ASSERT_EQ(standin::cuStreamDestroy_v2(stream_), 0);
  EXPECT_FALSE(event.Poll());
  event.Wait();
  EXPECT_TRUE(event.Poll());
  std::vector<float> output(kWidth);
  ASSERT_EQ(standin::cuMemcpyDtoH_v2(output.data(), device_output_, kBytes), 0);
  EXPECT_THAT(output, Pointwise(FloatNear(1e-5f), Run(on_cpu)));
}

TEST_F(CudaCallTest, AModelForTheCpuRefusesThem) {
  Call call = CallOf(PLIANT_ENCODER_FILE);
  const std::vector<float> expected = Run(call);
  call.SetDeviceInput("input_ids", DeviceIds());
  EXPECT_THAT([&] { call.Run(); },
              ThrowsMessage<Error>(HasSubstr("input 'input_ids' is given as device memory")));
  call.SetInput("input_ids", ids_);
  call.SetStream(stream_);
  EXPECT_THAT([&] { call.Run(); }, ThrowsMessage<Error>(HasSubstr("takes no stream")));
  call.SetStream(nullptr);
  EXPECT_EQ(Run(call), expected);
}

}  // namespace
}  // namespace pliant
