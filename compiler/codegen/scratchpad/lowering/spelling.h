// The instruction that computes an op of `arith` or `math`, on a scalar or on a tile.
#ifndef PLIANT_COMPILER_CODEGEN_SCRATCHPAD_LOWERING_SPELLING_H_
#define PLIANT_COMPILER_CODEGEN_SCRATCHPAD_LOWERING_SPELLING_H_

#include <string>

#include "absl/status/statusor.h"
#include "mlir/IR/Operation.h"

namespace pliant::codegen::scratchpad {

// Such as "i32". A bool is a byte.
std::string TypeName(mlir::Type type, bool is_signed = true);
int64_t BytesOf(mlir::Type type);

struct Spelling {
  std::string mnemonic;
  llvm::SmallVector<mlir::Value, 3> operands;  // The op's, in the instruction's order
};

absl::StatusOr<Spelling> Spell(mlir::Operation* op);
// The refusal of an op that the chip has nothing for.
absl::Status Lacks(mlir::Operation* op);

}  // namespace pliant::codegen::scratchpad

#endif  // PLIANT_COMPILER_CODEGEN_SCRATCHPAD_LOWERING_SPELLING_H_
