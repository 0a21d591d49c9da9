// The loops that read every weight. weight_reader.cc finds the matrices.
#include "compiler/transforms/weights/weight_matrix.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <string>
#include <utility>

#include "ir/data.h"
#include "llvm/Support/MathExtras.h"
#include "shape_analysis/status.h"

namespace pliant::transforms {
namespace {

using ir::DType;
using Offsets = llvm::ArrayRef<int64_t>;

// Reading in square tiles uses the whole of each cache line, whichever way the matrix lies.
constexpr int64_t kTile = 32;

// Unlike ir::FloatAt, this is vectorised.
float WidenF16(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7fffU;
  // Shifted into a float's fields, a half is too small by the difference of the exponent biases.
  const uint32_t wide =
      magnitude >= 0x7c00U
          ? 0x7f800000U | magnitude << 13
          : std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude << 13) * 0x1p112F);
  return std::bit_cast<float>(wide | (bits & 0x8000U) << 16);
}

// Gives `use` a function from a position to the bits of the 4-bit element there.
template <typename Use>
auto WithNibbles(const StoredMatrix& matrix, Use use) {
  const char* bytes = matrix.data.getBytes().view().data();
  const int shared = matrix.data.getDtype() == matrix.dtype ? 0 : 1;
  return use([=](int64_t i) -> uint8_t {
    return ir::Load<uint8_t>(bytes, i >> shared) >> (4 * (i & shared)) & 0xf;
  });
}

// Gives `use` a function from a position to the element there, as a float.
template <typename Use>
auto WithFloats(const StoredMatrix& matrix, Use use) {
  const char* bytes = matrix.data.getBytes().view().data();
  const auto as = [&]<typename T>(T /*type*/) {
    return use([=](int64_t i) -> float { return ir::Load<T>(bytes, i); });
  };
  switch (matrix.dtype) {
    case DType::kF32:
      return as(float{});
    case DType::kI32:
      return as(int32_t{});
    case DType::kI16:
      return as(int16_t{});
    case DType::kU16:
      return as(uint16_t{});
    case DType::kI8:
      return as(int8_t{});
    case DType::kU8:
      return as(uint8_t{});
    case DType::kF16:
      return use([=](int64_t i) { return WidenF16(ir::Load<uint16_t>(bytes, i)); });
    case DType::kBF16:
      return use([=](int64_t i) {
        return std::bit_cast<float>(uint32_t{ir::Load<uint16_t>(bytes, i)} << 16);
      });
    default:
      PLIANT_CHECK(ir::IsNibble(matrix.dtype));
      return WithNibbles(matrix, [&, sign = matrix.dtype == DType::kI4 ? 8 : 0](auto bits) {
        return use([=](int64_t i) -> float { return (bits(i) ^ sign) - sign; });
      });
  }
}

// Calls `visit` with each row, column and offset.
template <typename Visit>
void InTiles(Offsets rows, Offsets columns, Visit visit) {
  const int64_t height = std::ssize(rows);
  const int64_t width = std::ssize(columns);
  for (int64_t top = 0; top < height; top += kTile) {
    for (int64_t left = 0; left < width; left += kTile) {
      const int64_t right = std::min(left + kTile, width);
      for (int64_t i = top; i < std::min(top + kTile, height); ++i) {
        const int64_t start = rows[i];
        for (int64_t j = left; j < right; ++j) visit(i, j, start + columns[j]);
      }
    }
  }
}

bool AreMultiples(Offsets offsets, int64_t step) {
  return llvm::all_of(llvm::enumerate(offsets), [&](auto offset) {
    return offset.value() == step * static_cast<int64_t>(offset.index());
  });
}

template <typename Read>
std::string CopyElements(const StoredMatrix& matrix, Read read) {
  using T = decltype(read(0));
  const int64_t width = matrix.columns();
  std::string bytes(matrix.rows() * width * sizeof(T), '\0');
  InTiles(matrix.row_offsets, matrix.column_offsets,
          [=, out = bytes.data()](int64_t i, int64_t j, int64_t at) {
            const T element = read(at);
            std::memcpy(out + (i * width + j) * sizeof(T), &element, sizeof(T));
          });
  return bytes;
}

}  // namespace

bool StoredMatrix::HasStrides(int64_t of_rows, int64_t of_columns) const {
  return AreMultiples(row_offsets, of_rows) && AreMultiples(column_offsets, of_columns);
}

float StoredMatrix::At(int64_t row, int64_t column) const {
  return WithFloats(*this,
                    [&](auto read) { return read(row_offsets[row] + column_offsets[column]); });
}

void StoredMatrix::ReadRows(int64_t top, int64_t count, float* out) const {
  WithFloats(*this, [&, width = columns()](auto read) {
    InTiles(Offsets(row_offsets).slice(top, count), column_offsets,
            [=](int64_t i, int64_t j, int64_t at) { out[i * width + j] = read(at); });
  });
}

int64_t StoredMatrix::RowsAlike() const {
  return WithFloats(*this, [&](auto read) {
    int64_t divisor = 0;
    for (int64_t row = 1; row < rows(); ++row) {
      if (row_offsets[row] == row_offsets[row - 1] || (divisor > 0 && row % divisor == 0)) continue;
      const auto differs = [&](int64_t column) {
        return read(row_offsets[row] + column) != read(row_offsets[row - 1] + column);
      };
      if (llvm::any_of(column_offsets, differs)) divisor = std::gcd(divisor, row);
    }
    return divisor;
  });
}

ir::DataAttr StoredMatrix::RowMajor(DType as) const {
  PLIANT_CHECK(as == dtype || (ir::BitWidth(as) == ir::BitWidth(dtype) && ir::ByteSize(as) == 1));
  const llvm::StringRef from = data.getBytes().view();
  const int64_t size = ir::ByteSize(dtype);
  if (as == dtype && as == data.getDtype() && rows() * columns() * size == std::ssize(from) &&
      HasStrides(columns(), 1)) {
    return data;
  }
  const int flip = as == dtype ? 0 : 1 << (ir::BitWidth(dtype) - 1);
  const auto copy = [&]<typename T>(T /*type*/) {
    return CopyElements(*this, [flip, bytes = from.data()](int64_t i) -> T {
      return ir::Load<T>(bytes, i) ^ flip;
    });
  };
  std::string bytes;
  if (ir::IsNibble(dtype)) {
    bytes = WithNibbles(*this, [&](auto bits) {
      return CopyElements(*this, [=](int64_t i) -> uint8_t { return bits(i) ^ flip; });
    });
  } else {
    bytes = size == 1 ? copy(uint8_t{}) : size == 2 ? copy(uint16_t{}) : copy(uint32_t{});
  }
  return ir::DataAttr::get(data.getContext(), as, ir::Bytes(std::move(bytes)));
}

ir::DataAttr StoredMatrix::NibbleColumns() const {
  const int64_t size = std::ssize(data.getBytes().view());
  if (dtype == DType::kU4 && data.getDtype() == DType::kU8 && size % columns() == 0 &&
      size / columns() * 2 >= rows() && HasStrides(1, size / columns() * 2)) {
    return data;
  }
  const int64_t length = llvm::divideCeil(rows(), 2);
  std::string bytes(length * columns(), '\0');
  WithNibbles(*this, [&, flip = dtype == DType::kI4 ? 8 : 0, out = bytes.data()](auto bits) {
    InTiles(row_offsets, column_offsets, [=](int64_t i, int64_t j, int64_t at) {
      out[j * length + (i >> 1)] |= (bits(at) ^ flip) << (4 * (i & 1));
    });
  });
  return ir::DataAttr::get(data.getContext(), DType::kU8, ir::Bytes(std::move(bytes)));
}

int64_t WeightMatrix::Block() const {
  return scales ? std::gcd(scales->RowsAlike(), zero_points->RowsAlike()) : 0;
}

WeightMatrix WeightMatrix::Columns(int64_t first, int64_t step, int64_t count) const {
  const auto pick = [&](const StoredMatrix& whole) {
    StoredMatrix part = {whole.data, whole.dtype, whole.row_offsets};
    for (int64_t i = 0; i < count; ++i) {
      part.column_offsets.push_back(whole.column_offsets[first + i * step]);
    }
    return part;
  };
  if (!scales) return {pick(values)};
  return {pick(values), pick(*zero_points), pick(*scales)};
}

void WeightMatrix::ForEachRow(llvm::function_ref<void(int64_t, const float*)> visit) const {
  const int64_t width = columns();
  std::vector<float> band(std::min(kTile, rows()) * width);
  std::vector<float> zero_point(width);
  std::vector<float> scale(width);
  const auto update = [](const StoredMatrix& parameter, int64_t row, std::vector<float>& line) {
    if (row > 0 && parameter.row_offsets[row] == parameter.row_offsets[row - 1]) return;
    parameter.ReadRows(row, 1, line.data());
  };
  for (int64_t row = 0; row < rows(); ++row) {
    if (row % kTile == 0) values.ReadRows(row, std::min(kTile, rows() - row), band.data());
    float* elements = band.data() + row % kTile * width;
    if (scales) {
      update(*zero_points, row, zero_point);
      update(*scales, row, scale);
      for (int64_t j = 0; j < width; ++j) elements[j] = (elements[j] - zero_point[j]) * scale[j];
    }
    visit(row, elements);
  }
}

}  // namespace pliant::transforms
