#include "tests/cuda_standin/product.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "tests/cuda_standin/small_floats.h"

namespace pliant::standin::blas {
namespace {

constexpr int64_t kTileRows = 16;
constexpr int64_t kTileColumns = 4;

using Column = float __attribute__((ext_vector_type(kTileRows)));

float Rounded(float x, int compute_type) {
  if (compute_type == kFastF16) return FromF16(ToF16(x));
  if (compute_type == kFastBf16) return FromBf16(ToBf16(x));
  if (compute_type != kFastTf32 || std::isnan(x)) return x;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x1000) & ~0x1FFFU);
}

// An array of one of the library's types.
struct Elements {
  uint8_t* bytes = nullptr;
  int type = kFloat32;

  explicit operator bool() const { return bytes != nullptr; }
  Elements operator+(int64_t count) const { return {bytes + count * BytesOf(type), type}; }

  float operator[](int64_t i) const {
    uint32_t bits = 0;
    std::memcpy(&bits, (*this + i).bytes, BytesOf(type));
    if (type == kFloat32) return std::bit_cast<float>(bits);
    return type == kFloat16 ? FromF16(bits) : FromBf16(bits);
  }
  void Set(int64_t i, float x) const {
    uint32_t bits = std::bit_cast<uint32_t>(x);
    if (type != kFloat32) bits = type == kFloat16 ? ToF16(x) : ToBf16(x);
    std::memcpy((*this + i).bytes, &bits, BytesOf(type));
  }
};

Elements Resolve(Memory& memory, uint64_t address, int type, __int128_t elements) {
  if (elements > Memory::kMostBytes) return {};
  return {memory.Resolve(address, elements * BytesOf(type)), type};
}

Elements Resolve(Memory& memory, const Matrix& m) {
  return Resolve(
      memory, m.address, m.type,
      __int128_t{m.batch - 1} * m.batch_stride + __int128_t{m.columns - 1} * m.leading + m.rows);
}

// Rounds the rows of a matrix, or else its columns, and interleaves them in panels of `width`.
std::vector<float> Pack(Elements data, const Layout& layout, bool takes_rows, int64_t width,
                        int compute_type) {
  const int64_t lines = takes_rows ? layout.rows : layout.columns;
  const int64_t depth = takes_rows ? layout.columns : layout.rows;
  const int64_t line_step = takes_rows ? 1 : layout.leading;
  const int64_t depth_step = takes_rows ? layout.leading : 1;
  std::vector<float> panels((lines + width - 1) / width * width * depth);
  for (int64_t first = 0; first < lines; first += width) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t i = 0; i < std::min(width, lines - first); ++i) {
        panels[first * depth + k * width + i] =
            Rounded(data[(first + i) * line_step + k * depth_step], compute_type);
      }
    }
  }
  return panels;
}

std::array<Column, kTileColumns> MultiplyPanels(const float* a, const float* b, int64_t depth) {
  std::array<Column, kTileColumns> sums = {};
  for (int64_t k = 0; k < depth; ++k, a += kTileRows, b += kTileColumns) {
    Column column;
    std::memcpy(&column, a, sizeof column);
    for (int64_t j = 0; j < kTileColumns; ++j) {
      const Column factor = b[j];
      sums[j] = __builtin_elementwise_fma(column, factor, sums[j]);
    }
  }
  return sums;
}

// One matrix of the batch. `c` and `bias` may be null.
void Multiply(const Product& p, Elements a, Elements b, Elements c, Elements bias, Elements d) {
  const Operation& how = p.operation;
  const std::vector<float> rows = Pack(a, p.a, !how.transposes_a, kTileRows, how.compute_type);
  const std::vector<float> columns = Pack(b, p.b, how.transposes_b, kTileColumns, how.compute_type);
  const int64_t depth = how.transposes_a ? p.a.rows : p.a.columns;
  for (int64_t top = 0; top < p.d.rows; top += kTileRows) {
    for (int64_t left = 0; left < p.d.columns; left += kTileColumns) {
      const int64_t half = p.rounds_partial_sums ? depth / 2 : 0;
      const auto first = MultiplyPanels(&rows[top * depth], &columns[left * depth], half);
      const auto rest = MultiplyPanels(&rows[top * depth + half * kTileRows],
                                       &columns[left * depth + half * kTileColumns], depth - half);
      for (int64_t j = left; j < std::min(left + kTileColumns, p.d.columns); ++j) {
        for (int64_t i = top; i < std::min(top + kTileRows, p.d.rows); ++i) {
          const float partial =
              Rounded(first[j - left][i - top], p.d.type == kFloat16 ? kFastF16 : kFastBf16);
          float value = p.alpha * (partial + rest[j - left][i - top]);
          if (c) value += p.beta * c[j * p.c.leading + i];
          d.Set(j * p.d.leading + i, bias ? value + bias[i] : value);
        }
      }
    }
  }
}

}  // namespace

Outcome Product::operator()(Memory& memory) const {
  const auto outside = [](const char* name) {
    return Outcome{kIllegalAddress, std::string("cublasLtMatmul: ") + name + " is out of bounds"};
  };
  const bool has_bias = operation.epilogue == kAddBias;
  const Elements a_data = Resolve(memory, a);
  const Elements b_data = Resolve(memory, b);
  const Elements c_data = beta != 0 ? Resolve(memory, c) : Elements();
  const Elements bias = has_bias ? Resolve(memory, operation.bias, d.type, d.rows) : Elements();
  const Elements d_data = Resolve(memory, d);
  uint8_t* scratch = memory.Resolve(workspace, workspace_bytes);
  if (!a_data) return outside("A");
  if (!b_data) return outside("B");
  if (!c_data && beta != 0) return outside("C");
  if (!d_data) return outside("D");
  if (!bias && has_bias) return outside("the bias");
  if (scratch == nullptr && workspace_bytes != 0) return outside("the workspace");
  std::fill_n(scratch, workspace_bytes, kGarbage);
  for (int64_t i = 0; i < d.batch; ++i) {
    Multiply(*this, a_data + i * a.batch_stride, b_data + i * b.batch_stride,
             c_data ? c_data + i * c.batch_stride : c_data, bias, d_data + i * d.batch_stride);
  }
  return {};
}

}  // namespace pliant::standin::blas
