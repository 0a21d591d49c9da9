#include "python/bindings/dlpack.h"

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

constexpr char kUnversioned[] = "dltensor";
constexpr char kVersioned[] = "dltensor_versioned";
constexpr std::pair<int, const char*> kKinds[] = {{kDLInt, "int"},         {kDLUInt, "uint"},
                                                  {kDLFloat, "float"},     {kDLBfloat, "bfloat"},
                                                  {kDLComplex, "complex"}, {kDLBool, "bool"}};

// Null unless the capsule has this name, which it loses when it is consumed.
template <typename Managed>
Managed* Contents(nb::handle capsule, const char* name) {
  if (!PyCapsule_IsValid(capsule.ptr(), name)) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), name));
}

DLTensor& TensorOf(nb::handle capsule) {
  if (auto* managed = Contents<DLManagedTensor>(capsule, kUnversioned)) return managed->dl_tensor;
  auto* managed = Contents<DLManagedTensorVersioned>(capsule, kVersioned);
  if (managed && managed->version.major == DLPACK_MAJOR_VERSION) return managed->dl_tensor;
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
nb::object TakeOver(nb::handle capsule, Managed* managed, const char* used_name) {
  nb::object owner = nb::steal(PyCapsule_New(managed, nullptr, Release<Managed>));
  if (!owner.is_valid()) throw nb::python_error();
  PyCapsule_SetName(capsule.ptr(), used_name);
  return owner;
}

// TensorOf must have accepted the capsule.
Consumed Consume(nb::handle capsule) {
  if (auto* managed = Contents<DLManagedTensor>(capsule, kUnversioned)) {
    return {TakeOver(capsule, managed, "used_dltensor"), true};
  }
  auto* managed = Contents<DLManagedTensorVersioned>(capsule, kVersioned);
  // A write to a tensor that its producer copied would be lost.
  const bool writable =
      (managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) == 0;
  return {TakeOver(capsule, managed, "used_dltensor_versioned"), writable};
}

void* StartOf(const DLTensor& tensor) {
  char* data = static_cast<char*>(tensor.data);
  return data == nullptr ? data : data + tensor.byte_offset;
}

bool IsEmpty(const DLTensor& tensor) {
  return std::find(tensor.shape, tensor.shape + tensor.ndim, 0) != tensor.shape + tensor.ndim;
}

bool IsDense(const DLTensor& tensor, bool any_order) {
  if (tensor.strides == nullptr || IsEmpty(tensor)) return true;
  std::vector<std::pair<int64_t, uint64_t>> axes;  // Each stride and size, the innermost first
  for (int axis = tensor.ndim; axis-- > 0;)
    axes.emplace_back(tensor.strides[axis], tensor.shape[axis]);
  if (any_order) std::ranges::sort(axes);
  uint64_t inner = 1;
  for (const auto& [stride, size] : axes) {
    if (size != 1 && stride != inner) return false;
    inner *= size;
  }
  return true;
}

void CheckDevice(DLDevice device, bool on_cuda) {
  const int32_t type = device.device_type;
  const bool cuda = type == kDLCUDA || type == kDLCUDAManaged;
  const bool host = type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost;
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
  DLManagedTensor managed;
};

// A consumer may call this on any thread, and after the interpreter has gone.
void DeleteExported(DLManagedTensor* managed) {
  if (!Py_IsInitialized()) return;
  const PyGILState_STATE state = PyGILState_Ensure();
  delete static_cast<Exported*>(managed->manager_ctx);
  PyGILState_Release(state);
}

}  // namespace

std::string DlpackDTypeName(nb::handle capsule, bool on_cuda) {
  const DLTensor& tensor = TensorOf(capsule);
  CheckDevice(tensor.device, on_cuda);
  if (tensor.data == nullptr && !IsEmpty(tensor)) {
    throw Error(PLIANT_INVALID_ARGUMENT, "it has no memory");
  }

  std::string size = std::to_string(tensor.dtype.bits);
  if (tensor.dtype.lanes != 1) size += "x" + std::to_string(tensor.dtype.lanes);
  // DLPack packs such elements, so they must not pass for Pliant's, which have a byte each.
  if (tensor.dtype.bits % 8 != 0) size += " (packed)";
  if (tensor.dtype.code == kDLBool && size == "8") return "bool";
  for (const auto& [code, kind] : kKinds) {
    if (code == tensor.dtype.code) return kind + size;
  }
  return "DLPack type " + std::to_string(tensor.dtype.code);
}

nb::object ArrayFromDlpack(nb::handle capsule, nb::handle type, nb::handle dtype) {
  const DLTensor& tensor = TensorOf(capsule);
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

DeviceArray DeviceArrayFromDlpack(nb::handle capsule, bool any_order) {
  const DLTensor& tensor = TensorOf(capsule);
  if (!IsDense(tensor, any_order)) {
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
  const DLTensor tensor = {.data = array.data,
                           .device = array.device,
                           .ndim = static_cast<int32_t>(array.dims.size()),
                           .dtype = array.dtype};
  auto exported =
      std::make_unique<Exported>(Exported{array, {.dl_tensor = tensor, .deleter = DeleteExported}});
  exported->managed.dl_tensor.shape = exported->array.dims.data();
  exported->managed.manager_ctx = exported.get();
  nb::object capsule =
      nb::steal(PyCapsule_New(&exported->managed, kUnversioned, [](PyObject* unused) {
        if (auto* managed = Contents<DLManagedTensor>(unused, kUnversioned))
          managed->deleter(managed);
      }));
  if (!capsule.is_valid()) throw nb::python_error();
  std::ignore = exported.release();
  return capsule;
}

void MarkDlpackAsBFloat16(nb::handle capsule) { TensorOf(capsule).dtype.code = kDLBfloat; }

}  // namespace pliant::python
