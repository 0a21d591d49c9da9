// The elements of a user's kernel's blocks: what each is at one point of a loop, and the zones in
// which a loop needs no masks.
#ifndef PLIANT_COMPILER_CODEGEN_PROGRAMS_ELEMENTS_H_
#define PLIANT_COMPILER_CODEGEN_PROGRAMS_ELEMENTS_H_

#include "compiler/codegen/programs/block_plan.h"
#include "compiler/codegen/programs/forms.h"
#include "compiler/codegen/programs/team.h"

namespace pliant::codegen::programs {

// What a program has, at the place where its code is being emitted.
struct Frame {
  Frame(Builder& builder, const BlockPlan& blocks, mlir::Value own_memory)
      : b(builder), plan(blocks), memory(own_memory), forms(builder, registers) {}

  mlir::Value AddressOf(int64_t place) const { return b.Offset(memory, place); }
  // Once a check has failed, the program goes on to its end without touching an array.
  mlir::Value IsSound() const { return b.Equal(b.Load(b.IntType(32), failed), 0); }

  Builder& b;
  const BlockPlan& plan;
  mlir::Value memory;
  mlir::Value failed;  // The address of an i32
  // Of the scalars, and for the arrays their addresses.
  llvm::DenseMap<mlir::Value, mlir::Value> registers;
  Forms forms;
};

// A row and a column, which are null for 0, and the axis along which the lanes run from there.
struct Position {
  std::array<mlir::Value, 2> index;
  int lane_axis = -1;
};

// Emits the elements at one point. Every access has been checked, so none is checked here.
class Elements {
 public:
  Elements(Frame& frame, const Position& position, Zone zone)
      : frame_(frame), b_(frame.b), position_(position), zone_(zone) {}

  mlir::Value Use(mlir::Value block) { return Use(block, position_); }
  // Computes the element even if the block is kept.
  mlir::Value Compute(mlir::Value block) { return Compute(block, position_); }
  // From now on, that is the block's element here.
  void Remember(mlir::Value block, mlir::Value element) {
    known_[KeyOf(block, position_)] = element;
  }

  // The element of a block like `like` that lies at `address`.
  mlir::Value Read(mlir::Value like, mlir::Value address) { return Read(like, address, position_); }
  // Writes `element`, of `dtype`, to its place in a block like `like` that lies at `address`.
  void Write(mlir::Value element, ir::DType dtype, mlir::Value like, mlir::Value address);
  void Store(pk::StoreOp store);

 private:
  using Key = std::tuple<mlir::Value, mlir::Value, mlir::Value, int>;
  static Key KeyOf(mlir::Value block, const Position& at) {
    return {block, at.index[0], at.index[1], at.lane_axis};
  }

  mlir::Value Use(mlir::Value block, const Position& at);
  mlir::Value Compute(mlir::Value block, const Position& at);
  mlir::Value Read(mlir::Value like, mlir::Value address, const Position& at);
  // A vector if the lanes' elements do not follow each other.
  mlir::Value AddressIn(mlir::Value address, mlir::Value like, ir::DType dtype, const Position& at);
  mlir::Value Load(pk::LoadOp load);
  // The lanes that an access touches. Null for all, and absent for none.
  std::optional<mlir::Value> ActiveLanes(const pk::Access& access);
  // Gives `use` the address of the first lane's element, or a vector of them all.
  Values AtAddresses(const pk::Access& access, llvm::function_ref<Values(mlir::Value)> use);

  Frame& frame_;
  Builder& b_;
  const Position position_;
  const Zone zone_;
  llvm::DenseMap<Key, mlir::Value> known_;
};

// A loop over the shape of `like`. At each point it computes the kept blocks `written`, and then
// calls `action`, which may use `roots` and make `store`. It refers to its arguments.
Sweep SweepOver(Frame& frame, mlir::Value like, llvm::ArrayRef<mlir::Value> written,
                mlir::ValueRange roots, std::function<mlir::Value(Elements&)> action,
                pk::StoreOp store = {});

// Whether the rows of a sweep over `like` are those of the block, and not its one column.
inline bool SweepsAlongRows(mlir::Value like) { return pk::ExtentsOf(like)[1] > 1; }

}  // namespace pliant::codegen::programs

#endif  // PLIANT_COMPILER_CODEGEN_PROGRAMS_ELEMENTS_H_
