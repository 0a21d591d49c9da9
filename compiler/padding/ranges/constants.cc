#include "compiler/padding/ranges/constants.h"

#include <cfloat>
#include <limits>
#include <string>

#include "ir/data.h"

namespace pliant::padding {
namespace {

// A larger table of integers holds quantised weights, which fill their type.
constexpr int64_t kMostIntegersScanned = 1 << 22;
// With this many, the bound exceeds the spectral norm by at most the 32nd root of the rank.
constexpr int kSquarings = 3;

// `Bits` is the signed integer of the floats' size. With the magnitude of a negative float
// inverted, the integers are in the order of the floats, and NaN lies beyond either infinity.
template <typename Bits>
Bounds BoundsOfFloats(ir::DataAttr data) {
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  const auto reorder = [](Bits bits) -> Bits { return bits < 0 ? bits ^ kMagnitude : bits; };
  const char* bytes = data.getBytes().view().data();
  Bits least = kMagnitude;
  Bits greatest = std::numeric_limits<Bits>::min();
  for (int64_t i = 0, count = ir::ElementCount(data); i < count; ++i) {
    const Bits key = reorder(ir::Load<Bits>(bytes, i));
    least = std::min(least, key);
    greatest = std::max(greatest, key);
  }
  const Bits ends[] = {reorder(least), reorder(greatest)};
  const auto pair =
      ir::DataAttr::get(data.getContext(), data.getDtype(),
                        ir::Bytes(std::string(reinterpret_cast<const char*>(ends), sizeof(ends))));
  return Bounds::Either(BoundsOfElement(pair, 0), BoundsOfElement(pair, 1));
}

template <typename Byte>
Bounds BoundsOfBytes(ir::DataAttr data) {
  Byte least = std::numeric_limits<Byte>::max();
  Byte greatest = std::numeric_limits<Byte>::min();
  for (const char byte : data.getBytes().view()) {
    least = std::min(least, static_cast<Byte>(byte));
    greatest = std::max(greatest, static_cast<Byte>(byte));
  }
  return {static_cast<double>(least), static_cast<double>(greatest)};
}

Bounds Scan(ir::DataAttr data) {
  const int64_t count = ir::ElementCount(data);
  if (count == 0) return Bounds::Exactly(0);
  if (ir::IsFloat(data.getDtype())) {
    const int64_t size = ir::ByteSize(data.getDtype());
    if (size == sizeof(int16_t)) return BoundsOfFloats<int16_t>(data);
    return size == sizeof(int32_t) ? BoundsOfFloats<int32_t>(data) : BoundsOfFloats<int64_t>(data);
  }
  if (data.getDtype() == ir::DType::kU8) return BoundsOfBytes<uint8_t>(data);
  if (data.getDtype() == ir::DType::kI8) return BoundsOfBytes<int8_t>(data);
  if (count > kMostIntegersScanned) return Bounds::OfType(data.getDtype());
  Bounds bounds = BoundsOfElement(data, 0);
  for (int64_t i = 1; i < count; ++i) bounds = Bounds::Either(bounds, BoundsOfElement(data, i));
  return bounds;
}

// Divides the elements by their Frobenius norm, which it returns.
template <typename T>
double Normalize(std::vector<T>& matrix) {
  double squares = 0;
  for (double element : matrix) squares += element * element;
  const double norm = std::sqrt(squares);
  if (norm == 0) return 0;
  for (T& element : matrix) element = static_cast<T>(element * (1 / norm));
  return norm;
}

// The transpose of a row-major matrix times the matrix. Its rows are a multiple of kTile long.
constexpr size_t kTile = 8;
std::vector<float> Gram(const std::vector<float>& matrix, size_t size) {
  constexpr size_t kTileRows = kTile / 2;
  std::vector<float> gram(size * size);
  for (size_t i = 0; i < size; i += kTileRows) {
    for (size_t j = 0; j <= i; j += kTile) {
      float tile[kTileRows][kTile] = {};
      for (const float* row = matrix.data(); row != matrix.data() + matrix.size(); row += size) {
        for (size_t a = 0; a < kTileRows; ++a) {
          for (size_t b = 0; b < kTile; ++b) tile[a][b] += row[i + a] * row[j + b];
        }
      }
      for (size_t a = 0; a < kTileRows; ++a) {
        for (size_t b = 0; b < kTile; ++b) {
          gram[(i + a) * size + j + b] = gram[(j + b) * size + i + a] = tile[a][b];
        }
      }
    }
  }
  return gram;
}

// The Frobenius norm bounds the spectral one, and comes closer to it each time that the singular
// values are squared. `matrix` has a Frobenius norm of 1, so its Gram matrix errs by at most the
// rounding of one sum.
double SpectralNormOfUnit(const std::vector<float>& matrix, size_t size, int squarings) {
  const size_t terms = matrix.size() / size;
  const double error = static_cast<double>(terms + 4) * FLT_EPSILON;
  std::vector<float> gram = Gram(matrix, size);
  double norm = Normalize(gram);
  if (squarings > 0) norm *= SpectralNormOfUnit(gram, size, squarings - 1);
  return std::sqrt(norm + error);
}

void ForEachRow(const Columns& columns, llvm::function_ref<void(int64_t, const float*)> visit) {
  columns.matrix->Columns(columns.first, columns.step, columns.count).ForEachRow(visit);
}

}  // namespace

Bounds BoundsOfElement(ir::DataAttr data, int64_t position) {
  if (ir::IsFloat(data.getDtype())) return Bounds::Exactly(ir::FloatAt(data, position));
  // Arithmetic on larger integers could wrap, which expressions do not.
  const Bounds any = Bounds::OfType(data.getDtype());
  const auto value = static_cast<double>(ir::IntegerAt(data, position));
  return value >= any.low && std::abs(value) <= INT32_MAX ? Bounds::Exactly(value) : any;
}

std::vector<double> Times(llvm::ArrayRef<double> x, const Columns& columns) {
  std::vector<double> product(columns.count);
  ForEachRow(columns, [&](int64_t row, const float* elements) {
    for (int64_t column = 0; column < columns.count; ++column) {
      product[column] += x[row] * elements[column];
    }
  });
  return product;
}

Bounds Constants::BoundsOf(ir::DataAttr data) {
  const auto [entry, is_new] = bounds_.try_emplace(data);
  if (is_new) entry->second = Scan(data);
  return entry->second;
}

const transforms::WeightMatrix* Constants::WeightsOf(ir::MatmulOp matmul) {
  if (matmul.getType().rank() != 2 || ir::DTypeOf(matmul) != ir::DType::kF32) return nullptr;
  if (!reader_) reader_.emplace(matmul->getParentOfType<ir::ModelOp>());
  return reader_->Read(matmul.getRhs());
}

double Constants::LongestColumn(const transforms::WeightMatrix& matrix) {
  const auto [entry, is_new] = longest_columns_.try_emplace(&matrix, 0);
  if (!is_new) return entry->second;
  std::vector<double> squares(matrix.columns());
  matrix.ForEachRow([&](int64_t /*row*/, const float* elements) {
    for (size_t column = 0; column < squares.size(); ++column) {
      const double element = elements[column];
      squares[column] += element * element;
    }
  });
  return entry->second = std::sqrt(*llvm::max_element(squares));
}

double Constants::SpectralNorm(const Columns& columns, const std::vector<double>& scales) {
  const auto [entry, is_new] =
      norms_.try_emplace({columns.matrix, columns.first, columns.step, columns.count, scales});
  if (!is_new) return entry->second;
  // The transpose has the same norm, so the rows can be the shorter side.
  const int64_t depth = std::ssize(scales);
  const bool transposes = depth < columns.count;
  const int64_t size = llvm::alignTo(std::min(depth, columns.count), kTile);
  std::vector<double> scaled(std::max(depth, columns.count) * size);
  ForEachRow(columns, [&](int64_t row, const float* elements) {
    for (int64_t column = 0; column < columns.count; ++column) {
      scaled[transposes ? column * size + row : row * size + column] =
          scales[row] * elements[column];
    }
  });
  const double norm = Normalize(scaled);
  if (norm == 0 || !std::isfinite(norm)) return entry->second = norm == 0 ? 0 : INFINITY;
  return entry->second =
             norm * SpectralNormOfUnit({scaled.begin(), scaled.end()}, size, kSquarings);
}

}  // namespace pliant::padding
