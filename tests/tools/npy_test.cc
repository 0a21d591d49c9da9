#include "tools/tensors/npy.h"

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/tensors/elements.h"

namespace pliant::tools {
namespace {

using ::testing::HasSubstr;
using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

std::string File(const std::string& header, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size() + 1);
  return absl::StrCat("\x93NUMPY", std::string{version, 0}, length, header, "\n", data);
}

std::string Header(absl::string_view type, absl::string_view shape, bool fortran = false) {
  return absl::StrCat("{'descr': '", type, "', 'fortran_order': ", fortran ? "True" : "False",
                      ", 'shape': ", shape, ", }   ");
}

// The type and the elements, or the error.
std::string Decoded(const std::string& file) {
  const absl::StatusOr<Tensor> tensor = DecodeNpy(file);
  if (!tensor.ok()) return std::string(tensor.status().message());
  std::string text = TypeText(tensor->view());
  for (int64_t i = 0; i < tensor->element_count(); ++i) {
    absl::StrAppend(&text, " ", ElementText(tensor->view(), i));
  }
  return text;
}

TEST(Npy, ReadsWhatNumPyWrites) {
  const std::string cases[][2] = {
      {File(Header("<i2", "(2,)"), "\1\0\xfe\xff"s), "int16[2] 1 -2"},
      {File(Header("<i2", "(2,)"), "\1\0\xfe\xff"s, 2), "int16[2] 1 -2"},
      {File(Header("<i2", "(2,)"), "\1\0\xfe\xff"s, 3), "int16[2] 1 -2"},
      {File(Header(">f4", "()"), "\x3f\xc0\0\0"s), "float32[] 1.5"},
      {File(Header("<f2", "(1,)"), "\0\xbe"s), "float16[1] -1.5"},
      {File(Header("<u8", "(1,)"), std::string(8, '\xff')), "uint64[1] 18446744073709551615"},
      {File(Header("|b1", "(2,)"), "\0\1"s), "bool[2] false true"},
      {File(Header("<f8", "(3, 0)"), ""), "float64[3, 0]"},
      {File(Header("<f8", "(0, 4611686018427387904)", true), ""),
       "float64[0, 4611686018427387904]"},
      {File(Header("|u1", "(1L, 2L)"), "\1\2"), "uint8[1, 2] 1 2"},
      {File(Header(">u2", "(2, 2)", true), "\0\1\0\3\0\2\0\4"s), "uint16[2, 2] 1 2 3 4"},
      {File(Header("|i1", "(2, 3, 2)", true), "\1\7\3\11\5\13\2\10\4\12\6\14"),
       "int8[2, 3, 2] 1 2 3 4 5 6 7 8 9 10 11 12"},
      {File(R"({"shape":(1,),"fortran_order":False,"descr":"u1"})", "\5"), "uint8[1] 5"},
  };
  for (const auto& [file, expected] : cases) EXPECT_EQ(Decoded(file), expected);
}

TEST(Npy, RefusesWhatItCannotRead) {
  const std::string cases[][2] = {
      {File(Header("|O", "(1,)"), "pickle"), "Python objects"},
      {File(Header("<c8", "(1,)"), "12345678"), "type '<c8'"},
      {File(Header("<U3", "(0,)"), ""), "type '<U3'"},
      {File(Header("", "(0,)"), ""), "type ''"},
      {File(Header("<V2", "(1,)"), "12"), "bfloat16, use an ONNX .pb"},
      {File("{'descr': [('a', '<i4')], 'fortran_order': False, 'shape': (), }", ""), "structured"},
      {File(Header("<i4", "(2,)"), "1234"), "4 bytes of data, but int32[2] takes 8"},
      {File(Header("<i4", "()"), "12345"), "5 bytes of data, but int32[] takes 4"},
      {File(Header("<i4", "(4294967296, 4294967296)"), ""), "more than 2^63"},
      {File(Header("<i4", "(-1,)"), ""), "header is not"},
      {File(Header("<i4", "(1 1)"), "1234"), "header is not"},
      {File("{'descr': '<i4', 'shape': ()}", "1234"), "header is not"},
      {File("{'descr", ""), "header is not"},
      {File(Header("<i4", "()"), "1234", 4), "version 4.0"},
  };
  for (const auto& [file, message] : cases) EXPECT_THAT(Decoded(file), HasSubstr(message));
}

TEST(Npy, RefusesEveryTruncation) {
  const std::string file = File(Header("<i4", "(2,)"), "12345678", 2);
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THAT(Decoded(file.substr(0, size)), HasSubstr("damaged")) << size;
  }
}

TEST(Npy, ReadsBackItsOwnHeaders) {
  EXPECT_FALSE(NpyCanHold(DType::kBFloat16));
  for (const int number : {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13}) {
    for (const std::vector<int64_t>& dims : {std::vector<int64_t>{}, {3}, {2, 0}, {1, 2, 3}}) {
      const DType dtype = *DTypeFromOnnx(number);
      const std::string data(*TensorBytes(dtype, dims), '\1');
      const TensorView view = {dtype, dims, data.data(), data.size()};
      const std::string header = NpyHeader(view);
      EXPECT_EQ(header.size() % 64, 0U);
      EXPECT_THAT(Decoded(header + data), testing::StartsWith(TypeText(view)));
    }
  }
}

TEST(Npy, WritesOneDimAsATuple) {
  const int64_t dims[] = {3};
  EXPECT_THAT(NpyHeader({DType::kFloat32, dims}),
              testing::StartsWith("\x93NUMPY\1\0\x76\0{'descr': '<f4', 'fortran_order': False, "
                                  "'shape': (3,), }"s));
}

}  // namespace
}  // namespace pliant::tools
