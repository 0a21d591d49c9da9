#include "compiler/plan/weights.h"

#include <malloc.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string>
#include <utility>

#include "compiler/codegen/kernel.h"
#include "llvm/Support/MathExtras.h"
#include "ral/kernel_abi.h"

namespace pliant::plan {
namespace {

constexpr int64_t kPanelRowBytes = ir::kPanelWidth * sizeof(float);

// `panels` starts as zeros. A band of rows at a time keeps both sides' accesses long.
void Pack(const char* matrix, int64_t rows, int64_t columns, char* panels) {
  constexpr int64_t kBand = 32;
  const int64_t row_bytes = columns * sizeof(float);
  for (int64_t top = 0; top < rows; top += kBand) {
    for (int64_t left = 0; left < row_bytes; left += kPanelRowBytes) {
      const int64_t bytes = std::min(kPanelRowBytes, row_bytes - left);
      for (int64_t row = top; row < std::min(top + kBand, rows); ++row) {
        std::memcpy(panels + left * rows + row * kPanelRowBytes, matrix + row * row_bytes + left,
                    bytes);
      }
    }
  }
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
  weight.set_dtype(static_cast<proto::DType>(data.getDtype()));
  weight.mutable_dims()->Add(dims.begin(), dims.end());
  weight.set_layout(packed ? proto::Weight::PANELS_16 : proto::Weight::ROW_MAJOR);
  weight.set_bytes(packed ? llvm::alignTo(dims[1], ir::kPanelWidth) * dims[0] * sizeof(float)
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
      Pack(elements.begin(), weight.dims(0), weight.dims(1), bytes.data() + weight.offset());
    } else {
      std::copy(elements.begin(), elements.end(), bytes.data() + weight.offset());
    }
  }
  return {std::move(model.program), std::move(bytes)};
}

}  // namespace pliant::plan
