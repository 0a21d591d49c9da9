#include "compiler/plan/weights.h"

#include <malloc.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string>
#include <utility>

#include "ir/panels.h"
#include "llvm/Support/MathExtras.h"
#include "ral/kernel_abi.h"

namespace pliant::plan {
namespace {

using ir::kPanelWidth;

// Here and below, `panels` starts as zeros. A band of rows at a time keeps both sides' accesses
// long.
template <int64_t Bytes, int64_t Group>
void PackRows(const char* matrix, int64_t rows, int64_t columns, int64_t panel_bytes,
              char* panels) {
  constexpr int64_t kBand = 32;
  for (int64_t top = 0; top < rows; top += kBand) {
    for (int64_t left = 0; left < columns; left += kPanelWidth) {
      const int64_t count = std::min(kPanelWidth, columns - left);
      char* panel = panels + left / kPanelWidth * panel_bytes;
      for (int64_t row = top; row < std::min(top + kBand, rows); ++row) {
        const char* from = matrix + (row * columns + left) * Bytes;
        char* to = panel + (row / Group * Group * kPanelWidth + row % Group) * Bytes;
        if constexpr (Group == 1) {
          std::memcpy(to, from, count * Bytes);
        } else {
          for (int64_t j = 0; j < count; ++j)
            std::memcpy(to + j * Group * Bytes, from + j * Bytes, Bytes);
        }
      }
    }
  }
}

// Moves each of the four nibbles of `half` to the low half of a byte of its own.
uint32_t Spread(uint32_t half) {
  half = (half | half << 8) & 0x00ff00ffU;
  return (half | half << 4) & 0x0f0f0f0fU;
}

void PackNibbleColumns(llvm::StringRef matrix, int64_t rows, int64_t columns, char* panels) {
  const int64_t group = ir::RowsInGroup(ir::DType::kU4);
  const int64_t panel_bytes = ir::PanelBytes(ir::DType::kU4, rows);
  for (int64_t column = 0; column < columns; ++column) {
    const char* from = matrix.begin() + column * (std::ssize(matrix) / columns);
    char* to =
        panels + column / kPanelWidth * panel_bytes + column % kPanelWidth * sizeof(uint32_t);
    for (int64_t left = rows; left > 0; left -= group) {
      uint32_t nibbles = 0;
      if (left >= group) {
        std::memcpy(&nibbles, from, sizeof(nibbles));
      } else {
        std::memcpy(&nibbles, from, llvm::divideCeil(left, 2));
        nibbles &= (1U << 4 * left) - 1;
      }
      const uint32_t packed = Spread(nibbles & 0xffffU) | Spread(nibbles >> 16) << 4;
      std::memcpy(to, &packed, sizeof(packed));
      from += sizeof(nibbles);
      to += kPanelWidth * sizeof(packed);
    }
  }
}

void Pack(const proto::Weight& weight, llvm::StringRef matrix, char* panels) {
  const auto dtype = static_cast<ir::DType>(weight.dtype());
  const int64_t rows = weight.dims(0);
  if (dtype == ir::DType::kU4) return PackNibbleColumns(matrix, rows, weight.dims(1), panels);
  const int64_t group = ir::RowsInGroup(dtype);
  const auto pack = group == 4                 ? PackRows<1, 4>
                    : group == 2               ? PackRows<2, 2>
                    : dtype == ir::DType::kF16 ? PackRows<2, 1>
                                               : PackRows<4, 1>;
  pack(matrix.begin(), rows, weight.dims(1), ir::PanelBytes(dtype, rows), panels);
}

}  // namespace

uint32_t WeightTable::Add(ir::ConstantOp constant) {
  return Add(constant.getData(), constant.getType(), constant.getPacked(), constant.getPacked());
}

uint32_t WeightTable::AddDefault(ir::DataAttr data, ir::TensorType type) {
  return Add(data, type, /*packed=*/false, /*keeps_dims=*/true);
}

uint32_t WeightTable::Add(ir::DataAttr data, ir::TensorType type, bool packed, bool keeps_dims) {
  const auto [entry, added] =
      positions_.try_emplace({data, keeps_dims ? type : mlir::Type(), packed}, data_.size());
  if (!added) return entry->second;
  data_.push_back(data.getBytes());
  const std::vector<int64_t> dims = *type.staticDims();
  proto::Weight& weight = *program_.add_weights();
  weight.set_dtype(static_cast<proto::DType>(type.getDtype()));
  weight.mutable_dims()->Add(dims.begin(), dims.end());
  weight.set_layout(packed ? proto::Weight::PANELS_16 : proto::Weight::ROW_MAJOR);
  weight.set_bytes(packed ? llvm::divideCeil(dims[1], kPanelWidth) *
                                ir::PanelBytes(type.getDtype(), dims[0])
                          : data.getBytes().view().size());
  return entry->second;
}

std::vector<ir::Bytes> WeightTable::LayOut() {
  uint64_t end = 0;
  for (proto::Weight::Layout layout : {proto::Weight::PANELS_16, proto::Weight::ROW_MAJOR}) {
    for (proto::Weight& weight : *program_.mutable_weights()) {
      if (weight.layout() != layout) continue;
      weight.set_offset(llvm::alignTo(end, PLIANT_BUFFER_ALIGNMENT));
      end = weight.offset() + weight.bytes();
    }
  }
  return std::move(data_);
}

proto::Artifact Assemble(PlannedModel model) {
  constexpr size_t kBytesBetweenTrims = 64 << 20;
  const auto& weights = model.program.weights();
  const auto end_of = [&](int i) { return weights[i].offset() + weights[i].bytes(); };
  std::vector<int> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  llvm::sort(order, [&](int a, int b) { return end_of(a) < end_of(b); });

  std::string bytes;
  if (!order.empty()) bytes.reserve(end_of(order.back()));  // Takes no memory until it is written.
  size_t next_trim = kBytesBetweenTrims;
  for (int i : order) {
    const proto::Weight& weight = weights[i];
    if (end_of(i) >= next_trim) {
      malloc_trim(0);  // The allocator keeps what is freed in the middle of its heap.
      next_trim = end_of(i) + kBytesBetweenTrims;
    }
    const ir::Bytes source = std::move(model.elements[i]);
    const llvm::StringRef elements = source.view();
    bytes.resize(end_of(i));
    if (weight.layout() == proto::Weight::PANELS_16) {
      Pack(weight, elements, bytes.data() + weight.offset());
    } else {
      std::copy(elements.begin(), elements.end(), bytes.data() + weight.offset());
    }
  }
  return {std::move(model.program), std::move(bytes)};
}

}  // namespace pliant::plan
