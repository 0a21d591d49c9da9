// pliant._core, which python/pliant/_core.pyi describes. The package checks arguments before they
// come here.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <exception>
#include <string>
#include <utility>
#include <vector>

#include "pliant/runtime.hpp"
#include "python/bindings/arrays.h"
#include "python/bindings/dlpack.h"
#include "python/bindings/gil.h"
#include "python/bindings/launcher.h"
#include "python/bindings/loading.h"
#include "python/bindings/runner.h"
#include "python/bindings/text.h"

namespace pliant::python {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;

void TranslateErrors() {
  // Never released, since an error may be raised while the interpreter shuts down.
  nb::object classes = nb::module_::import_("pliant._errors").attr("BY_CODE");
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* payload) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          const auto by_code = nb::borrow<nb::dict>(static_cast<PyObject*>(payload));
          const nb::object unknown = by_code[nb::int_(+PLIANT_UNKNOWN)];
          PyErr_SetObject(by_code.get(nb::int_(+error.code()), unknown).ptr(),
                          DecodeMessage(error.what()).ptr());
        }
      },
      classes.release().ptr());
}

nb::dict DTypeNumbers() {
  nb::dict numbers;
  for (PliantDType dtype = 0; dtype <= PLIANT_INT4; ++dtype) {
    if (PliantDTypeBytes(dtype) > 0) numbers[PliantDTypeName(dtype)] = dtype;
  }
  return numbers;
}

nb::list Describe(const std::vector<TensorSpec>& specs) {
  nb::list described;
  for (const TensorSpec& spec : specs) {
    nb::list shape;
    for (size_t axis = 0; axis < spec.dims.size(); ++axis) {
      shape.append(spec.dims[axis] == PLIANT_UNKNOWN_DIM ? DecodeName(spec.dim_texts[axis])
                                                         : nb::int_(spec.dims[axis]));
    }
    described.append(nb::make_tuple(DecodeName(spec.name), PliantDTypeName(spec.dtype), shape,
                                    spec.has_default));
  }
  return described;
}

nb::tuple PreviewCall(const Model& model, const nb::dict& shapes) {
  std::vector<std::pair<std::string, Dims>> named;
  for (const auto [position, dims] : shapes) {
    named.emplace_back(model.inputs().at(nb::cast<size_t>(position)).name, nb::cast<Dims>(dims));
  }
  const Preview preview = model.PreviewCall(named);
  return nb::make_tuple(preview.output_dims, preview.peak_bytes, preview.complete);
}

nb::list StatePairs(const Model& model) {
  nb::list pairs;
  for (const PliantStatePair& pair : model.state_pairs())
    pairs.append(nb::make_tuple(pair.input, pair.output));
  return pairs;
}

// `pairs` has tuples of the positions of an input and an output.
void NewState(State* state, const Model& model, const nb::list& pairs) {
  std::vector<std::pair<std::string, std::string>> names;
  for (const nb::handle pair : pairs) {
    names.emplace_back(model.inputs().at(nb::cast<size_t>(pair[0])).name,
                       model.outputs().at(nb::cast<size_t>(pair[1])).name);
  }
  new (state) State(model, names);
}

State CopyState(const State& state) {
  const ReleasedGil released;
  return state.Copy();
}

template <typename T>
void Save(const T& saved, const nb::bytes& path) {
  const std::string text = FromBytes(path);
  const ReleasedGil released;
  saved.Save(text);
}

void Wait(const Event& event) {
  const ReleasedGil released;
  event.Wait();
}

std::string ToJson(const Trace& trace) {
  const ReleasedGil released;
  return trace.ToJson();
}

void Bind(nb::module_& module) {
  // A daemon thread may rightly hold objects at exit. The setting is for this module's domain
  // alone.
  nb::set_leak_warnings(false);
  ImportNumPy();
  TranslateErrors();

  module.def("version", PliantVersion);
  module.def("dtype_numbers", DTypeNumbers);
  module.def("dlpack_dtype_name", DlpackDTypeName, "capsule"_a, "on_cuda"_a);
  module.def("array_from_dlpack", ArrayFromDlpack, "capsule"_a, "array_type"_a, "dtype"_a);
  module.def("device_array_from_dlpack", DeviceArrayFromDlpack, "capsule"_a, "any_order"_a);
  module.def("mark_dlpack_as_bfloat16", MarkDlpackAsBFloat16, "capsule"_a);

  nb::class_<DeviceArray>(module, "DeviceArray")
      .def_ro("dims", &DeviceArray::dims)
      .def_ro("writable", &DeviceArray::writable)
      .def_ro("nbytes", &DeviceArray::bytes)
      .def("address",
           [](const DeviceArray& array) { return reinterpret_cast<uintptr_t>(array.data); })
      .def("device",
           [](const DeviceArray& array) {
             return nb::make_tuple(+array.device.device_type, array.device.device_id);
           })
      .def("to_dlpack", DeviceArrayToDlpack);
  nb::class_<ThreadPool>(module, "ThreadPool")
      .def(nb::init<int>(), "threads"_a)
      .def_prop_ro("size", &ThreadPool::size, "The threads in it, with the one that makes a call.");
  nb::class_<Cancellation>(module, "Cancellation")
      .def(nb::init<>())
      .def("cancel", &Cancellation::Cancel, "Stops the calls that use it, now and from now on.")
      .def_prop_ro("cancelled", &Cancellation::cancelled, "Whether cancel() has been called.");
  nb::class_<Trace>(module, "Trace")
      .def(nb::init<size_t>(), "max_events"_a)
      .def("to_json", ToJson, "The events, in Chrome's trace event format.")
      .def("clear", &Trace::Clear, "Forgets the events.")
      .def("_save", Save<Trace>, "path"_a);
  nb::class_<Event>(module, "Event").def("wait", Wait).def("poll", &Event::Poll);
  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return Describe(model.inputs()); })
      .def("outputs", [](const Model& model) { return Describe(model.outputs()); })
      .def("state_pairs", StatePairs)
      .def("threads", &Model::threads)
      .def("memory_limit", &Model::memory_limit)
      .def("code_level", &Model::code_level)
      .def("warning", [](const Model& model) { return DecodeMessage(model.warning()); })
      .def("preview", PreviewCall, "shapes"_a)
      .def("save", Save<Model>, "path"_a);
  nb::class_<State>(module, "State")
      .def("__init__", NewState, "model"_a, "pairs"_a)
      .def("copy", CopyState)
      .def("truncate", &State::Truncate, "length"_a)
      .def("length", &State::length)
      .def("bytes", &State::bytes);

  nb::class_<Runner>(module, "Runner")
      .def(nb::init<Model, const nb::list&, const nb::list&>(), "model"_a, "inputs"_a, "outputs"_a)
      .def("run", &Runner::Run, "inputs"_a.none(), "out"_a.none(), "timeout"_a.none(),
           "cancellation"_a.none(), "trace"_a.none(), "stream"_a.none(), "state"_a.none(),
           "last_position"_a.none())
      .def("submit", &Runner::Submit, "inputs"_a, "out"_a, "stream"_a.none())
      .def("run_together", &Runner::RunTogether, "inputs"_a, "states"_a, "timeout"_a.none(),
           "cancellation"_a.none(), "trace"_a.none(), "last_position"_a.none())
      .def("set_tensor", &Runner::SetTensor, "state"_a, "input"_a, "array"_a)
      .def("get_tensor", &Runner::GetTensor, "state"_a, "input"_a);
  BindLauncher(module);
  BindLoading(module);
}

}  // namespace
}  // namespace pliant::python

NB_MODULE(_core, module) { pliant::python::Bind(module); }
