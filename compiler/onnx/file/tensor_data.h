// Decodes ONNX's TensorProto. This header needs no MLIR.
#ifndef PLIANT_COMPILER_ONNX_FILE_TENSOR_DATA_H_
#define PLIANT_COMPILER_ONNX_FILE_TENSOR_DATA_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "compiler/limits.h"
#include "compiler/onnx/onnx.pb.h"

namespace pliant::onnx {

struct TensorData {
  int dtype = 0;  // Numbered as in ONNX
  std::vector<int64_t> dims;
  // Little-endian and row-major. A bool takes one byte, and 4-bit integers are two to a byte.
  std::string bytes;
};

// Whether `dtype` is a 4-bit integer, which ONNX stores two to a byte.
inline bool HasNibbles(int64_t dtype) {
  return dtype == onnx_schema::TensorProto::UINT4 || dtype == onnx_schema::TensorProto::INT4;
}

// The bytes that one element takes in memory. An error names a type that Pliant lacks, such as
// string or float8.
absl::StatusOr<int64_t> ElementSize(int64_t dtype);

// How many bytes the tensor's type and dims call for.
absl::StatusOr<int64_t> ExpectedByteSize(const onnx_schema::TensorProto& tensor);

// Reads `raw_data`, which it takes over without a copy, or the typed field. External data is an
// error. Messages continue a sentence that begins with the tensor's name: "has 3 bytes, but ...".
absl::StatusOr<TensorData> DecodeTensor(onnx_schema::TensorProto tensor);

// Between 4-bit integers that are two to a byte, the first in the low half, and a byte for each.
std::string UnpackNibbles(absl::string_view packed, int64_t count);
std::string PackNibbles(absl::string_view bytes);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_FILE_TENSOR_DATA_H_
