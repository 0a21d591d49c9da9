#include "tools/tensors/elements.h"

#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "shape_analysis/status.h"

namespace pliant::tools {
namespace {

class BFloat16 {
 public:
  explicit BFloat16(double value)
      : bits_(std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16) {}
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  uint16_t bits_;
};

class Bool {
 public:
  explicit Bool(double value) : byte_(value != 0) {}
  explicit operator double() const { return byte_ != 0; }

 private:
  uint8_t byte_;
};

template <bool kSigned>
class Nibble {
 public:
  explicit Nibble(double value) : byte_(static_cast<int>(value) & 15) {}
  explicit operator double() const { return (byte_ & 7) + (kSigned ? -1 : 1) * (byte_ & 8); }

 private:
  uint8_t byte_;
};

// Calls `visit<T>()`, where T has the layout of one element.
template <typename Visit>
auto WithElementType(DType dtype, Visit visit) {
  // clang-format off
  switch (dtype) {
    case DType::kFloat16: return visit.template operator()<_Float16>();
    case DType::kBFloat16: return visit.template operator()<BFloat16>();
    case DType::kFloat32: return visit.template operator()<float>();
    case DType::kFloat64: return visit.template operator()<double>();
    case DType::kInt4: return visit.template operator()<Nibble<true>>();
    case DType::kInt8: return visit.template operator()<int8_t>();
    case DType::kInt16: return visit.template operator()<int16_t>();
    case DType::kInt32: return visit.template operator()<int32_t>();
    case DType::kInt64: return visit.template operator()<int64_t>();
    case DType::kUInt4: return visit.template operator()<Nibble<false>>();
    case DType::kUInt8: return visit.template operator()<uint8_t>();
    case DType::kUInt16: return visit.template operator()<uint16_t>();
    case DType::kUInt32: return visit.template operator()<uint32_t>();
    case DType::kUInt64: return visit.template operator()<uint64_t>();
    case DType::kBool: return visit.template operator()<Bool>();
    case DType::kUnspecified: break;
  }
  // clang-format on
  PLIANT_BUG("a tensor has no element type");
}

}  // namespace

bool IsFloat(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 || dtype == DType::kFloat32 ||
         dtype == DType::kFloat64;
}

double ElementValue(const TensorView& tensor, int64_t position) {
  return WithElementType(tensor.dtype, [&]<typename T> {
    return static_cast<double>(static_cast<const T*>(tensor.data)[position]);
  });
}

std::string ElementText(const TensorView& tensor, int64_t position) {
  if (tensor.dtype == DType::kInt64) return absl::StrCat(tensor.elements<int64_t>()[position]);
  if (tensor.dtype == DType::kUInt64) return absl::StrCat(tensor.elements<uint64_t>()[position]);
  const double value = ElementValue(tensor, position);
  if (tensor.dtype == DType::kBool) return value != 0 ? "true" : "false";
  return IsFloat(tensor.dtype) ? absl::StrFormat("%.7g", value) : absl::StrFormat("%.0f", value);
}

void SetElement(Tensor& tensor, int64_t position, double value) {
  WithElementType(tensor.dtype(), [&]<typename T> {
    static_cast<T*>(tensor.data())[position] = static_cast<T>(value);
  });
}

std::string TypeText(const TensorView& tensor) {
  return absl::StrCat(DTypeName(tensor.dtype), DimsToString(tensor.dims));
}

}  // namespace pliant::tools
