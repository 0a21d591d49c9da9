// Reading and making the elements of a constant.
#ifndef PLIANT_IR_DATA_H_
#define PLIANT_IR_DATA_H_

#include <cstdint>
#include <cstring>

#include "ir/dialect.h"

namespace pliant::ir {

int64_t ElementCount(DataAttr data);

// Returns element number `position` of `bytes`, which need not be aligned.
template <typename T>
T Load(const char* bytes, int64_t position) {
  T value;
  std::memcpy(&value, bytes + position * sizeof(T), sizeof(T));
  return value;
}

// For integers and bools. A u64 past INT64_MAX wraps.
int64_t IntegerAt(DataAttr data, int64_t position);

// For floats.
double FloatAt(DataAttr data, int64_t position);

// Takes any dtype. Values wrap to an integer's width, and round to the nearest float.
DataAttr IntegerData(mlir::MLIRContext* context, DType dtype, llvm::ArrayRef<int64_t> values);

// Takes a float dtype, and rounds to the nearest.
DataAttr FloatData(mlir::MLIRContext* context, DType dtype, llvm::ArrayRef<double> values);

}  // namespace pliant::ir

#endif  // PLIANT_IR_DATA_H_
