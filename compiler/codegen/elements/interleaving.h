// Loads and stores whose lanes lie a few elements apart, as whole vectors and shuffles. On a CPU
// that is several times as fast as a gather or a scatter.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_INTERLEAVING_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_INTERLEAVING_H_

#include <cstdint>

#include "compiler/codegen/elements/builder.h"

namespace pliant::codegen {

inline constexpr int64_t kMostInterleaved = 4;

inline bool IsShortStride(int64_t stride) {
  return stride >= -kMostInterleaved && stride <= kMostInterleaved;
}

// Lane l is the element at `first` + l * stride. `mask` may be null. Reads nothing beyond the
// elements of the active lanes.
mlir::Value LoadStrided(Builder& b, mlir::Type element, mlir::Value first, int64_t stride,
                        mlir::Value mask);

// Puts lane l of vector v at `first` + l * vectors.size() + v.
void StoreInterleaved(Builder& b, mlir::ValueRange vectors, mlir::Value first, mlir::Value mask);

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_INTERLEAVING_H_
