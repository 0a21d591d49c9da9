// A softmax that takes a row's scores a chunk at a time.
//
// The weights of each chunk are divided by the sum so far, and what earlier weights gave is scaled
// down to match. So the running result is always an average of values, and overflows no sooner than
// they do.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_ATTENTION_ONLINE_SOFTMAX_H_
#define PLIANT_COMPILER_CODEGEN_CPU_ATTENTION_ONLINE_SOFTMAX_H_

#include "compiler/codegen/attention.h"
#include "compiler/codegen/cpu/loops/sweep.h"
#include "compiler/codegen/version_builder.h"

namespace pliant::codegen::cpu {

// What is known of a row after some of its keys.
struct Seen {
  mlir::Value maximum;
  mlir::Value total;  // Of exp(score - maximum)
};

// The scores of the keys in [first, end), which `keys` runs along. `scores` and `weights` are where
// those of the first are, and may be one place. The weights fill whole vectors.
struct Chunk {
  LaneLoop keys;
  mlir::Value first, end;
  mlir::Value scores, weights;
  ir::DType weight_dtype = ir::DType::kF32;
};

class OnlineSoftmax {
 public:
  OnlineSoftmax(Body& body, Attention::Zeroed zeroed) : body_(body), b_(body.b), zeroed_(zeroed) {}

  Seen Nothing() const;
  // Writes the chunk's weights, and updates `seen`. Returns the factor for what the earlier ones
  // gave.
  mlir::Value Add(const Chunk& chunk, mlir::Value is_last, Seen& seen) const;

  // The next two join chunks that were taken apart. This is `part`'s share of a total with
  // `maximum`.
  mlir::Value TotalUnder(const Seen& part, mlir::Value maximum) const;
  // `power` over `total`. A row that sees no key is NaN only if `is_last`, and the graph leaves it
  // so.
  mlir::Value Weight(mlir::Value power, mlir::Value total, mlir::Value is_last) const;

 private:
  mlir::Value Power(mlir::Value score, mlir::Value maximum) const;

  Body& body_;
  Builder& b_;
  const Attention::Zeroed zeroed_;
};

inline constexpr Reducer kGreatestScore = {ir::ReduceKind::kMax, ir::DType::kF32};

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_ATTENTION_ONLINE_SOFTMAX_H_
