#include "python/bindings/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/ndarrayobject.h>

namespace pliant::python {

namespace nb = nanobind;

void ImportNumPy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

std::optional<DenseArray> AsDenseArray(nb::handle object, nb::handle dtype) {
  if (!PyArray_Check(object.ptr())) return std::nullopt;
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  auto* wanted = reinterpret_cast<PyArray_Descr*>(dtype.ptr());
  if (!PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY_RO)) return std::nullopt;
  if (PyArray_DESCR(array) != wanted && !PyArray_EquivTypes(PyArray_DESCR(array), wanted)) {
    return std::nullopt;
  }
  const std::span<const int64_t> dims(PyArray_DIMS(array), PyArray_NDIM(array));
  size_t bytes = PyArray_ITEMSIZE(array);
  for (const int64_t dim : dims) bytes *= dim;
  // NumPy calls an empty array aligned wherever it points.
  return DenseArray{bytes == 0 ? nullptr : PyArray_DATA(array), bytes, dims,
                    PyArray_ISWRITEABLE(array) != 0};
}

nb::object WrapMemory(const ArrayLayout& layout, void* data, nb::object owner) {
  // Each of NumPy's two functions takes over a reference, even when it fails.
  nb::object array = nb::steal(
      PyArray_NewFromDescr(reinterpret_cast<PyTypeObject*>(layout.type.ptr()),
                           reinterpret_cast<PyArray_Descr*>(layout.dtype.inc_ref().ptr()),
                           layout.dims.size(), layout.dims.data(), layout.byte_strides, data,
                           data != nullptr && layout.writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (!array.is_valid() || PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                                                 owner.release().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace pliant::python
