// NumPy's .npy format.
#ifndef PLIANT_TOOLS_TENSORS_NPY_H_
#define PLIANT_TOOLS_TENSORS_NPY_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "runtime/tensor.h"

namespace pliant::tools {

bool HasNpyMagic(absl::string_view bytes);

// Reads versions 1 to 3, in either byte order and in C or Fortran order. An error continues a
// sentence that begins with the file's name.
absl::StatusOr<Tensor> DecodeNpy(absl::string_view bytes);

// False for bfloat16, int4 and uint4.
bool NpyCanHold(DType dtype);

// What precedes the tensor's bytes in a .npy file. Needs NpyCanHold(tensor.dtype).
std::string NpyHeader(const TensorView& tensor);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_TENSORS_NPY_H_
