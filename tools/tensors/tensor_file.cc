#include "tools/tensors/tensor_file.h"

#include <climits>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/onnx/file/tensor_data.h"
#include "proto/atomic_write.h"
#include "proto/file_image.h"
#include "shape_analysis/status.h"
#include "tools/tensors/npy.h"

namespace pliant::tools {
namespace {

// The errors of these two continue a sentence that begins with the file's name.
absl::StatusOr<NamedTensor> DecodePb(absl::string_view bytes) {
  onnx_schema::TensorProto message;
  if (bytes.size() > INT_MAX || !message.ParseFromArray(bytes.data(), bytes.size()) ||
      !message.has_data_type()) {
    return absl::InvalidArgumentError(
        "is neither a .npy file nor an ONNX .pb tensor, or it is damaged");
  }
  std::string name = message.name();
  PLIANT_ASSIGN_OR_RETURN(onnx::TensorData data, onnx::DecodeTensor(std::move(message)));
  if (onnx::HasNibbles(data.dtype)) {
    const int64_t count = TensorBytes(static_cast<DType>(data.dtype), data.dims).value_or(0);
    data.bytes = onnx::UnpackNibbles(data.bytes, count);
  }
  PLIANT_ASSIGN_OR_RETURN(Tensor tensor, Tensor::CopyOf({static_cast<DType>(data.dtype), data.dims,
                                                         data.bytes.data(), data.bytes.size()}));
  return NamedTensor{std::move(name), std::move(tensor)};
}

absl::StatusOr<NamedTensor> Decode(absl::string_view bytes) {
  if (bytes.empty()) return absl::InvalidArgumentError("is empty");
  if (absl::StartsWith(bytes, "PK\x03\x04")) {
    return absl::InvalidArgumentError(
        "is a zip archive, such as .npz; save each input as a .npy file with numpy.save");
  }
  if (!HasNpyMagic(bytes)) return DecodePb(bytes);
  PLIANT_ASSIGN_OR_RETURN(Tensor tensor, DecodeNpy(bytes));
  return NamedTensor{.tensor = std::move(tensor)};
}

}  // namespace

absl::StatusOr<NamedTensor> ReadTensorFile(const std::string& path) {
  PLIANT_ASSIGN_OR_RETURN(const proto::FileImage image, proto::FileImage::Read(path));
  absl::StatusOr<NamedTensor> decoded = Decode(image.bytes());
  if (decoded.ok()) return decoded;
  return absl::Status(decoded.status().code(),
                      absl::StrCat("'", path, "' ", decoded.status().message()));
}

absl::Status WriteTensorFile(const std::string& path, TensorFormat format, const std::string& name,
                             const TensorView& tensor) {
  const absl::string_view data(static_cast<const char*>(tensor.data), tensor.bytes);
  if (format == TensorFormat::kNpy) return proto::WriteAtomically(path, {NpyHeader(tensor), data});

  onnx_schema::TensorProto message;
  message.set_name(name);
  message.set_data_type(static_cast<int32_t>(tensor.dtype));
  for (const int64_t dim : tensor.dims) message.add_dims(dim);
  message.set_raw_data(onnx::HasNibbles(message.data_type()) ? onnx::PackNibbles(data)
                                                             : std::string(data));
  if (message.ByteSizeLong() > INT_MAX) {
    return absl::OutOfRangeError(absl::StrCat("cannot write '", path, "': its ", data.size(),
                                              " bytes exceed the 2 GiB of a .pb file; use npy"));
  }
  return proto::WriteAtomically(path, message.SerializeAsString());
}

}  // namespace pliant::tools
