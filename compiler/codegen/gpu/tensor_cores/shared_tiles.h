// The shared memory around tensor cores: operands on their way in, and sums on their way out.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_TENSOR_CORES_SHARED_TILES_H_
#define PLIANT_COMPILER_CODEGEN_GPU_TENSOR_CORES_SHARED_TILES_H_

#include "compiler/codegen/gpu/schedules/sum_tile.h"
#include "compiler/codegen/gpu/tensor_cores/fragments.h"

namespace pliant::codegen::gpu {

// Some lines of one operand, and some steps along K of each. A line is a row of the left operand,
// or a column of the right one. The caller gives the memory, which is aligned to 16 bytes.
class OperandTile {
 public:
  enum class Side { kLeft, kRight };

  // `lines` and `steps` are whole fragments. `matrix` counts through the matmul's batch.
  OperandTile(Block& block, const Instruction& instruction, ir::MatmulOp matmul, Side side,
              shape::Expr matrix, int64_t lines, int64_t steps);

  int64_t bytes() const { return outer().size * stride(); }

  // The whole block starts to fill `place`, with zeros past the operand's ends. For fragments, what
  // lies in memory as the instruction takes it is copied with cp.async. The rest passes through
  // registers.
  void Fetch(mlir::Value place, mlir::Value first_line, mlir::Value first_step);

  // Whether neighbouring lines are neighbours in the tile, which only 16-bit ones can be.
  bool is_transposed() const { return transposed_; }
  // The bytes from one line to the next, or if it is transposed from one step to the next.
  int64_t stride() const;
  mlir::Value At(mlir::Value place, mlir::Value line, mlir::Value step) const;

  // The fragments of kFragmentLines lines, in the order that MultiplySquare takes.
  Values Fragments(mlir::Value place, Number line, Number step) const;

 private:
  struct Axis {
    shape::Expr variable, extent;
    int64_t size = 0;  // In the tile
  };

  const Axis& inner() const { return transposed_ ? lines_ : steps_; }
  const Axis& outer() const { return transposed_ ? steps_ : lines_; }

  Block& block_;
  const Instruction& instruction_;
  const Side side_;
  const ir::DType dtype_;
  ir::Element element_;
  Axis lines_, steps_;
  bool lies_by_steps_ = false;  // In global memory, neighbouring lines are neighbours.
  bool transposed_ = false;     // So they are here too, which ldmatrix allows for 16 bits.
};

// Waits for all that has been fetched, by any thread.
void AwaitFetches(Block& block);

// A loop over slices of operands, which fetches the next ones while it computes.
struct Pipeline {
  // How many slices are in shared memory at once, and the bytes of each.
  int64_t stages, stage_bytes;
  // Slices start at `begin`, `begin` + `step` and so on below `end`.
  mlir::Value begin, end;
  int64_t step;

  int64_t bytes() const { return stages * stage_bytes; }

  // `compute` is given what it returned for the slice before. Afterwards `memory` is free again.
  using Fetch = llvm::function_ref<void(mlir::Value place, mlir::Value first)>;
  using Compute =
      llvm::function_ref<Values(mlir::Value place, mlir::Value first, mlir::ValueRange carried)>;
  Values Run(Block& block, mlir::Value memory, mlir::ValueRange carried, Fetch fetch,
             Compute compute) const;
};

// A warp puts a square of sums into `tile`.
void PutSquare(Block& block, const SumTile& tile, mlir::Value memory, Number part, Number row,
               Number column, mlir::ValueRange sums);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_TENSOR_CORES_SHARED_TILES_H_
