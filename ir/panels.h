// The panel layout of a packed weight, which is the same for every CPU.
//
// A [K, N] matrix lies as [panels][groups][16 columns][rows of a group]. A group holds the rows
// that one lane of a dot-product instruction takes, so a panel's group is one cache line:
//
//   i8, K = 8:   k0 k1 k2 k3 of column 0, of column 1, ... of column 15;   k4 k5 k6 k7 of column 0,
//   ...
//
// proto/model.proto has the exact format.
#ifndef PLIANT_IR_PANELS_H_
#define PLIANT_IR_PANELS_H_

#include <algorithm>
#include <cstdint>

#include "ir/dialect.h"
#include "llvm/Support/MathExtras.h"

namespace pliant::ir {

// The columns in a panel. A matmul reads several panels side by side, and one core gets a third
// more from memory in four streams than in one.
inline constexpr int64_t kPanelWidth = 16;

// An f16 is widened a whole vector at a time, so its rows stay apart.
inline int64_t RowsInGroup(DType dtype) { return dtype == DType::kF16 ? 1 : 32 / BitWidth(dtype); }

// Of one column in one group.
inline int64_t BytesInGroup(DType dtype) { return RowsInGroup(dtype) * BitWidth(dtype) / 8; }

// The groups of a matrix with so many rows. Tile instructions read 16 groups at once.
inline int64_t GroupCount(DType dtype, int64_t rows) {
  const int64_t group = RowsInGroup(dtype);
  return group == 1 ? rows : llvm::alignTo(llvm::divideCeil(rows, group), 16);
}

inline int64_t PanelBytes(DType dtype, int64_t rows) {
  return GroupCount(dtype, rows) * kPanelWidth * BytesInGroup(dtype);
}

// Whether the panels of such a matrix take little more memory than its elements.
inline bool FillsPanels(DType dtype, int64_t rows, int64_t columns) {
  constexpr int64_t kNegligibleBytes = 64 << 10;
  const int64_t own = rows * columns * BitWidth(dtype) / 8;
  const int64_t packed = llvm::divideCeil(columns, kPanelWidth) * PanelBytes(dtype, rows);
  return packed - own <= std::max(kNegligibleBytes, own / 8);
}

// A run is some consecutive groups of a panel of i8 whose products with any u8 can be summed in 16
// bits, with two sums for each column: one takes the first two rows of each group, and one the last
// two. That is so if the positive weights of each sum add up to at most this, and the negative ones
// to at least minus this, since 128 * 255 < 2^15.
inline constexpr int64_t kWeightOfRun = 128;

}  // namespace pliant::ir

#endif  // PLIANT_IR_PANELS_H_
