#include "python/bindings/dlpack.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <tuple>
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

struct Consumed {
  nb::object owner;  // Of the tensor's description as well as its memory
  bool writable;
};

template <typename Managed>
Consumed Consume(nb::handle capsule, Managed* managed) {
  nb::object owner = nb::steal(PyCapsule_New(managed, nullptr, Release<Managed>));
  if (!owner.is_valid()) throw nb::python_error();
  PyCapsule_SetName(capsule.ptr(), Managed::kUsedName);
  return {std::move(owner), managed->writable()};
}

// TensorOf must have accepted the capsule.
Consumed Consume(nb::handle capsule) {
  if (auto* managed = Contents<Versioned>(capsule)) return Consume(capsule, managed);
  return Consume(capsule, Contents<Unversioned>(capsule));
}

void* StartOf(const dltensor& tensor) {
  char* data = static_cast<char*>(tensor.data);
  return data == nullptr ? data : data + tensor.byte_offset;
}

bool IsEmpty(const dltensor& tensor) {
  return std::find(tensor.shape, tensor.shape + tensor.ndim, 0) != tensor.shape + tensor.ndim;
}

bool IsDense(const dltensor& tensor) {
  if (tensor.strides == nullptr || IsEmpty(tensor)) return true;
  uint64_t stride = 1;
  for (int axis = tensor.ndim; axis-- > 0; stride *= tensor.shape[axis]) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
  }
  return true;
}

void CheckDevice(nb::dlpack::device device, bool on_cuda) {
  const int32_t type = device.device_type;
  const bool cuda = type == nb::device::cuda::value || type == nb::device::cuda_managed::value;
  const bool host = type == nb::device::cpu::value || type == nb::device::cuda_host::value ||
                    type == nb::device::rocm_host::value;
  if (on_cuda ? cuda : host) return;
  if (cuda) {
    throw Error(PLIANT_INVALID_ARGUMENT,
                "it is on CUDA device " + std::to_string(device.device_id) +
                    ", but this model is not compiled for CUDA; move it to the CPU, or compile "
                    "with target='cuda'");
  }
  throw Error(PLIANT_INVALID_ARGUMENT,
              std::string("it is not in ") + (on_cuda ? "a CUDA device's" : "the CPU's") +
                  " memory, but on a device of DLPack type " + std::to_string(type));
}

struct Exported {
  DeviceArray array;
  Unversioned managed;
};

// A consumer may call this on any thread, and after the interpreter has gone.
void DeleteExported(Unversioned* managed) {
  if (!Py_IsInitialized()) return;
  const PyGILState_STATE state = PyGILState_Ensure();
  delete static_cast<Exported*>(managed->context);
  PyGILState_Release(state);
}

}  // namespace

std::string DlpackDTypeName(nb::handle capsule, bool on_cuda) {
  const dltensor& tensor = TensorOf(capsule);
  CheckDevice(tensor.device, on_cuda);
  if (tensor.data == nullptr && !IsEmpty(tensor)) {
    throw Error(PLIANT_INVALID_ARGUMENT, "it has no memory");
  }

  std::string size = std::to_string(tensor.dtype.bits);
  if (tensor.dtype.lanes != 1) size += "x" + std::to_string(tensor.dtype.lanes);
  // DLPack packs such elements, so they must not pass for Pliant's, which have a byte each.
  if (tensor.dtype.bits % 8 != 0) size += " (packed)";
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
  const dltensor& tensor = TensorOf(capsule);
  Consumed consumed = Consume(capsule);
  std::vector<int64_t> strides;
  for (int axis = 0; tensor.strides != nullptr && axis < tensor.ndim; ++axis) {
    strides.push_back(tensor.strides[axis] * (tensor.dtype.bits / 8));
  }
  const ArrayLayout layout = {type,
                              dtype,
                              {tensor.shape, static_cast<size_t>(tensor.ndim)},
                              strides.empty() ? nullptr : strides.data(),
                              consumed.writable};
  return WrapMemory(layout, StartOf(tensor), std::move(consumed.owner));
}

DeviceArray DeviceArrayFromDlpack(nb::handle capsule) {
  const dltensor& tensor = TensorOf(capsule);
  if (!IsDense(tensor)) {
    throw Error(PLIANT_INVALID_ARGUMENT,
                "it is not contiguous, as a tensor on a device must be; pass a contiguous copy");
  }
  Consumed consumed = Consume(capsule);
  size_t bytes = tensor.dtype.bits / 8;
  for (int axis = 0; axis < tensor.ndim; ++axis) bytes *= tensor.shape[axis];
  return {.owner = std::move(consumed.owner),
          .data = bytes == 0 ? nullptr : StartOf(tensor),
          .bytes = bytes,
          .dims = {tensor.shape, tensor.shape + tensor.ndim},
          .dtype = tensor.dtype,
          .device = tensor.device,
          .writable = consumed.writable};
}

nb::object DeviceArrayToDlpack(const DeviceArray& array) {
  auto exported = std::make_unique<Exported>(Exported{array});
  exported->managed = {.tensor = {.data = array.data,
                                  .device = array.device,
                                  .ndim = static_cast<int32_t>(array.dims.size()),
                                  .dtype = array.dtype,
                                  .shape = exported->array.dims.data()},
                       .context = exported.get(),
                       .deleter = DeleteExported};
  nb::object capsule =
      nb::steal(PyCapsule_New(&exported->managed, Unversioned::kName, [](PyObject* unused) {
        if (auto* managed = Contents<Unversioned>(unused)) managed->deleter(managed);
      }));
  if (!capsule.is_valid()) throw nb::python_error();
  std::ignore = exported.release();
  return capsule;
}

void MarkDlpackAsBFloat16(nb::handle capsule) {
  TensorOf(capsule).dtype.code = static_cast<uint8_t>(dtype_code::Bfloat);
}

}  // namespace pliant::python
