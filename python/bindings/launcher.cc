#include "python/bindings/launcher.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/c_api/for_python.h"
#include "pliant/runtime.hpp"
#include "python/bindings/arrays.h"
#include "python/bindings/dlpack.h"
#include "python/bindings/gil.h"

namespace pliant::python {
namespace {

namespace nb = nanobind;

constexpr size_t kGridAxes = 3;

struct Memory {
  void* data;
  size_t bytes;
  bool writable;
  bool on_device;
};

std::optional<Memory> MemoryOf(nb::handle value, nb::handle dtype) {
  if (const std::optional<DenseArray> array = AsDenseArray(value, dtype))
    return Memory{array->data, array->bytes, array->writable, false};
  if (!nb::isinstance<DeviceArray>(value)) return std::nullopt;
  const auto& array = nb::cast<const DeviceArray&>(value);
  return Memory{array.data, array.bytes, array.writable, true};
}

bool Overlap(const Memory& a, const Memory& b) {
  const auto first = reinterpret_cast<uintptr_t>(a.data);
  const auto second = reinterpret_cast<uintptr_t>(b.data);
  return first < second + b.bytes && second < first + a.bytes;
}

// `format` is a letter of Python's struct module. Sets a Python error if the value does not fit.
int64_t BitsOf(PyObject* value, char format) {
  switch (format) {
    case '?':
      return PyObject_IsTrue(value);
    case 'f':
      return std::bit_cast<uint32_t>(static_cast<float>(PyFloat_AsDouble(value)));
    case 'd':
      return std::bit_cast<int64_t>(PyFloat_AsDouble(value));
    case 'Q':
      return static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(value));
    default:
      return PyLong_AsLongLong(value);
  }
}

// What the arguments of a launch must be for some code to serve it. Arrays are left to MemoryOf.
class Signature {
 public:
  // For each parameter: its name, whether it is a constant, that constant or else its class, and
  // the position of the first argument that must be the very same object, which may be its own.
  explicit Signature(const nb::list& parameters) {
    for (const nb::handle parameter : parameters)
      parameters_.push_back({parameter[0], nb::cast<bool>(parameter[1]), parameter[2],
                             nb::cast<size_t>(parameter[3])});
  }

  // Fills `arguments` in order, and returns whether they fit.
  bool Bind(const nb::tuple& args, const nb::dict& keywords,
            std::vector<nb::handle>& arguments) const {
    const size_t positional = args.size();
    if (positional + keywords.size() != parameters_.size()) return false;
    arguments.reserve(parameters_.size());
    for (const auto& [name, is_constant, wanted, first] : parameters_) {
      PyObject* given = arguments.size() < positional
                            ? PyTuple_GetItem(args.ptr(), arguments.size())
                            : PyDict_GetItem(keywords.ptr(), name.ptr());
      if (given == nullptr ||
          !(is_constant ? IsSame(given, wanted) : nb::handle(given).type().is(wanted)))
        return false;
      arguments.emplace_back(given);
      if (!arguments.at(first).is(given)) return false;
    }
    return true;
  }

 private:
  struct Parameter {
    nb::object name;
    bool is_constant;
    nb::object wanted;
    size_t first;
  };

  // Equality would take 0.0 for -0.0, and 1 for True.
  static bool IsSame(nb::handle a, nb::handle b) {
    if (a.is(b) || !a.type().is(b.type())) return a.is(b);
    if (PyFloat_CheckExact(a.ptr())) return BitsOf(a.ptr(), 'd') == BitsOf(b.ptr(), 'd');
    return (PyLong_CheckExact(a.ptr()) || PyUnicode_CheckExact(a.ptr())) && a.equal(b);
  }

  std::vector<Parameter> parameters_;
};

using Code = std::variant<Model, std::string>;

class Launcher {
 public:
  // `code` is the compiled model, or its IR for the interpreter. The lists have the position of
  // each input among a launch's arguments, with its numpy.dtype or its format.
  Launcher(nb::handle code, std::vector<std::pair<size_t, nb::object>> arrays, size_t written,
           std::vector<std::pair<size_t, char>> scalars)
      : code_(nb::isinstance<Model>(code) ? Code(nb::cast<Model>(code))
                                          : nb::cast<std::string>(code)),
        arrays_(std::move(arrays)),
        first_written_(arrays_.size() - written),
        scalars_(std::move(scalars)) {}

  // Returns false, having done nothing, unless the arguments fit the signature, the grid is a tuple
  // of sizes, each scalar fits its type, each array is dense and of its type, and those that are
  // written allow it and overlap no other.
  bool Run(const Signature& signature, nb::handle grid, const nb::tuple& args,
           const nb::dict& keywords) const {
    std::vector<nb::handle> arguments;
    std::vector<int64_t> numbers;
    std::vector<Memory> memories;
    if (!signature.Bind(args, keywords, arguments) || !ReadNumbers(grid, arguments, numbers) ||
        !ReadArrays(arguments, memories))
      return false;
    memories.push_back({numbers.data(), numbers.size() * sizeof(int64_t)});
    const ReleasedGil released;
    std::visit([&](const auto& code) { RunOn(code, memories); }, code_);
    return true;
  }

 private:
  bool ReadNumbers(nb::handle grid, const std::vector<nb::handle>& arguments,
                   std::vector<int64_t>& numbers) const {
    const size_t axes = PyTuple_Check(grid.ptr()) ? PyTuple_Size(grid.ptr()) : 0;
    if (axes == 0 || axes > kGridAxes) return false;
    numbers.assign(kGridAxes + scalars_.size(), 1);
    bool fits = true;
    for (size_t axis = 0; fits && axis < axes; ++axis) {
      PyObject* size = PyTuple_GetItem(grid.ptr(), axis);
      fits = PyLong_CheckExact(size) && (numbers[axis] = PyLong_AsLongLong(size)) >= 0;
    }
    for (size_t i = 0; fits && i < scalars_.size(); ++i) {
      numbers[kGridAxes + i] = BitsOf(arguments[scalars_[i].first].ptr(), scalars_[i].second);
      fits = PyErr_Occurred() == nullptr;
    }
    if (!fits) PyErr_Clear();
    return fits;
  }

  bool ReadArrays(const std::vector<nb::handle>& arguments, std::vector<Memory>& memories) const {
    memories.reserve(arrays_.size() + 1);
    for (const auto& [position, dtype] : arrays_) {
      const std::optional<Memory> memory = MemoryOf(arguments[position], dtype);
      if (!memory) return false;
      const auto overlaps = [&](const Memory& other) { return Overlap(*memory, other); };
      const bool is_written = memories.size() >= first_written_;
      if (is_written && (!memory->writable || std::ranges::any_of(memories, overlaps)))
        return false;
      memories.push_back(*memory);
    }
    return true;
  }

  void RunOn(const Model& model, const std::vector<Memory>& inputs) const {
    const internal::Owned<PliantCall, PliantCallDestroy> call(
        internal::Make<PliantCall*>(PliantCallCreate, model.handle()));
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [data, bytes, writable, on_device] = inputs[i];
      const PliantDType dtype = model.inputs()[i].dtype;
      const auto length = static_cast<int64_t>(bytes / PliantDTypeBytes(dtype));
      const auto set_input = on_device ? PliantCallSetDeviceInput : PliantCallSetInput;
      Check(set_input(call.get(), i, dtype, &length, 1, data, bytes));
      if (i < first_written_ || i == arrays_.size()) continue;
      const auto set_buffer =
          on_device ? PliantCallSetDeviceOutputBuffer : PliantCallSetOutputBuffer;
      Check(set_buffer(call.get(), i - first_written_, data, bytes));
    }
    Check(PliantCallRun(call.get()));
  }

  // The scalars stand for the empty output of a kernel that stores nothing.
  void RunOn(const std::string& ir, const std::vector<Memory>& inputs) const {
    std::vector<PliantPrivateList> lists;
    lists.reserve(inputs.size());
    for (const Memory& input : inputs) lists.push_back({input.data, input.bytes});
    Check(PliantPrivateInterpret(ir.c_str(), lists.data(), &lists[first_written_]));
  }

  Code code_;
  std::vector<std::pair<size_t, nb::object>> arrays_;
  size_t first_written_;
  std::vector<std::pair<size_t, char>> scalars_;
};

}  // namespace

void BindLauncher(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Signature>(module, "Signature").def(nb::init<const nb::list&>(), "parameters"_a);
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<nb::handle, std::vector<std::pair<size_t, nb::object>>, size_t,
                    std::vector<std::pair<size_t, char>>>(),
           "code"_a, "arrays"_a, "written"_a, "scalars"_a)
      .def("run", &Launcher::Run, "signature"_a, "grid"_a.none(), "args"_a, "keywords"_a);
}

}  // namespace pliant::python
