// DLPack capsules, of either version. NumPy reads and writes them too, but not for bfloat16.
#ifndef PLIANT_PYTHON_BINDINGS_DLPACK_H_
#define PLIANT_PYTHON_BINDINGS_DLPACK_H_

#include <nanobind/nanobind.h>

#include <string>

namespace pliant::python {

// A name as NumPy would spell it, such as "float32". Throws unless the tensor is in host memory.
std::string DlpackDTypeName(nanobind::handle capsule);

// Consumes the capsule, and gives an array of `type` over its memory. `dtype` is the one named
// above.
nanobind::object ArrayFromDlpack(nanobind::handle capsule, nanobind::handle type,
                                 nanobind::handle dtype);

// Relabels the 16-bit elements of a capsule that has not been consumed.
void MarkDlpackAsBFloat16(nanobind::handle capsule);

}  // namespace pliant::python

#endif  // PLIANT_PYTHON_BINDINGS_DLPACK_H_
