// How much a model may ask of the compiler. Each limit is far above what real models need, and
// docs/reference/limits.md lists them all.
#ifndef PLIANT_COMPILER_LIMITS_H_
#define PLIANT_COMPILER_LIMITS_H_

#include <cstdint>

namespace pliant {

inline constexpr int kMaxSubgraphNesting = 24;
inline constexpr int kMaxFunctionNesting = 64;
// Those of subgraphs, and of each call of a function, included.
inline constexpr int64_t kMaxNodes = 200'000;
// The most inputs, and the most outputs, of one node and of the model.
inline constexpr int kMaxOperands = 8192;
inline constexpr int kMaxRank = 32;
// The longest list of sizes or axes that an op may take.
inline constexpr int64_t kMaxListLength = 4096;

// The most distinct subexpressions in a dim, or in an integer that is computed from dims.
inline constexpr int kMaxExpressionParts = 256;

// The steps of shape_analysis/cost.h that importing may take. The second is for each node.
inline constexpr int64_t kImportSteps = 5'000'000;
inline constexpr int64_t kImportStepsPerNode = 500;
// So many of the nodes may each take this many more, as one whose sizes have long formulas does.
inline constexpr int64_t kCostlyNodes = 1000;
inline constexpr int64_t kImportStepsPerCostlyNode = 20'000;

// The elements that constant folding may compute in all. The second is for each stored element.
// Whatever is left is computed at run time.
inline constexpr int64_t kFoldedElements = int64_t{1} << 24;
inline constexpr int64_t kFoldedElementsPerStored = 16;

// For each target: the operations of all distinct kernels before LLVM has seen them, and the steps
// that their index arithmetic may take.
inline constexpr int64_t kMaxGeneratedOps = 400'000;
inline constexpr int64_t kCodegenSteps = 30'000'000;

// How many times over the tensors may cover a file of external data. Identical ranges count once.
inline constexpr int kMaxExternalDataOverlap = 4;

}  // namespace pliant

#endif  // PLIANT_COMPILER_LIMITS_H_
