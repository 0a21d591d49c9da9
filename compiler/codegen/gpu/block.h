// What a schedule has to emit the work of one block of threads with.
//
// Every thread must reach each barrier and shuffle, so those stay out of loops and branches that
// differ among threads. Some OpenCL drivers need that of the whole block, and not only of a warp.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_BLOCK_H_
#define PLIANT_COMPILER_CODEGEN_GPU_BLOCK_H_

#include <cstdint>

#include "compiler/codegen/elements/arithmetic.h"
#include "compiler/codegen/elements/emitter.h"
#include "compiler/codegen/elements/layout.h"
#include "ral/gpu_kernel_abi.h"

namespace pliant::codegen::gpu {

inline constexpr int64_t kThreads = PLIANT_GPU_BLOCK_THREADS;
inline constexpr int64_t kWarp = PLIANT_GPU_WARP_THREADS;

struct Block {
  // Shared memory. The address is emitted where this is called.
  mlir::Value ReserveShared(shape::Expr elements, ir::DType dtype);
  mlir::Value ReserveShared(int64_t elements, ir::DType dtype);
  mlir::Value InWorkspace(shape::Expr offset);

  // This block's position among `extents`, whose product is the launch's number of items.
  ir::Index ItemIn(llvm::ArrayRef<shape::Expr> extents);
  // thread / divisor, and thread % divisor.
  mlir::Value ThreadOver(int64_t divisor) { return b.Apply(Binary::kDivU, thread, divisor); }
  mlir::Value ThreadWithin(int64_t divisor) { return b.Apply(Binary::kRemU, thread, divisor); }

  // Runs `body` in one thread for each position below `count`. Returns the number of blocks.
  shape::Expr ForEachPosition(shape::Expr count, llvm::function_ref<void(shape::Expr)> body);

  // Emits `then` in a scope of its own, for the threads in which `condition` holds.
  void If(mlir::Value condition, llvm::function_ref<void()> then);
  // The same, giving `otherwise` in the other threads.
  mlir::Value If(mlir::Value condition, llvm::function_ref<mlir::Value()> then,
                 mlir::Value otherwise);
  // Combines `term` at `first`, `first` + `step` and so on below `end`, in this thread alone.
  mlir::Value Accumulate(const Reducer& reducer, shape::Expr variable, mlir::Value first,
                         mlir::Value end, int64_t step, llvm::function_ref<mlir::Value()> term);

  void Barrier();
  // Gives each thread the total of its group of `width` consecutive threads: a power of two up to a
  // warp, or the whole block. The latter must not be in a loop.
  mlir::Value CombineThreads(const Reducer& reducer, mlir::Value x, int64_t width);

  Builder& b;
  Coordinates& at;
  ir::Indexing& indexing;
  Emitter& emitter;
  mlir::Value item, thread, shared, workspace;
  Layout shared_layout;
};

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_BLOCK_H_
