#include "python/bindings/runner.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "python/bindings/arrays.h"
#include "python/bindings/dlpack.h"
#include "python/bindings/gil.h"

namespace pliant::python {
namespace {

namespace nb = nanobind;

std::span<const int64_t> DimsOf(const PliantTensor* tensor) {
  return {PliantTensorDims(tensor), PliantTensorRank(tensor)};
}

std::string ShapeText(std::span<const int64_t> dims) {
  std::string text;
  for (const int64_t dim : dims) text += (text.empty() ? "" : ", ") + std::to_string(dim);
  return "[" + text + "]";
}

template <typename T>
const T* Unwrap(nb::handle object) {
  return nb::isinstance<T>(object) && nb::inst_ready(object) ? nb::inst_ptr<T>(object) : nullptr;
}

bool SetSettings(PliantCall* call, nb::handle timeout, nb::handle cancellation, nb::handle trace) {
  if (!timeout.is_none()) {
    if (!PyFloat_Check(timeout.ptr()) && !PyLong_CheckExact(timeout.ptr())) return false;
    const double seconds = PyFloat_AsDouble(timeout.ptr());
    if (PyErr_Occurred()) throw nb::python_error();
    Check(PliantCallSetTimeout(call, seconds));
  }
  if (!cancellation.is_none()) {
    const auto* given = Unwrap<Cancellation>(cancellation);
    if (given == nullptr) return false;
    PliantCallSetCancellation(call, given->handle());
  }
  if (!trace.is_none()) {
    const auto* given = Unwrap<Trace>(trace);
    if (given == nullptr) return false;
    PliantCallSetTrace(call, given->handle());
  }
  return true;
}

bool SetDecoding(PliantCall* call, nb::handle state, nb::handle last_position) {
  const auto* given = state.is_none() ? nullptr : Unwrap<State>(state);
  if (!PyBool_Check(last_position.ptr()) || (given == nullptr && !state.is_none())) return false;
  if (given != nullptr) PliantCallSetState(call, given->handle());
  PliantCallSetLastPosition(call, last_position.ptr() == Py_True);
  return true;
}

using OwnedCall = internal::Owned<PliantCall, PliantCallDestroy>;

OwnedCall NewCall(const Model& model) {
  return OwnedCall(internal::Make<PliantCall*>(PliantCallCreate, model.handle()));
}

bool SetStream(PliantCall* call, nb::handle stream) {
  if (stream.is_none()) return true;
  if (!PyLong_CheckExact(stream.ptr())) return false;
  void* handle = PyLong_AsVoidPtr(stream.ptr());
  if (PyErr_Occurred()) throw nb::python_error();
  PliantCallSetStream(call, handle);
  return true;
}

}  // namespace

Runner::Ports::Ports(const nb::list& tuples) {
  for (const nb::handle tuple : tuples) {
    positions[tuple[0]] = in_order.size();
    in_order.push_back({tuple[0], tuple[1], tuple[2]});
  }
}

std::optional<size_t> Runner::Ports::Find(PyObject* name) const {
  // The hash of any other key could be Python code.
  PyObject* position = PyUnicode_CheckExact(name) ? PyDict_GetItem(positions.ptr(), name) : nullptr;
  if (position == nullptr) return std::nullopt;
  return PyLong_AsSize_t(position);
}

Runner::Runner(Model model, const nb::list& inputs, const nb::list& outputs)
    : model_(std::move(model)), inputs_(inputs), outputs_(outputs) {}

bool Runner::SetInputs(PliantCall* call, nb::handle inputs, std::vector<nb::object>& held) const {
  if (!PyDict_Check(inputs.ptr())) return false;
  held.resize(inputs_.in_order.size());
  PyObject* name;
  PyObject* value;
  for (Py_ssize_t cursor = 0; PyDict_Next(inputs.ptr(), &cursor, &name, &value);) {
    const std::optional<size_t> i = inputs_.Find(name);
    if (!i) return false;
    const PliantDType dtype = model_.inputs()[*i].dtype;
    if (const std::optional<DenseArray> array = AsDenseArray(value, inputs_.in_order[*i].dtype)) {
      Check(PliantCallSetInput(call, *i, dtype, array->dims.data(), array->dims.size(), array->data,
                               array->bytes));
    } else if (const auto* on_device = Unwrap<DeviceArray>(value)) {
      Check(PliantCallSetDeviceInput(call, *i, dtype, on_device->dims.data(),
                                     on_device->dims.size(), on_device->data, on_device->bytes));
    } else {
      return false;
    }
    held[*i] = nb::borrow(value);
  }
  return true;
}

bool Runner::SetBuffers(PliantCall* call, nb::handle out, std::vector<nb::object>& held) const {
  if (out.is_none()) return true;
  if (!PyDict_Check(out.ptr())) return false;
  held.resize(outputs_.in_order.size());
  PyObject* name;
  PyObject* value;
  for (Py_ssize_t cursor = 0; PyDict_Next(out.ptr(), &cursor, &name, &value);) {
    const std::optional<size_t> i = outputs_.Find(name);
    if (!i) return false;
    const std::optional<DenseArray> array = AsDenseArray(value, outputs_.in_order[*i].dtype);
    if (array && array->writable) {
      Check(PliantCallSetOutputBuffer(call, *i, array->data, array->bytes));
    } else if (const auto* on_device = Unwrap<DeviceArray>(value)) {
      Check(PliantCallSetDeviceOutputBuffer(call, *i, on_device->data, on_device->bytes));
    } else {
      return false;
    }
    held[*i] = nb::borrow(value);
  }
  return true;
}

nb::object Runner::AsArray(PliantTensor* tensor, const Port& port) {
  nb::object owner = nb::steal(PyCapsule_New(tensor, nullptr, [](PyObject* capsule) {
    PliantTensorDestroy(static_cast<PliantTensor*>(PyCapsule_GetPointer(capsule, nullptr)));
  }));
  if (!owner.is_valid()) {
    PliantTensorDestroy(tensor);
    throw nb::python_error();
  }
  return WrapMemory({port.array_type, port.dtype, DimsOf(tensor)}, PliantTensorData(tensor),
                    std::move(owner));
}

nb::object Runner::OutputInBuffer(const PliantCall* call, size_t output,
                                  const nb::object& buffer) const {
  const Port& port = outputs_.in_order[output];
  const PliantTensor* tensor = PliantCallOutput(call, output);
  const std::span<const int64_t> dims = DimsOf(tensor);
  const auto* on_device = Unwrap<DeviceArray>(buffer);
  const std::optional<DenseArray> array =
      on_device ? DenseArray{on_device->data, on_device->bytes, on_device->dims, true}
                : AsDenseArray(buffer, port.dtype);
  if (array && std::ranges::equal(array->dims, dims)) return buffer;
  // In a buffer of another rank, no element would be where its indices say.
  if (array && array->dims.size() == 1 && array->bytes >= PliantTensorBytes(tensor)) {
    if (!on_device) return WrapMemory({port.array_type, port.dtype, dims}, array->data, buffer);
    DeviceArray start = *on_device;
    start.dims.assign(dims.begin(), dims.end());
    start.bytes = PliantTensorBytes(tensor);
    return nb::cast(std::move(start));
  }
  throw Error(PLIANT_INVALID_ARGUMENT,
              "output '" + model_.outputs()[output].name + "' has shape " + ShapeText(dims) +
                  ", so its buffer must have that shape, or one dim that is long enough" +
                  (array ? ", but it has shape " + ShapeText(array->dims) : ""));
}

nb::dict Runner::TakeOutputs(PliantCall* call, const std::vector<nb::object>& buffers) const {
  nb::dict results;
  for (size_t i = 0; i < outputs_.in_order.size(); ++i) {
    if (PliantCallOutput(call, i) == nullptr) continue;  // A state keeps it.
    const Port& port = outputs_.in_order[i];
    const bool in_buffer = !buffers.empty() && buffers[i].is_valid();
    results[port.name] =
        in_buffer ? OutputInBuffer(call, i, buffers[i])
                  : AsArray(internal::Make<PliantTensor*>(PliantCallTakeOutput, call, i), port);
  }
  return results;
}

nb::object Runner::Run(nb::handle inputs, nb::handle out, nb::handle timeout,
                       nb::handle cancellation, nb::handle trace, nb::handle stream,
                       nb::handle state, nb::handle last_position) const {
  const OwnedCall owned = NewCall(model_);
  PliantCall* const call = owned.get();
  // Another thread may empty the dicts during the run.
  std::vector<nb::object> held_inputs;
  std::vector<nb::object> buffers;
  if (!SetInputs(call, inputs, held_inputs) || !SetBuffers(call, out, buffers) ||
      !SetSettings(call, timeout, cancellation, trace) || !SetStream(call, stream) ||
      !SetDecoding(call, state, last_position)) {
    return nb::none();
  }
  {
    const ReleasedGil released;
    Check(PliantCallRun(call));
  }
  return TakeOutputs(call, buffers);
}

nb::object Runner::Submit(nb::handle inputs, nb::handle out, nb::handle stream) const {
  const OwnedCall owned = NewCall(model_);
  PliantCall* const call = owned.get();
  std::vector<nb::object> held_inputs;
  std::vector<nb::object> buffers;
  if (!SetInputs(call, inputs, held_inputs) || !SetBuffers(call, out, buffers) ||
      !SetStream(call, stream)) {
    return nb::none();
  }
  const Event event = [&] {
    const ReleasedGil released;
    return Event(internal::Make<PliantEvent*>(PliantCallSubmit, call));
  }();
  try {
    return nb::make_tuple(TakeOutputs(call, buffers), event);
  } catch (...) {
    const ReleasedGil released;
    event.Wait();  // Without the event, the caller could not tell when its tensors are free.
    throw;
  }
}

nb::object Runner::RunTogether(const nb::list& inputs, const nb::list& states, nb::handle timeout,
                               nb::handle cancellation, nb::handle trace,
                               nb::handle last_position) const {
  std::vector<OwnedCall> owned;
  std::vector<PliantCall*> calls;
  std::vector<std::vector<nb::object>> held_inputs(inputs.size());
  for (size_t i = 0; i < held_inputs.size(); ++i) {
    PliantCall* const call = calls.emplace_back(owned.emplace_back(NewCall(model_)).get());
    if (!SetInputs(call, inputs[i], held_inputs[i]) ||
        !SetSettings(call, timeout, cancellation, trace) ||
        !SetDecoding(call, states[i], last_position)) {
      return nb::none();
    }
  }
  {
    const ReleasedGil released;
    Check(PliantCallRunTogether(calls.data(), calls.size()));
  }
  nb::list results;
  for (PliantCall* call : calls) results.append(TakeOutputs(call, {}));
  return results;
}

void Runner::SetTensor(State& state, size_t input, nb::handle array) const {
  const std::optional<DenseArray> dense = AsDenseArray(array, inputs_.in_order.at(input).dtype);
  if (!dense)
    throw Error(PLIANT_INVALID_ARGUMENT, "a state takes a dense array of its input's type");
  Check(PliantStateSetTensor(state.handle(), input, model_.inputs()[input].dtype,
                             dense->dims.data(), dense->dims.size(), dense->data, dense->bytes));
}

nb::object Runner::GetTensor(const State& state, size_t input) const {
  const Port& port = inputs_.in_order.at(input);
  return AsArray(internal::Make<PliantTensor*>(PliantStateGetTensor, state.handle(), input), port);
}

}  // namespace pliant::python
