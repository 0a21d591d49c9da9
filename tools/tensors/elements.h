// Single elements of a tensor of any type, by their row-major position.
#ifndef PLIANT_TOOLS_TENSORS_ELEMENTS_H_
#define PLIANT_TOOLS_TENSORS_ELEMENTS_H_

#include <cstdint>
#include <string>

#include "runtime/tensor.h"

namespace pliant::tools {

bool IsFloat(DType dtype);

// Rounds an integer that is beyond 2^53. A bool is 0 or 1.
double ElementValue(const TensorView& tensor, int64_t position);

// Exact for integers; floats get 7 digits.
std::string ElementText(const TensorView& tensor, int64_t position);

// `value` must be within the type's range. It is rounded, in either direction, to fit.
void SetElement(Tensor& tensor, int64_t position, double value);

// Such as "float32[2, 3]".
std::string TypeText(const TensorView& tensor);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_TENSORS_ELEMENTS_H_
