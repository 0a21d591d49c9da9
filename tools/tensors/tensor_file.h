// Files that hold one tensor: NumPy's .npy, or ONNX's TensorProto as .pb.
#ifndef PLIANT_TOOLS_TENSORS_TENSOR_FILE_H_
#define PLIANT_TOOLS_TENSORS_TENSOR_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "runtime/tensor.h"

namespace pliant::tools {

enum class TensorFormat { kNpy, kPb };

struct NamedTensor {
  std::string name;  // Empty if the file gives none
  Tensor tensor;
};

// Tells the format by the file's content.
absl::StatusOr<NamedTensor> ReadTensorFile(const std::string& path);

// `path` afterwards holds either all of the tensor or what it held before. Only .pb keeps `name`,
// and .npy needs NpyCanHold(tensor.dtype).
absl::Status WriteTensorFile(const std::string& path, TensorFormat format, const std::string& name,
                             const TensorView& tensor);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_TENSORS_TENSOR_FILE_H_
