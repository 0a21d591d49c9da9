#include "compiler/onnx/file/tensor_data.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shape_analysis/integer_math.h"
#include "shape_analysis/status.h"

namespace pliant::onnx {
namespace {

using onnx_schema::TensorProto;

static_assert(std::endian::native == std::endian::little);

struct ElementType {
  const char* name;
  int64_t size;  // 0 if Pliant lacks it
};

constexpr ElementType kElementTypes[] = {
    {"undefined", 0},      {"float32", 4},    {"uint8", 1},
    {"int8", 1},           {"uint16", 2},     {"int16", 2},
    {"int32", 4},          {"int64", 8},      {"string", 0},
    {"bool", 1},           {"float16", 2},    {"float64", 8},
    {"uint32", 4},         {"uint64", 8},     {"complex64", 0},
    {"complex128", 0},     {"bfloat16", 2},   {"float8e4m3fn", 0},
    {"float8e4m3fnuz", 0}, {"float8e5m2", 0}, {"float8e5m2fnuz", 0},
    {"uint4", 1},          {"int4", 1},       {"float4e2m1", 0},
    {"float8e8m0", 0},     {"uint2", 0},      {"int2", 0}};

// Narrow types are stored in the low bytes of a wider field.
template <typename Field>
std::string Pack(const Field& field, int64_t size) {
  std::string bytes(field.size() * size, '\0');
  for (int i = 0; i < field.size(); ++i) std::memcpy(&bytes[i * size], &field[i], size);
  return bytes;
}

std::string PackTypedField(const TensorProto& tensor, int64_t size) {
  switch (tensor.data_type()) {
    case TensorProto::FLOAT:
      return Pack(tensor.float_data(), size);
    case TensorProto::DOUBLE:
      return Pack(tensor.double_data(), size);
    case TensorProto::INT64:
      return Pack(tensor.int64_data(), size);
    case TensorProto::UINT32:
    case TensorProto::UINT64:
      return Pack(tensor.uint64_data(), size);
    case TensorProto::BOOL: {
      std::string bytes;
      for (int32_t value : tensor.int32_data()) bytes.push_back(value != 0 ? 1 : 0);
      return bytes;
    }
    default:
      return Pack(tensor.int32_data(), size);
  }
}

}  // namespace

absl::StatusOr<int64_t> ElementSize(int64_t dtype) {
  const bool named = dtype >= 0 && dtype < std::ssize(kElementTypes);
  if (named && kElementTypes[dtype].size != 0) return kElementTypes[dtype].size;
  return absl::UnimplementedError(absl::StrCat(
      "has element type ", named ? kElementTypes[dtype].name : absl::StrCat("number ", dtype),
      ", which Pliant does not support"));
}

absl::StatusOr<int64_t> ExpectedByteSize(const TensorProto& tensor) {
  PLIANT_ASSIGN_OR_RETURN(int64_t size, ElementSize(tensor.data_type()));
  if (tensor.dims_size() > kMaxRank) {
    return absl::InvalidArgumentError(
        absl::StrCat("has rank ", tensor.dims_size(), ", but Pliant allows at most ", kMaxRank));
  }
  // Zeros are left out, so that no product of some of the dims can overflow either.
  for (int64_t dim : tensor.dims()) {
    const std::optional<int64_t> product = shape::CheckedMul(size, std::max<int64_t>(dim, 1));
    if (dim < 0 || !product) {
      return absl::InvalidArgumentError(
          absl::StrCat("has the impossible shape [", absl::StrJoin(tensor.dims(), ", "), "]"));
    }
    size = *product;
  }
  if (HasNibbles(tensor.data_type())) size -= size / 2;
  return std::count(tensor.dims().begin(), tensor.dims().end(), 0) > 0 ? 0 : size;
}

absl::StatusOr<TensorData> DecodeTensor(TensorProto tensor) {
  PLIANT_ASSIGN_OR_RETURN(const int64_t expected, ExpectedByteSize(tensor));
  if (tensor.data_location() == TensorProto::EXTERNAL) {
    return absl::InvalidArgumentError("keeps its data in another file, which is not allowed here");
  }
  if (tensor.has_segment()) {
    return absl::UnimplementedError("is stored in segments, which Pliant does not support");
  }
  TensorData data{tensor.data_type(), {tensor.dims().begin(), tensor.dims().end()}};
  data.bytes = tensor.raw_data().empty() ? PackTypedField(tensor, *ElementSize(data.dtype))
                                         : std::move(*tensor.mutable_raw_data());
  if (std::ssize(data.bytes) != expected) {
    return absl::InvalidArgumentError(absl::StrCat(
        "has ", data.bytes.size(), " bytes of data, but ", kElementTypes[data.dtype].name, " [",
        absl::StrJoin(data.dims, ", "), "] takes ", expected, "; the file is damaged"));
  }
  return data;
}

std::string UnpackNibbles(absl::string_view packed, int64_t count) {
  std::string bytes(count, '\0');
  for (int64_t i = 0; i < count; ++i) {
    bytes[i] = static_cast<char>(static_cast<uint8_t>(packed[i / 2]) >> (i % 2 * 4) & 15);
  }
  return bytes;
}

std::string PackNibbles(absl::string_view bytes) {
  std::string packed;
  for (size_t i = 0; i < bytes.size(); i += 2) {
    const int high = i + 1 < bytes.size() ? bytes[i + 1] & 15 : 0;
    packed.push_back(static_cast<char>(high << 4 | (bytes[i] & 15)));
  }
  return packed;
}

}  // namespace pliant::onnx
