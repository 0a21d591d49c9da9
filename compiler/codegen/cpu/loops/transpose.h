// Moving lanes from one axis to another through square tiles, where a gather would be slower.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_LOOPS_TRANSPOSE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_LOOPS_TRANSPOSE_H_

#include <functional>

#include "compiler/codegen/version_builder.h"

namespace pliant::codegen::cpu {

// One side of a tile: as many values or groups of `variable` from `first` as there are lanes,
// below `extent`.
struct TileSide {
  shape::Expr variable;
  shape::Expr extent;
  mlir::Value first;
};

struct TileElements {
  ir::DType dtype;
  // So many that are consecutive along `read` stay together, as one wider element.
  int64_t group;
  // Gives them for the current lanes, as memory holds them.
  std::function<mlir::Value()> compute;
};

// Computes the elements with the lanes along `read`, and writes a vector along `written` for each
// group along `read`, `stride` groups apart. A whole tile is written, with zeros past the extents.
void EmitTransposedTile(Body& body, const TileElements& elements, const TileSide& read,
                        const TileSide& written, mlir::Value destination, int64_t stride);

// Lane i of the result combines all the lanes of the i-th vector at `vectors`.
mlir::Value CombineEachVector(Builder& b, mlir::Value vectors, mlir::Type element, Binary op);

// A loop's one result, seen with `dims`, is better computed along `axis` than along the innermost.
struct Transposition {
  shape::Dims dims;
  int64_t axis;
};
std::optional<Transposition> FindTransposition(ir::FusionOp fusion, ir::Indexing& indexing);

void AddTranspose(VersionBuilder& version, mlir::Value value, const Transposition& transposition);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_LOOPS_TRANSPOSE_H_
