// DLPack capsules, of either version. NumPy reads and writes them too, but not for bfloat16.
#ifndef PLIANT_PYTHON_BINDINGS_DLPACK_H_
#define PLIANT_PYTHON_BINDINGS_DLPACK_H_

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace pliant::python {

// Dense, row-major elements in a CUDA device's memory, which the host must not read.
struct DeviceArray {
  nanobind::object owner;
  void* data = nullptr;  // Null if there are no elements
  size_t bytes = 0;
  std::vector<int64_t> dims;
  DLDataType dtype = {};
  DLDevice device = {kDLCUDA, 0};
  bool writable = false;
};

// A name as NumPy would spell it, such as "float32". Throws unless the tensor is in a CUDA device's
// memory if `on_cuda`, and else in the host's.
std::string DlpackDTypeName(nanobind::handle capsule, bool on_cuda);

// Consumes the capsule, and gives an array of `type` over its memory. `dtype` is the one named
// above.
nanobind::object ArrayFromDlpack(nanobind::handle capsule, nanobind::handle type,
                                 nanobind::handle dtype);

// The same for a tensor on a CUDA device. Throws unless it is dense and row-major. With
// `any_order` its axes may lie in another order, which the result does not show.
DeviceArray DeviceArrayFromDlpack(nanobind::handle capsule, bool any_order);

// A capsule of version 0, which every consumer takes. It keeps the memory alive.
nanobind::object DeviceArrayToDlpack(const DeviceArray& array);

// Relabels the 16-bit elements of a capsule that has not been consumed.
void MarkDlpackAsBFloat16(nanobind::handle capsule);

}  // namespace pliant::python

#endif  // PLIANT_PYTHON_BINDINGS_DLPACK_H_
