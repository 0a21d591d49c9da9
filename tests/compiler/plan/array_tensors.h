// Between the reference interpreter's arrays and the runtime's tensors.
#ifndef PLIANT_TESTS_COMPILER_PLAN_ARRAY_TENSORS_H_
#define PLIANT_TESTS_COMPILER_PLAN_ARRAY_TENSORS_H_

#include <string>
#include <vector>

#include "compiler/reference/array.h"
#include "runtime/tensor.h"

namespace pliant {

// The views point into `arrays`.
inline std::vector<TensorView> ViewsOf(const std::vector<reference::Array>& arrays) {
  std::vector<TensorView> views;
  views.reserve(arrays.size());
  for (const reference::Array& array : arrays) {
    views.push_back({static_cast<DType>(array.dtype()), array.dims(), array.bytes().data(),
                     array.bytes().size()});
  }
  return views;
}

inline std::vector<reference::Array> ArraysOf(const std::vector<Tensor>& tensors) {
  std::vector<reference::Array> arrays;
  arrays.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    arrays.emplace_back(static_cast<ir::DType>(tensor.dtype()),
                        std::vector<int64_t>(tensor.dims().begin(), tensor.dims().end()),
                        std::string(static_cast<const char*>(tensor.data()), tensor.bytes()));
  }
  return arrays;
}

}  // namespace pliant

#endif  // PLIANT_TESTS_COMPILER_PLAN_ARRAY_TENSORS_H_
