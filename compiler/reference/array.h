// A tensor in host memory, as the reference interpreter holds it.
#ifndef PLIANT_COMPILER_REFERENCE_ARRAY_H_
#define PLIANT_COMPILER_REFERENCE_ARRAY_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ir/dialect.h"

namespace pliant::reference {

// Dense and row-major. Copies share their elements, so write only to an array that you just made.
class Array {
 public:
  // An f32 array with dims [0].
  Array() : Array(ir::DType::kF32, {0}) {}
  // Zeros.
  Array(ir::DType dtype, const std::vector<int64_t>& dims);
  // `bytes` holds exactly the elements.
  Array(ir::DType dtype, std::vector<int64_t> dims, std::string bytes);
  // Read-only, without a copy: valid as long as the context of `data`.
  Array(ir::DataAttr data, std::vector<int64_t> dims);

  ir::DType dtype() const { return dtype_; }
  const std::vector<int64_t>& dims() const { return dims_; }
  int64_t rank() const { return dims_.size(); }
  int64_t size() const { return bytes_.size() / element_bytes_; }
  int64_t element_bytes() const { return element_bytes_; }
  llvm::StringRef bytes() const { return bytes_; }
  char* mutable_data();

  // For floats. Writing rounds to the nearest, ties to even.
  double FloatAt(int64_t position) const;
  void SetFloat(int64_t position, double value);

  // For integers and bools. A u64 past INT64_MAX reads as negative. Writing wraps, or to a bool
  // makes anything but zero true.
  int64_t IntegerAt(int64_t position) const;
  void SetInteger(int64_t position, int64_t value);

  // The same elements under other dims, which cover as many.
  Array Reshaped(std::vector<int64_t> dims) const;

  // Shares the elements, which must not be written afterwards.
  ir::DataAttr ToData(mlir::MLIRContext* context) const;

 private:
  ir::DType dtype_;
  int64_t element_bytes_;
  std::vector<int64_t> dims_;
  std::shared_ptr<std::string> storage_;  // Null if a DataAttr owns the elements
  llvm::StringRef bytes_;
};

// The product of `dims`, which must fit int64 unless one of them is 0.
int64_t CountOf(llvm::ArrayRef<int64_t> dims);

}  // namespace pliant::reference

#endif  // PLIANT_COMPILER_REFERENCE_ARRAY_H_
