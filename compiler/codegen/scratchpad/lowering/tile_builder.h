// Emits the work on tiles that stands for one sp.each.
//
// A value need not fill a whole tile. One that is the same in each row, as a bias is, takes one
// row, and its row stride is 0. An i64 or an address is kept as a sum of such parts for as long as
// it can be, since a DMA takes those as they are.
#ifndef PLIANT_COMPILER_CODEGEN_SCRATCHPAD_LOWERING_TILE_BUILDER_H_
#define PLIANT_COMPILER_CODEGEN_SCRATCHPAD_LOWERING_TILE_BUILDER_H_

#include <array>
#include <string>

#include "compiler/codegen/scratchpad/ops.h"
#include "llvm/ADT/DenseSet.h"
#include "mlir/IR/Builders.h"

namespace pliant::codegen::scratchpad {

// The axes along which something varies, as bits.
using Axes = unsigned;
inline constexpr Axes kRows = 1;
inline constexpr Axes kColumns = 2;

// A scalar or a view. Null stands for no mask.
struct Operand {
  bool is_tile() const { return mlir::isa<TileType>(value.getType()); }

  mlir::Value value;
  Axes axes = 0;
};

// What a value of an element's code is over the whole tile: the sum of the fields that are not
// null.
struct Spread {
  Spread() = default;
  explicit Spread(Operand operand) : whole(operand) {
    (operand.is_tile() ? tiles[operand.axes] : scalar) = operand.value;
  }

  bool has_tiles() const {
    return llvm::any_of(tiles, [](mlir::Value tile) { return tile != nullptr; });
  }
  bool is_scalar() const { return !has_tiles() && !row_step && !column_step; }

  mlir::Value memory;  // For an address
  mlir::Value scalar;
  mlir::Value row_step, column_step;  // Scalars, times the row and the column
  std::array<mlir::Value, 4> tiles;   // By their axes
  Operand whole;                      // The sum, once it has been computed
};

class TileBuilder {
 public:
  // Emits before `each`.
  explicit TileBuilder(EachOp each);
  TileBuilder(const TileBuilder&) = delete;
  // Removes the work whose results nothing has read.
  ~TileBuilder();

  // Scalar code goes before all the work of the same block, so any work may use it.
  mlir::OpBuilder& scalars() { return scalars_; }
  template <typename Op>
  mlir::Value Scalar(auto... operands) {
    return scalars_.createOrFold<Op>(each_.getLoc(), operands...);
  }
  mlir::Value Int(int64_t value, unsigned bits = 64);
  // The axes that may have several elements.
  Axes all_axes() const;

  // Has `body` emit into a loop of the scalar unit's, and gives it the loop's variable.
  void For(mlir::Value begin, mlir::Value end, mlir::Value step,
           llvm::function_ref<void(mlir::Value)> body);

  Operand NewTile(mlir::Type type, Axes axes);
  // Of the vector unit, into `to`, or into a new tile of `type`.
  void Emit(const std::string& mnemonic, Operand to, llvm::ArrayRef<Operand> operands);
  Operand Compute(const std::string& mnemonic, mlir::Type type, llvm::ArrayRef<Operand> operands);

  // These three are for an i64, and the first also for an address.
  Spread Add(Spread x, const Spread& y);
  Spread Scale(Spread x, mlir::Value factor);
  Operand Whole(Spread& x);

  Operand Load(Spread address, mlir::Type type, Operand mask);
  void Store(Operand value, mlir::Type type, Spread address, Operand mask);
  // Combines each row of `value` into the element at `address`.
  void Fold(const std::string& mnemonic, Operand value, Spread address);
  void Report(Operand mask, Operand value, int64_t field);

 private:
  // One side of a transfer that may have a mask and offsets.
  struct Access {
    Operand view;  // With the axes of all that follows
    llvm::SmallVector<Operand> extras;
  };

  template <typename Op>
  void Issue(const std::string& kind, Axes axes, llvm::ArrayRef<Operand> operands);
  Access AccessAt(Spread address, Operand mask);
  bool TryRedirect(Operand value, const Access& to);

  EachOp each_;
  mlir::OpBuilder scalars_, work_;
  llvm::SmallVector<mlir::Operation*> issued_;
  llvm::DenseSet<mlir::Value>
      own_;  // The tiles that one instruction has written, and no other will
};

}  // namespace pliant::codegen::scratchpad

#endif  // PLIANT_COMPILER_CODEGEN_SCRATCHPAD_LOWERING_TILE_BUILDER_H_
