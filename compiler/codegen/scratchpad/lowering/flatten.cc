#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/codegen/kernel.h"
#include "compiler/codegen/scratchpad/lowering/spelling.h"
#include "compiler/codegen/scratchpad/lowering/steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "ral/scratchpad/program.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::scratchpad {
namespace {

namespace flat = ral::scratchpad;
namespace LLVM = mlir::LLVM;
namespace scf = mlir::scf;
using mlir::Operation;
using mlir::Value;

std::string TextOf(mlir::Attribute constant) {
  if (auto real = mlir::dyn_cast<mlir::FloatAttr>(constant))
    return absl::StrCat("0x", absl::Hex(real.getValue().bitcastToAPInt().getZExtValue()));
  const llvm::APInt bits = mlir::cast<mlir::IntegerAttr>(constant).getValue();
  return absl::StrCat(bits.getBitWidth() == 1 ? static_cast<int64_t>(bits.getZExtValue())
                                              : bits.getSExtValue());
}

class Flattener {
 public:
  absl::StatusOr<std::string> Run(Function kernel) && {
    text_ = absl::StrCat("function ", kernel.getName().str(), "\n");
    PLIANT_RETURN_IF_ERROR(Visit(kernel.front()));
    if (events_ > flat::kEvents)
      return absl::ResourceExhaustedError("it has more buffers than the chip has events");
    const absl::Status verified = flat::Assemble(text_).status();
    if (!verified.ok()) return CompilerBug(verified.message());
    return std::move(text_);
  }

 private:
  // Of a buffer or a slot: its first byte, and its event for each queue.
  struct Memory {
    std::string address, event;
  };

  void Emit(const std::string& mnemonic, const std::vector<std::string>& operands) {
    absl::StrAppend(&text_, "  ", mnemonic, " ", absl::StrJoin(operands, ", "), "\n");
  }
  std::string NewRegister() { return absl::StrCat("r", registers_++); }
  std::string Compute(const std::string& mnemonic, std::vector<std::string> operands) {
    operands.insert(operands.begin(), NewRegister());
    Emit(mnemonic, operands);
    return operands[0];
  }
  std::string NewLabel() { return absl::StrCat("L", labels_++); }
  void Define(const std::string& label) { absl::StrAppend(&text_, label, ":\n"); }
  std::vector<std::string> NamesOf(mlir::ValueRange values) {
    std::vector<std::string> names;
    for (const Value value : values) names.push_back(names_.lookup(value));
    return names;
  }

  absl::Status Visit(mlir::Block& block) {
    for (Operation& op : block.without_terminator()) PLIANT_RETURN_IF_ERROR(Visit(&op));
    return absl::OkStatus();
  }

  absl::Status Visit(Operation* op) {
    if (auto loop = mlir::dyn_cast<scf::ForOp>(op)) return VisitLoop(loop);
    if (auto branch = mlir::dyn_cast<scf::IfOp>(op)) return VisitBranch(branch);
    if (auto buffer = mlir::dyn_cast<BufferOp>(op)) return VisitBuffer(buffer);
    if (auto load = mlir::dyn_cast<LLVM::LoadOp>(op)) return VisitScalar(load);
    if (auto constant = mlir::dyn_cast<mlir::arith::ConstantOp>(op)) {
      names_[constant] = TextOf(constant.getValue());
    } else if (auto slot = mlir::dyn_cast<SlotOp>(op)) {
      VisitSlot(slot);
    } else if (auto view = mlir::dyn_cast<ViewOp>(op)) {
      VisitView(view);
    } else if (auto signal = mlir::dyn_cast<SignalOp>(op)) {
      Emit("signal." + stringifyQueue(signal.getQueue()).str(),
           {memories_[signal.getMemory()].event});
    } else if (auto wait = mlir::dyn_cast<WaitOp>(op)) {
      Emit(
          ("wait." + stringifyQueue(wait.getQueue()) + "." + stringifyQueue(wait.getOther())).str(),
          {memories_[wait.getMemory()].event});
    } else if (IsWork(op)) {
      Emit(MnemonicOf(op), NamesOf(op->getOperands()));
    } else if (!mlir::isa<LLVM::GEPOp>(op)) {
      PLIANT_ASSIGN_OR_RETURN(const Spelling spelling, Spell(op));
      names_[op->getResult(0)] = Compute(spelling.mnemonic, NamesOf(spelling.operands));
    }
    return absl::OkStatus();
  }

  // Outside sp.each, code loads only from the array of the launch's scalars.
  absl::Status VisitScalar(LLVM::LoadOp load) {
    std::optional<int64_t> position = 0;
    if (auto address = load.getAddr().getDefiningOp<LLVM::GEPOp>()) {
      const mlir::ValueRange indices = address.getDynamicIndices();
      position = indices.empty() ? address.getRawConstantIndices()[0]
                                 : mlir::getConstantIntValue(indices[0]);
    }
    if (!position) return Lacks(load);
    names_[load] = absl::StrCat("s", *position);
    return absl::OkStatus();
  }

  absl::Status VisitLoop(scf::ForOp loop) {
    if (loop.getNumResults() > 0) return Lacks(loop);
    const std::vector<std::string> bounds = NamesOf(loop->getOperands());
    const std::string variable = names_[loop.getInductionVar()] = Compute("move.i64", {bounds[0]});
    const std::string start = NewLabel();
    const std::string end = NewLabel();
    Define(start);
    Emit("jump_unless", {Compute("lt.i64", {variable, bounds[1]}), end});
    PLIANT_RETURN_IF_ERROR(Visit(*loop.getBody()));
    Emit("add.i64", {variable, variable, bounds[2]});
    Emit("jump", {start});
    Define(end);
    return absl::OkStatus();
  }

  absl::Status VisitBranch(scf::IfOp branch) {
    if (!branch.getElseRegion().empty()) return Lacks(branch);
    const std::string end = NewLabel();
    Emit("jump_unless", {names_.lookup(branch.getCondition()), end});
    PLIANT_RETURN_IF_ERROR(Visit(*branch.thenBlock()));
    Define(end);
    return absl::OkStatus();
  }

  absl::Status VisitBuffer(BufferOp buffer) {
    const std::optional<uint64_t> address = buffer.getAddress();
    if (!address) return absl::FailedPreconditionError("a buffer has no address");
    memories_[buffer] = {absl::StrCat(*address), absl::StrCat(events_)};
    if (IsShared(buffer)) events_ += buffer.getSlots();
    return absl::OkStatus();
  }

  void VisitSlot(SlotOp slot) {
    BufferOp buffer = BufferOf(slot);
    std::string number = slot.getNumber() ? names_.lookup(slot.getNumber()) : "";
    if (number.empty()) {
      std::string& turn = turns_[buffer];
      if (turn.empty()) turn = NewRegister();
      Emit("add.i64", {turn, turn, "1"});
      number = Compute("rem.u64", {turn, absl::StrCat(buffer.getSlots())});
    }
    const Memory whole = memories_[buffer];
    const std::string offset = Compute(
        "mul.i64", {number, absl::StrCat(llvm::alignTo(buffer.getBytes(), flat::kBlockBytes))});
    memories_[slot] = {Compute("add.i64", {offset, whole.address}),
                       Compute("add.i64", {number, whole.event})};
  }

  void VisitView(ViewOp view) {
    std::vector<std::string> parts = NamesOf(view->getOperands().drop_front());
    std::string space;
    if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(view.getMemory())) {
      space = absl::StrCat("m", argument.getArgNumber());
    } else {
      space = std::string(flat::kSpaceNames[static_cast<int>(view.getType().getSpace()) -
                                            static_cast<int>(Space::kUnified)]);
      const std::string& start = memories_[view.getMemory()].address;
      parts[0] = parts[0] == "0" ? start : Compute("add.i64", {start, parts[0]});
    }
    names_[view] = absl::StrCat(space, "[", absl::StrJoin(parts, " "), "]");
  }

  std::string text_;
  llvm::DenseMap<Value, std::string> names_;
  llvm::DenseMap<Value, Memory> memories_;
  llvm::DenseMap<Value, std::string> turns_;  // For each buffer, how many slots it has given out
  int64_t registers_ = 0, labels_ = 0, events_ = 0;
};

}  // namespace

absl::StatusOr<std::string> Flatten(Function kernel) { return Flattener().Run(kernel); }

}  // namespace pliant::codegen::scratchpad
