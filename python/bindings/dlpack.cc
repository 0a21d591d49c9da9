#include "python/bindings/dlpack.h"

#include <nanobind/ndarray.h>

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "pliant/runtime.hpp"
#include "python/bindings/arrays.h"

namespace pliant::python {
namespace {

namespace nb = nanobind;
using nb::dlpack::dltensor;
using nb::dlpack::dtype_code;

// DLManagedTensor
struct Unversioned {
  static constexpr char kName[] = "dltensor";
  static constexpr char kUsedName[] = "used_dltensor";

  bool writable() const { return true; }

  dltensor tensor;
  void* context;
  void (*deleter)(Unversioned*);
};

// DLManagedTensorVersioned
struct Versioned {
  static constexpr char kName[] = "dltensor_versioned";
  static constexpr char kUsedName[] = "used_dltensor_versioned";

  // A write to a tensor that its producer copied would be lost.
  bool writable() const {
    constexpr uint64_t kReadOnly = 1;
    constexpr uint64_t kCopied = 2;
    return (flags & (kReadOnly | kCopied)) == 0;
  }

  uint32_t major;
  uint32_t minor;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  dltensor tensor;
};

template <typename Managed>
Managed* Contents(nb::handle capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), Managed::kName)) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kName));
}

dltensor& TensorOf(nb::handle capsule) {
  if (auto* managed = Contents<Unversioned>(capsule)) return managed->tensor;
  if (auto* managed = Contents<Versioned>(capsule); managed && managed->major == 1) {
    return managed->tensor;
  }
  throw Error(PLIANT_INVALID_ARGUMENT, "it gave no unused DLPack capsule of version 0 or 1");
}

template <typename Managed>
void Release(PyObject* owner) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(owner, nullptr));
  if (managed->deleter) managed->deleter(managed);
}

template <typename Managed>
nb::object Consume(nb::handle capsule, Managed* managed, nb::handle type, nb::handle dtype) {
  nb::object owner = nb::steal(PyCapsule_New(managed, nullptr, Release<Managed>));
  if (!owner.is_valid()) throw nb::python_error();
  PyCapsule_SetName(capsule.ptr(), Managed::kUsedName);

  const dltensor& tensor = managed->tensor;
  std::vector<int64_t> strides;
  for (int axis = 0; tensor.strides != nullptr && axis < tensor.ndim; ++axis) {
    strides.push_back(tensor.strides[axis] * (tensor.dtype.bits / 8));
  }
  const ArrayLayout layout = {type,
                              dtype,
                              {tensor.shape, static_cast<size_t>(tensor.ndim)},
                              strides.empty() ? nullptr : strides.data(),
                              managed->writable()};
  char* data = static_cast<char*>(tensor.data);
  return WrapMemory(layout, data == nullptr ? data : data + tensor.byte_offset, std::move(owner));
}

}  // namespace

std::string DlpackDTypeName(nb::handle capsule) {
  const dltensor& tensor = TensorOf(capsule);
  const int32_t device = tensor.device.device_type;
  if (device != nb::device::cpu::value && device != nb::device::cuda_host::value &&
      device != nb::device::rocm_host::value) {
    throw Error(PLIANT_INVALID_ARGUMENT, "it is not in the CPU's memory, but on a device of " +
                                             ("DLPack type " + std::to_string(device)));
  }
  bool empty = false;
  for (int axis = 0; axis < tensor.ndim; ++axis) empty |= tensor.shape[axis] == 0;
  if (tensor.data == nullptr && !empty) throw Error(PLIANT_INVALID_ARGUMENT, "it has no memory");

  std::string size = std::to_string(tensor.dtype.bits);
  if (tensor.dtype.lanes != 1) size += "x" + std::to_string(tensor.dtype.lanes);
  switch (static_cast<dtype_code>(tensor.dtype.code)) {
    case dtype_code::Int:
      return "int" + size;
    case dtype_code::UInt:
      return "uint" + size;
    case dtype_code::Float:
      return "float" + size;
    case dtype_code::Bfloat:
      return "bfloat" + size;
    case dtype_code::Complex:
      return "complex" + size;
    case dtype_code::Bool:
      return size == "8" ? "bool" : "bool" + size;
    default:
      return "DLPack type " + std::to_string(tensor.dtype.code);
  }
}

nb::object ArrayFromDlpack(nb::handle capsule, nb::handle type, nb::handle dtype) {
  TensorOf(capsule);
  if (auto* managed = Contents<Versioned>(capsule)) return Consume(capsule, managed, type, dtype);
  return Consume(capsule, Contents<Unversioned>(capsule), type, dtype);
}

void MarkDlpackAsBFloat16(nb::handle capsule) {
  TensorOf(capsule).dtype.code = static_cast<uint8_t>(dtype_code::Bfloat);
}

}  // namespace pliant::python
