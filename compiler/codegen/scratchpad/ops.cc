#include "compiler/codegen/scratchpad/ops.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "ral/scratchpad/instructions.h"

// clang-format off
#include "compiler/codegen/scratchpad/dialect.cc.inc"
#include "compiler/codegen/scratchpad/enums.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/codegen/scratchpad/types.cc.inc"
#define GET_OP_CLASSES
#include "compiler/codegen/scratchpad/ops.cc.inc"
// clang-format on

namespace pliant::codegen::scratchpad {
namespace {

namespace flat = ral::scratchpad;
using mlir::LogicalResult;

static_assert(static_cast<int>(Space::kC) == static_cast<int>(flat::Space::kC));
static_assert(static_cast<int>(Queue::kVector) == static_cast<int>(flat::Queue::kVector));

Space SpaceOf(mlir::Value memory) {
  BufferOp buffer = BufferOf(memory);
  return buffer ? buffer.getSpace() : Space::kDevice;
}

absl::StatusOr<flat::Instruction> Decode(mlir::Operation* work) {
  std::vector<flat::Operand> operands;
  for (const mlir::Type type : work->getOperandTypes()) {
    const auto tile = mlir::dyn_cast<TileType>(type);
    operands.push_back({tile ? static_cast<flat::Space>(tile.getSpace()) : flat::Space::kRegister});
  }
  return flat::Decode(MnemonicOf(work), std::move(operands));
}

LogicalResult VerifyWork(mlir::Operation* work) {
  for (const mlir::Value operand : work->getOperands()) {
    if (!operand.getType().isIntOrFloat() && !operand.getDefiningOp<ViewOp>())
      return work->emitOpError("takes only scalars and views");
  }
  const absl::StatusOr<flat::Instruction> instruction = Decode(work);
  if (!instruction.ok()) return work->emitError(std::string(instruction.status().message()));
  if (mlir::isa<VectorOp>(work) && instruction->queue != flat::Queue::kVector)
    return work->emitOpError("is not for the vector unit");
  return mlir::success();
}

LogicalResult VerifyOnChip(mlir::Operation* op, mlir::Value memory) {
  return BufferOf(memory) ? mlir::success() : op->emitOpError("takes only memory on the chip");
}

}  // namespace

void ScratchpadDialect::initialize() {
  // NOLINTBEGIN(clang-analyzer-core.StackAddressEscape): MLIR's own code
  addTypes<TileType>();
  // NOLINTEND(clang-analyzer-core.StackAddressEscape)
  addOperations<
#define GET_OP_LIST
#include "compiler/codegen/scratchpad/ops.cc.inc"
      >();
}

std::string MnemonicOf(mlir::Operation* work) {
  if (auto vector = mlir::dyn_cast<VectorOp>(work)) return vector.getKind().str();
  return (work->getName().stripDialect() + "." +
          work->getAttrOfType<mlir::StringAttr>("kind").getValue())
      .str();
}

Queue QueueOf(mlir::Operation* work) {
  return static_cast<Queue>(Decode(work).value().queue.value_or(flat::Queue::kVector));
}

ViewOp WrittenBy(mlir::Operation* work) {
  return MnemonicOf(work).starts_with("report") ? nullptr
                                                : work->getOperand(2).getDefiningOp<ViewOp>();
}

BufferOp BufferOf(mlir::Value memory) {
  if (auto slot = memory.getDefiningOp<SlotOp>()) memory = slot.getBuffer();
  return memory.getDefiningOp<BufferOp>();
}

llvm::SmallVector<mlir::Operation*> WorkOn(BufferOp buffer) {
  llvm::SmallVector<mlir::Operation*> work;
  for (llvm::SmallVector<mlir::Operation*> users(buffer->getUsers()); !users.empty();) {
    mlir::Operation* user = users.pop_back_val();
    if (IsWork(user)) work.push_back(user);
    llvm::append_range(users, user->getUsers());
  }
  return work;
}

bool IsShared(BufferOp buffer) {
  return !llvm::all_equal(llvm::map_to_vector(WorkOn(buffer), QueueOf));
}

void ViewOp::build(mlir::OpBuilder& builder, mlir::OperationState& state, mlir::Value memory,
                   mlir::Value offset, mlir::Value row_stride, mlir::Value column_stride) {
  build(builder, state, TileType::get(builder.getContext(), SpaceOf(memory)), memory, offset,
        row_stride, column_stride);
}

LogicalResult BufferOp::verify() {
  if (getSpace() == Space::kDevice) return emitOpError("cannot allocate device memory");
  if (static_cast<int64_t>(getBytes()) < 1 || static_cast<int64_t>(getSlots()) < 1)
    return emitOpError("is empty");
  if (getAddress().value_or(0) % flat::kBlockBytes != 0)
    return emitOpError("does not start on a block");
  if (getSlots() > 1 && !llvm::all_of(getResult().getUsers(), llvm::IsaPred<SlotOp>))
    return emitOpError("has several slots, and is used as a whole");
  return mlir::success();
}

LogicalResult SlotOp::verify() {
  return getBuffer().getDefiningOp<BufferOp>() ? mlir::success()
                                               : emitOpError("takes only a buffer");
}

LogicalResult ViewOp::verify() {
  if (!BufferOf(getMemory()) && !mlir::isa<mlir::BlockArgument>(getMemory()))
    return emitOpError("takes only a buffer, a slot or an argument");
  if (getType().getSpace() == SpaceOf(getMemory())) return mlir::success();
  return emitOpError("has memory in the address space ") << stringifySpace(SpaceOf(getMemory()));
}

LogicalResult EachOp::verify() {
  if (getMost().size() == 3 && getBody()->getNumArguments() == 2) return mlir::success();
  return emitOpError("needs three bounds and two arguments");
}

LogicalResult DmaOp::verify() { return VerifyWork(*this); }
LogicalResult MatmulOp::verify() { return VerifyWork(*this); }
LogicalResult VectorOp::verify() { return VerifyWork(*this); }
LogicalResult SignalOp::verify() { return VerifyOnChip(*this, getMemory()); }

LogicalResult WaitOp::verify() {
  if (getQueue() == getOther()) return emitOpError("has a queue wait for itself");
  return VerifyOnChip(*this, getMemory());
}

}  // namespace pliant::codegen::scratchpad
