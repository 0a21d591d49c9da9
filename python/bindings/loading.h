// Loading and compiling, with Python's lock released.
#ifndef PLIANT_PYTHON_BINDINGS_LOADING_H_
#define PLIANT_PYTHON_BINDINGS_LOADING_H_

#include <nanobind/nanobind.h>

namespace pliant::python {

// Adds load_compiled and load_onnx.
void BindLoading(nanobind::module_& module);

}  // namespace pliant::python

#endif  // PLIANT_PYTHON_BINDINGS_LOADING_H_
