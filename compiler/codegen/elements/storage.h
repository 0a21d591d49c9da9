// Reading and writing a tensor's elements. The stride along the lanes makes an access a scalar
// one, a contiguous one, or a gather or scatter.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_STORAGE_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_STORAGE_H_

#include "compiler/codegen/elements/coordinates.h"

namespace pliant::codegen {

// A whole row-major tensor, or a few of its rows.
struct Storage {
  mlir::Value base;
  // For rows: the tensor's first `row_rank` coordinates are known to be those of the current row,
  // which starts at element `row_offset`. Null for a whole tensor.
  shape::Expr row_offset;
  int64_t row_rank = 0;
  // Whether it is a matrix in the panel layout instead.
  bool panels = false;

  shape::Expr OffsetOf(const ir::Element& element, const ir::Indexing& indexing) const;

  // Both deal in the element's register type, and touch only the active lanes' memory.
  mlir::Value Load(Coordinates& at, const ir::Element& element) const;
  // A `run` of several is that element and the next ones, and fills the gaps between the lanes.
  void Store(Coordinates& at, const ir::Element& element, mlir::ValueRange run) const;
  // The element in its memory type.
  mlir::Value LoadBits(Coordinates& at, const ir::Element& element) const;
};

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_STORAGE_H_
