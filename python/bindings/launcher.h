// The path of a launch of a user's kernel from Python.
#ifndef PLIANT_PYTHON_BINDINGS_LAUNCHER_H_
#define PLIANT_PYTHON_BINDINGS_LAUNCHER_H_

#include <nanobind/nanobind.h>

namespace pliant::python {

// Adds the classes Signature and Launcher. The latter runs the model that
// pliant/_kernels/launches.py writes for a kernel. That takes each array as a list, and then one
// list of i64: the grid, and the scalars' bits. It gives the arrays that the kernel stores to,
// which are its last ones.
void BindLauncher(nanobind::module_& module);

}  // namespace pliant::python

#endif  // PLIANT_PYTHON_BINDINGS_LAUNCHER_H_
