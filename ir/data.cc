#include "ir/data.h"

#include <cstring>
#include <string>
#include <utility>

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/MathExtras.h"
#include "shape_analysis/status.h"

namespace pliant::ir {
namespace {

const llvm::fltSemantics& SemanticsOf(DType dtype) {
  PLIANT_CHECK(IsFloat(dtype));
  if (dtype == DType::kF16) return llvm::APFloat::IEEEhalf();
  if (dtype == DType::kBF16) return llvm::APFloat::BFloat();
  return dtype == DType::kF32 ? llvm::APFloat::IEEEsingle() : llvm::APFloat::IEEEdouble();
}

uint64_t BitsAt(DataAttr data, int64_t position) {
  PLIANT_CHECK(position >= 0 && position < ElementCount(data));
  const int64_t size = ByteSize(data.getDtype());
  uint64_t bits = 0;
  std::memcpy(&bits, data.getBytes().view().data() + position * size, size);
  return bits;
}

uint64_t BitsOfInteger(int64_t value, DType dtype) {
  if (dtype == DType::kBool) return value != 0;
  if (!IsFloat(dtype)) return value & llvm::maxUIntN(BitWidth(dtype));
  llvm::APFloat rounded(SemanticsOf(dtype));
  rounded.convertFromAPInt(llvm::APInt(64, value, /*isSigned=*/true), /*IsSigned=*/true,
                           llvm::APFloat::rmNearestTiesToEven);
  return rounded.bitcastToAPInt().getZExtValue();
}

void AppendBits(uint64_t bits, DType dtype, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&bits), ByteSize(dtype));
}

}  // namespace

int64_t ElementCount(DataAttr data) {
  return static_cast<int64_t>(data.getBytes().view().size()) / ByteSize(data.getDtype());
}

int64_t IntegerAt(DataAttr data, int64_t position) {
  const DType dtype = data.getDtype();
  PLIANT_CHECK(!IsFloat(dtype));
  const uint64_t bits = BitsAt(data, position);
  if (dtype == DType::kBool) return bits != 0;
  if (IsSignedInteger(dtype)) return llvm::SignExtend64(bits, BitWidth(dtype));
  return static_cast<int64_t>(bits & llvm::maxUIntN(BitWidth(dtype)));
}

double FloatAt(DataAttr data, int64_t position) {
  const DType dtype = data.getDtype();
  const llvm::APInt bits(8 * ByteSize(dtype), BitsAt(data, position));
  return llvm::APFloat(SemanticsOf(dtype), bits).convertToDouble();
}

DataAttr IntegerData(mlir::MLIRContext* context, DType dtype, llvm::ArrayRef<int64_t> values) {
  std::string bytes;
  for (int64_t value : values) AppendBits(BitsOfInteger(value, dtype), dtype, bytes);
  return DataAttr::get(context, dtype, Bytes(std::move(bytes)));
}

DataAttr FloatData(mlir::MLIRContext* context, DType dtype, llvm::ArrayRef<double> values) {
  std::string bytes;
  for (double value : values) {
    llvm::APFloat rounded(value);
    bool lost = false;
    rounded.convert(SemanticsOf(dtype), llvm::APFloat::rmNearestTiesToEven, &lost);
    AppendBits(rounded.bitcastToAPInt().getZExtValue(), dtype, bytes);
  }
  return DataAttr::get(context, dtype, Bytes(std::move(bytes)));
}

}  // namespace pliant::ir
