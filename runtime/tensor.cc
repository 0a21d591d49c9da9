#include "runtime/tensor.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ral/kernel_abi.h"
#include "runtime/memory/output_pool.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

struct DTypeInfo {
  absl::string_view name = "unspecified";
  size_t bytes = 0;
};

// Indexed by DType.
constexpr std::array<DTypeInfo, 23> kDTypes = {{
    {},
    {"float32", 4},
    {"uint8", 1},
    {"int8", 1},
    {"uint16", 2},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {},
    {"bool", 1},
    {"float16", 2},
    {"float64", 8},
    {"uint32", 4},
    {"uint64", 8},
    {},
    {},
    {"bfloat16", 2},
    {},
    {},
    {},
    {},
    {"uint4", 1},
    {"int4", 1},
}};

const DTypeInfo& Info(int64_t number) {
  return kDTypes[static_cast<uint64_t>(number) < kDTypes.size() ? number : 0];
}

std::string Describe(DType dtype, absl::Span<const int64_t> dims) {
  return absl::StrCat("a tensor of ", DTypeName(dtype), " with shape ", DimsToString(dims));
}

absl::Status WrongSize(DType dtype, absl::Span<const int64_t> dims, size_t bytes) {
  return absl::InvalidArgumentError(
      absl::StrCat(Describe(dtype, dims), " does not take ", bytes, " bytes"));
}

}  // namespace

size_t ElementBytes(DType dtype) { return Info(static_cast<int64_t>(dtype)).bytes; }

absl::string_view DTypeName(DType dtype) { return Info(static_cast<int64_t>(dtype)).name; }

std::optional<DType> DTypeFromName(absl::string_view name) {
  return DTypeFromOnnx(std::ranges::find(kDTypes, name, &DTypeInfo::name) - kDTypes.begin());
}

std::optional<DType> DTypeFromOnnx(int64_t number) {
  return Info(number).bytes == 0 ? std::nullopt : std::optional(static_cast<DType>(number));
}

std::optional<int64_t> TensorBytes(DType dtype, absl::Span<const int64_t> dims) {
  auto bytes = static_cast<int64_t>(ElementBytes(dtype));
  if (bytes == 0) return std::nullopt;
  bool overflowed = false;
  bool empty = false;
  for (const int64_t dim : dims) {
    if (dim < 0) return std::nullopt;
    empty |= dim == 0;
    overflowed |= __builtin_mul_overflow(bytes, dim, &bytes);
  }
  return overflowed && !empty ? std::nullopt : std::optional(bytes);
}

std::string DimsToString(absl::Span<const int64_t> dims) {
  return absl::StrCat("[", absl::StrJoin(dims, ", "), "]");
}

absl::StatusOr<Tensor> Tensor::Allocate(DType dtype, absl::Span<const int64_t> dims) {
  const std::optional<int64_t> bytes = TensorBytes(dtype, dims);
  if (!bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(Describe(dtype, dims), " cannot exist: its size is negative or too large"));
  }
  // Aligning by hand keeps small tensors on malloc's per-thread fast path.
  std::unique_ptr<void, Free> block(
      std::malloc(static_cast<size_t>(*bytes) + PLIANT_BUFFER_ALIGNMENT));
  if (block == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat("out of memory: cannot allocate ", *bytes,
                                                     " bytes for ", Describe(dtype, dims)));
  }
  return Tensor(dtype, dims, *bytes, std::move(block));
}

Tensor::Tensor(DType dtype, absl::Span<const int64_t> dims, size_t bytes,
               std::unique_ptr<void, Free> block)
    : dtype_(dtype),
      dims_(dims.begin(), dims.end()),
      block_(std::move(block)),
      data_(__builtin_align_up(block_.get(), PLIANT_BUFFER_ALIGNMENT)),
      bytes_(bytes) {}

void Tensor::Free::operator()(void* block) const {
  if (const auto owner = pool.lock()) return owner->GiveBack(block, capacity);
  std::free(block);
}

absl::StatusOr<Tensor> Tensor::CopyOf(const TensorView& view) {
  if (TensorBytes(view.dtype, view.dims) != static_cast<int64_t>(view.bytes)) {
    return WrongSize(view.dtype, view.dims, view.bytes);
  }
  PLIANT_ASSIGN_OR_RETURN(Tensor tensor, Allocate(view.dtype, view.dims));
  if (view.bytes > 0) std::memcpy(tensor.data(), view.data, view.bytes);
  return tensor;
}

Tensor Tensor::Borrow(void* data, int64_t bytes) {
  Tensor tensor;
  tensor.dtype_ = DType::kUInt8;
  tensor.dims_ = {bytes};
  tensor.data_ = data;
  tensor.bytes_ = bytes;
  return tensor;
}

absl::Status Tensor::Reinterpret(DType dtype, absl::Span<const int64_t> dims) {
  const std::optional<int64_t> bytes = TensorBytes(dtype, dims);
  if (!bytes || *bytes > static_cast<int64_t>(bytes_)) return WrongSize(dtype, dims, bytes_);
  bytes_ = *bytes;
  dtype_ = dtype;
  dims_.assign(dims.begin(), dims.end());
  return absl::OkStatus();
}

}  // namespace pliant
