// The path of a call from Python.
#ifndef PLIANT_PYTHON_BINDINGS_RUNNER_H_
#define PLIANT_PYTHON_BINDINGS_RUNNER_H_

#include <nanobind/nanobind.h>

#include <cstddef>
#include <optional>
#include <vector>

#include "pliant/runtime.hpp"

namespace pliant::python {

// Runs a model on NumPy arrays and DeviceArrays. It calls no Python code: whatever needs a
// conversion, or an error about a Python type, is left to pliant.Model.run.
class Runner {
 public:
  // Both lists follow the model's order, and hold tuples of a name, a numpy.dtype and the class
  // that its arrays have.
  Runner(Model model, const nanobind::list& inputs, const nanobind::list& outputs);

  // Returns a dict of the outputs. Returns None, having done nothing, unless:
  // - `inputs` is a dict from the model's names to dense arrays of its types;
  // - `out` is None, or such a dict of writable arrays;
  // - each of the others is None, or a number, a Cancellation, a Trace, a CUstream as an int,
  //   a State and a bool.
  // A DeviceArray's type is not checked, and an output that is written to one is another.
  nanobind::object Run(nanobind::handle inputs, nanobind::handle out, nanobind::handle timeout,
                       nanobind::handle cancellation, nanobind::handle trace,
                       nanobind::handle stream, nanobind::handle state,
                       nanobind::handle last_position) const;
  // The same, but it need not wait. Returns the dict and an Event.
  nanobind::object Submit(nanobind::handle inputs, nanobind::handle out,
                          nanobind::handle stream) const;
  // As Run, for a list of such inputs, and one of as many states. Returns a list of dicts.
  nanobind::object RunTogether(const nanobind::list& inputs, const nanobind::list& states,
                               nanobind::handle timeout, nanobind::handle cancellation,
                               nanobind::handle trace, nanobind::handle last_position) const;

  // Both copy. The array is dense, and of the input's type.
  void SetTensor(State& state, size_t input, nanobind::handle array) const;
  nanobind::object GetTensor(const State& state, size_t input) const;

 private:
  struct Port {
    nanobind::object name;
    nanobind::object dtype;
    nanobind::object array_type;
  };

  struct Ports {
    explicit Ports(const nanobind::list& tuples);
    std::optional<size_t> Find(PyObject* name) const;

    std::vector<Port> in_order;
    nanobind::dict positions;
  };

  // Both put each array that they give to `call` at its position in `held`.
  bool SetInputs(PliantCall* call, nanobind::handle inputs,
                 std::vector<nanobind::object>& held) const;
  bool SetBuffers(PliantCall* call, nanobind::handle out,
                  std::vector<nanobind::object>& held) const;

  static nanobind::object AsArray(PliantTensor* tensor, const Port& port);
  nanobind::dict TakeOutputs(PliantCall* call, const std::vector<nanobind::object>& buffers) const;
  nanobind::object OutputInBuffer(const PliantCall* call, size_t output,
                                  const nanobind::object& buffer) const;

  Model model_;
  Ports inputs_;
  Ports outputs_;
};

}  // namespace pliant::python

#endif  // PLIANT_PYTHON_BINDINGS_RUNNER_H_
