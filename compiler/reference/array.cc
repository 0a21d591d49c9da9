#include "compiler/reference/array.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "ir/data.h"
#include "shape_analysis/status.h"

namespace pliant::reference {
namespace {

using ir::DType;

template <typename T>
void Store(char* data, int64_t position, T value) {
  std::memcpy(data + position * sizeof(T), &value, sizeof(T));
}

float WidenHalf(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7fffU;
  // Shifted into a float's fields, a half is too small by the difference of the exponent biases.
  const float value = magnitude >= 0x7c00U ? std::bit_cast<float>(0x7f800000U | magnitude << 13)
                                           : std::bit_cast<float>(magnitude << 13) * 0x1p112F;
  return (bits & 0x8000U) != 0 ? -value : value;
}

// The nearest value of the 16-bit float format that has `fraction_bits`.
uint16_t Narrow(double value, int fraction_bits) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const int infinity = 0x7fff >> fraction_bits << fraction_bits;
  if (std::isnan(value)) return sign | infinity | 1 << (fraction_bits - 1);
  if (std::isinf(value)) return sign | infinity;
  const int least_exponent = 2 - (1 << (14 - fraction_bits));
  const int exponent = std::max(std::ilogb(value), least_exponent);
  // The leading one, and any carry out of the rounding, add to the exponent field.
  const int significand = std::lrint(std::ldexp(std::abs(value), fraction_bits - exponent));
  return sign | std::min(((exponent - least_exponent) << fraction_bits) + significand, infinity);
}

}  // namespace

int64_t CountOf(llvm::ArrayRef<int64_t> dims) {
  uint64_t count = 1;
  for (int64_t dim : dims) count *= dim;
  return count;
}

Array::Array(DType dtype, const std::vector<int64_t>& dims)
    : Array(dtype, dims, std::string(CountOf(dims) * ir::ByteSize(dtype), '\0')) {}

Array::Array(DType dtype, std::vector<int64_t> dims, std::string bytes)
    : dtype_(dtype),
      element_bytes_(ir::ByteSize(dtype)),
      dims_(std::move(dims)),
      storage_(std::make_shared<std::string>(std::move(bytes))),
      bytes_(*storage_) {
  PLIANT_CHECK(bytes_.size() == CountOf(dims_) * element_bytes_);
}

Array::Array(ir::DataAttr data, std::vector<int64_t> dims)
    : dtype_(data.getDtype()),
      element_bytes_(ir::ByteSize(dtype_)),
      dims_(std::move(dims)),
      bytes_(data.getBytes().view()) {
  PLIANT_CHECK(bytes_.size() == CountOf(dims_) * element_bytes_);
}

char* Array::mutable_data() {
  PLIANT_CHECK(storage_ != nullptr);
  return storage_->data();
}

double Array::FloatAt(int64_t position) const {
  const char* data = bytes_.data();
  switch (dtype_) {
    case DType::kF32:
      return ir::Load<float>(data, position);
    case DType::kF64:
      return ir::Load<double>(data, position);
    case DType::kF16:
      return WidenHalf(ir::Load<uint16_t>(data, position));
    case DType::kBF16:
      return std::bit_cast<float>(uint32_t{ir::Load<uint16_t>(data, position)} << 16);
    default:
      PLIANT_BUG("an integer was read as a float");
  }
}

void Array::SetFloat(int64_t position, double value) {
  switch (dtype_) {
    case DType::kF32:
      return Store<float>(mutable_data(), position, value);
    case DType::kF64:
      return Store(mutable_data(), position, value);
    case DType::kF16:
      return Store(mutable_data(), position, Narrow(value, 10));
    case DType::kBF16:
      return Store(mutable_data(), position, Narrow(value, 7));
    default:
      PLIANT_BUG("a float was written as an integer");
  }
}

int64_t Array::IntegerAt(int64_t position) const {
  const char* data = bytes_.data();
  switch (dtype_) {
    case DType::kBool:
      return data[position] != 0;
    case DType::kI4:
      return (data[position] & 7) - (data[position] & 8);
    case DType::kU4:
      return data[position] & 15;
    case DType::kI8:
      return ir::Load<int8_t>(data, position);
    case DType::kU8:
      return ir::Load<uint8_t>(data, position);
    case DType::kI16:
      return ir::Load<int16_t>(data, position);
    case DType::kU16:
      return ir::Load<uint16_t>(data, position);
    case DType::kI32:
      return ir::Load<int32_t>(data, position);
    case DType::kU32:
      return ir::Load<uint32_t>(data, position);
    case DType::kI64:
    case DType::kU64:
      return ir::Load<int64_t>(data, position);
    default:
      PLIANT_BUG("a float was read as an integer");
  }
}

void Array::SetInteger(int64_t position, int64_t value) {
  switch (dtype_) {
    case DType::kBool:
      return Store<uint8_t>(mutable_data(), position, value != 0);
    case DType::kI4:
    case DType::kU4:
      return Store<uint8_t>(mutable_data(), position, value & 15);
    case DType::kI8:
    case DType::kU8:
      return Store<uint8_t>(mutable_data(), position, value);
    case DType::kI16:
    case DType::kU16:
      return Store<uint16_t>(mutable_data(), position, value);
    case DType::kI32:
    case DType::kU32:
      return Store<uint32_t>(mutable_data(), position, value);
    case DType::kI64:
    case DType::kU64:
      return Store(mutable_data(), position, value);
    default:
      PLIANT_BUG("an integer was written as a float");
  }
}

Array Array::Reshaped(std::vector<int64_t> dims) const {
  PLIANT_CHECK(CountOf(dims) == size());
  Array result = *this;
  result.dims_ = std::move(dims);
  return result;
}

ir::DataAttr Array::ToData(mlir::MLIRContext* context) const {
  return ir::DataAttr::get(context, dtype_, ir::Bytes(bytes_, storage_));
}

}  // namespace pliant::reference
