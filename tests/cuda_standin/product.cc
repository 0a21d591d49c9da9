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

float* Resolve(Memory& memory, uint64_t address, __int128_t elements) {
  if (elements > Memory::kMostBytes) return nullptr;
  return reinterpret_cast<float*>(memory.Resolve(address, elements * sizeof(float)));
}

float* Resolve(Memory& memory, const Matrix& m) {
  return Resolve(
      memory, m.address,
      __int128_t{m.batch - 1} * m.batch_stride + __int128_t{m.columns - 1} * m.leading + m.rows);
}

// Rounds the rows of a matrix, or else its columns, and interleaves them in panels of `width`.
std::vector<float> Pack(const float* data, const Layout& layout, bool takes_rows, int64_t width,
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
void Multiply(const Product& p, const float* a, const float* b, const float* c, const float* bias,
              float* d) {
  const Operation& how = p.operation;
  const std::vector<float> rows = Pack(a, p.a, !how.transposes_a, kTileRows, how.compute_type);
  const std::vector<float> columns = Pack(b, p.b, how.transposes_b, kTileColumns, how.compute_type);
  const int64_t depth = how.transposes_a ? p.a.rows : p.a.columns;
  for (int64_t top = 0; top < p.d.rows; top += kTileRows) {
    for (int64_t left = 0; left < p.d.columns; left += kTileColumns) {
      const auto sums = MultiplyPanels(&rows[top * depth], &columns[left * depth], depth);
      for (int64_t j = left; j < std::min(left + kTileColumns, p.d.columns); ++j) {
        for (int64_t i = top; i < std::min(top + kTileRows, p.d.rows); ++i) {
          float value = p.alpha * sums[j - left][i - top];
          if (c != nullptr) value += p.beta * c[j * p.c.leading + i];
          d[j * p.d.leading + i] = bias != nullptr ? value + bias[i] : value;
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
  const float* a_data = Resolve(memory, a);
  const float* b_data = Resolve(memory, b);
  const float* c_data = beta != 0 ? Resolve(memory, c) : nullptr;
  const float* bias = has_bias ? Resolve(memory, operation.bias, d.rows) : nullptr;
  float* d_data = Resolve(memory, d);
  uint8_t* scratch = memory.Resolve(workspace, workspace_bytes);
  if (a_data == nullptr) return outside("A");
  if (b_data == nullptr) return outside("B");
  if (c_data == nullptr && beta != 0) return outside("C");
  if (d_data == nullptr) return outside("D");
  if (bias == nullptr && has_bias) return outside("the bias");
  if (scratch == nullptr && workspace_bytes != 0) return outside("the workspace");
  std::fill_n(scratch, workspace_bytes, kGarbage);
  for (int64_t i = 0; i < d.batch; ++i) {
    Multiply(*this, a_data + i * a.batch_stride, b_data + i * b.batch_stride,
             c_data ? c_data + i * c.batch_stride : nullptr, bias, d_data + i * d.batch_stride);
  }
  return {};
}

}  // namespace pliant::standin::blas
