#include "compiler/onnx/file/tensor_data.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace pliant::onnx {
namespace {

using onnx_schema::TensorProto;
using ::testing::HasSubstr;
using namespace std::string_literals;

TensorProto Header(int dtype, const std::vector<int64_t>& dims) {
  TensorProto tensor;
  tensor.set_data_type(dtype);
  for (int64_t dim : dims) tensor.add_dims(dim);
  return tensor;
}

std::string BytesOrError(const TensorProto& tensor) {
  const absl::StatusOr<TensorData> data = DecodeTensor(tensor);
  return data.ok() ? data->bytes : std::string(data.status().message());
}

TEST(TensorDataTest, NarrowTypesComeOutOfWideFields) {
  TensorProto tensor = Header(TensorProto::INT16, {2});
  tensor.add_int32_data(-2);
  tensor.add_int32_data(0x100);
  EXPECT_EQ(BytesOrError(tensor), "\xfe\xff\x00\x01"s);
  tensor.set_data_type(TensorProto::BOOL);
  EXPECT_EQ(BytesOrError(tensor), "\x01\x01");
  tensor = Header(TensorProto::UINT32, {});
  tensor.add_uint64_data(0x01020304);
  EXPECT_EQ(BytesOrError(tensor), "\x04\x03\x02\x01");
}

TEST(TensorDataTest, NibblesAreTwoToAByte) {
  TensorProto tensor = Header(TensorProto::INT4, {3});
  tensor.add_int32_data(0xf1);
  EXPECT_THAT(BytesOrError(tensor), HasSubstr("has 1 bytes of data, but int4 [3] takes 2"));
  tensor.add_int32_data(0x08);
  EXPECT_EQ(UnpackNibbles(BytesOrError(tensor), 3), "\x01\x0f\x08");
  EXPECT_EQ(PackNibbles("\x01\xff\xf8"), "\xf1\x08");
}

TEST(TensorDataTest, SizesAreValidated) {
  EXPECT_EQ(BytesOrError(Header(TensorProto::FLOAT, {3, 0})), "");
  EXPECT_THAT(BytesOrError(Header(TensorProto::FLOAT, {3})), HasSubstr("float32 [3] takes 12"));
  EXPECT_THAT(BytesOrError(Header(TensorProto::FLOAT, {-1})), HasSubstr("impossible"));
  EXPECT_THAT(BytesOrError(Header(TensorProto::FLOAT, {0, INT64_MAX})), HasSubstr("impossible"));
  EXPECT_THAT(BytesOrError(Header(TensorProto::FLOAT, std::vector<int64_t>(33))),
              HasSubstr("rank 33"));
  EXPECT_THAT(BytesOrError(Header(TensorProto::STRING, {})), HasSubstr("string"));
}

}  // namespace
}  // namespace pliant::onnx
