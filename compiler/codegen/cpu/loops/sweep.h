// Vector loops: an unmasked main loop and one masked tail, with accumulators.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_LOOPS_SWEEP_H_
#define PLIANT_COMPILER_CODEGEN_CPU_LOOPS_SWEEP_H_

#include <optional>

#include "compiler/codegen/elements/access_patterns.h"
#include "compiler/codegen/elements/arithmetic.h"
#include "compiler/codegen/elements/coordinates.h"
#include "fusion/reads.h"

namespace pliant::codegen::cpu {

// A loop's body, run with lanes bound. It returns a term for each reducer.
using LaneBody = llvm::function_ref<Values()>;

struct LaneLoop {
  // Runs along the lanes, over some of [0, extent).
  shape::Expr variable;
  shape::Expr extent;
  llvm::ArrayRef<Reducer> reducers;
  // Interleaved copies of the body, each with its own accumulators, hide its latency. At most 4.
  int copies = 1;
};

// Of a loop body that computes some values, up to the stages and reductions that it reads.
struct LoopCost {
  int64_t instructions = 0;
  bool branches = false;
};
LoopCost CostOf(mlir::ValueRange values);

// A short loop body that streams through memory gains nothing from copies.
enum class Traffic { kInCache, kStreaming };

// How many copies of a loop body that computes `values` keep the CPU busy.
int CopiesFor(mlir::ValueRange values, Traffic traffic);

// Covers [begin, end). `begin` is a multiple of 64, and so is `end` unless it is the extent.
// Returns each reducer's accumulator, as a vector.
Values ForLanes(Coordinates& at, const LaneLoop& loop, mlir::Value begin, mlir::Value end,
                LaneBody body);

struct BlockRange {
  mlir::Value begin, end;
};

// Runs `body` over the blocks in `range`, or all, and returns each reducer's total. Each block is
// summed by itself first, so the order of a sum depends on shapes alone.
Values Sweep(Coordinates& at, const Space& space, std::optional<BlockRange> range,
             llvm::ArrayRef<Reducer> reducers, int copies, LaneBody body);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_LOOPS_SWEEP_H_
