// The tensors that go into a model and come out of it: dense and row-major. They are in host
// memory, unless the caller has given memory on the model's GPU.
#ifndef PLIANT_RUNTIME_TENSOR_H_
#define PLIANT_RUNTIME_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace pliant {

namespace runtime {
class OutputPool;
}  // namespace runtime

// Numbered as in ONNX. A bool is one byte, and any byte but 0 is true. A 4-bit integer is the low
// half of a byte of its own.
enum class DType : int32_t {
  kUnspecified = 0,
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kBFloat16 = 16,
  kUInt4 = 21,
  kInt4 = 22,
};

// The bytes of one element, or 0 if `dtype` names no type.
size_t ElementBytes(DType dtype);
// Such as "float32", "int64" or "bool".
absl::string_view DTypeName(DType dtype);
// Absent for a type that Pliant does not have.
std::optional<DType> DTypeFromName(absl::string_view name);
std::optional<DType> DTypeFromOnnx(int64_t number);

// Absent if a dim is negative, or the result overflows int64.
std::optional<int64_t> TensorBytes(DType dtype, absl::Span<const int64_t> dims);
// Such as "[2, 3]".
std::string DimsToString(absl::Span<const int64_t> dims);

// Points to dims and data that somebody else owns. The data must be aligned to its element size.
struct TensorView {
  DType dtype = DType::kUnspecified;
  absl::Span<const int64_t> dims;
  const void* data = nullptr;  // May be null if `bytes` is 0.
  size_t bytes = 0;
  bool on_device = false;  // For an input: `data` is an address on the model's GPU.

  template <typename T>
  absl::Span<const T> elements() const {
    return {static_cast<const T*>(data), bytes / sizeof(T)};
  }
};

// Owns its dims, and its data unless that is borrowed. Can be moved, which keeps the data where it
// is.
class Tensor {
 public:
  // The data is uninitialised, 64-byte aligned and never null. Fails if a dim is negative or there
  // is not enough memory.
  static absl::StatusOr<Tensor> Allocate(DType dtype, absl::Span<const int64_t> dims);
  static absl::StatusOr<Tensor> CopyOf(const TensorView& view);
  // A vector of uint8 in somebody else's memory.
  static Tensor Borrow(void* data, int64_t bytes);

  Tensor() = default;

  DType dtype() const { return dtype_; }
  absl::Span<const int64_t> dims() const { return dims_; }
  size_t bytes() const { return bytes_; }
  bool owns_data() const { return block_ != nullptr; }
  int64_t element_count() const { return bytes_ == 0 ? 0 : bytes_ / ElementBytes(dtype_); }
  void* data() { return data_; }
  const void* data() const { return data_; }

  template <typename T>
  absl::Span<T> elements() {
    return {static_cast<T*>(data_), bytes_ / sizeof(T)};
  }
  template <typename T>
  absl::Span<const T> elements() const {
    return view().elements<T>();
  }

  // Valid until this tensor is moved or destroyed.
  TensorView view() const { return {dtype_, dims_, data_, bytes_}; }

  // Gives the first bytes another type and shape, and drops the rest. Fails if there are too few.
  absl::Status Reinterpret(DType dtype, absl::Span<const int64_t> dims);

 private:
  friend class runtime::OutputPool;

  // Frees a block from malloc, unless it came from a pool that still exists.
  struct Free {
    void operator()(void* block) const;

    std::weak_ptr<runtime::OutputPool> pool;
    size_t capacity;
  };

  // `block` has room to align the data.
  Tensor(DType dtype, absl::Span<const int64_t> dims, size_t bytes,
         std::unique_ptr<void, Free> block);

  DType dtype_ = DType::kUnspecified;
  absl::InlinedVector<int64_t, 8> dims_;
  std::unique_ptr<void, Free> block_;
  void* data_ = nullptr;  // Within `block_`
  size_t bytes_ = 0;
};

}  // namespace pliant

#endif  // PLIANT_RUNTIME_TENSOR_H_
