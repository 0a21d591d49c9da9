// The C API's types and tensors.

#include "runtime/c_api/handles.h"

using pliant::DType;
using pliant::c_api::Unwrap;

size_t PliantDTypeBytes(PliantDType dtype) { return ElementBytes(static_cast<DType>(dtype)); }

const char* PliantDTypeName(PliantDType dtype) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals.
  return DTypeName(static_cast<DType>(dtype)).data();
}

PliantDType PliantTensorDType(const PliantTensor* tensor) {
  return static_cast<PliantDType>(Unwrap(tensor)->dtype());
}

size_t PliantTensorRank(const PliantTensor* tensor) { return Unwrap(tensor)->dims().size(); }

const int64_t* PliantTensorDims(const PliantTensor* tensor) {
  return Unwrap(tensor)->dims().data();
}

void* PliantTensorData(const PliantTensor* tensor) {
  return const_cast<void*>(Unwrap(tensor)->data());
}

size_t PliantTensorBytes(const PliantTensor* tensor) { return Unwrap(tensor)->bytes(); }

void PliantTensorDestroy(PliantTensor* tensor) { delete Unwrap(tensor); }
