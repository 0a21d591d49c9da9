// NumPy arrays over memory that something else owns. Only arrays.cc sees NumPy's C API.
#ifndef PLIANT_PYTHON_BINDINGS_ARRAYS_H_
#define PLIANT_PYTHON_BINDINGS_ARRAYS_H_

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace pliant::python {

// Must come before the functions below.
void ImportNumPy();

// Valid while the array is alive and is not reshaped.
struct DenseArray {
  void* data;  // Null if there are no elements
  size_t bytes;
  std::span<const int64_t> dims;
  bool writable;
};

// Nothing unless `object` is a NumPy array of `dtype` that is row-major, dense and aligned.
std::optional<DenseArray> AsDenseArray(nanobind::handle object, nanobind::handle dtype);

struct ArrayLayout {
  nanobind::handle type;   // numpy.ndarray or a subclass
  nanobind::handle dtype;  // A numpy.dtype
  std::span<const int64_t> dims;
  const int64_t* byte_strides = nullptr;  // Null for dense and row-major
  bool writable = true;
};

// An array of `data` that keeps `owner` alive.
nanobind::object WrapMemory(const ArrayLayout& layout, void* data, nanobind::object owner);

}  // namespace pliant::python

#endif  // PLIANT_PYTHON_BINDINGS_ARRAYS_H_
