#include "compiler/codegen/gpu/schedules.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::codegen::gpu {
namespace {

namespace LLVM = mlir::LLVM;
using shape::Expr;

Expr CountOf(Value value) { return ir::TypeOf(value).elementCount(); }

// The element of `value` at the row-major `position`.
ir::Element ElementAt(Block& block, Value value, Expr position) {
  return {value, block.indexing.Reshape(position, CountOf(value), ir::DimsOf(value))};
}

ir::Element ElementAt(Block& block, Value value, Value position) {
  const Expr variable = block.indexing.NewVariable(CountOf(value));
  block.at.Bind(variable, position);
  return ElementAt(block, value, variable);
}

Value PositionOf(Block& block, ir::ScatterOp scatter, Expr update) {
  const Expr run = block.indexing.Product(
      ir::DimsOf(scatter.getUpdates()).drop_front(ir::TypeOf(scatter.getPositions()).rank()));
  const shape::Dims extents = {CountOf(scatter.getPositions()), run};
  const ir::Index index = block.indexing.Reshape(update, CountOf(scatter.getUpdates()), extents);
  return block.b.Add(block.emitter.Use(ElementAt(block, scatter.getPositions(), index[0])),
                     block.at.Emit(index[1]));
}

void ForEachElement(VersionBuilder& version, Value value,
                    llvm::function_ref<void(Block&, Expr)> body) {
  AddBlocks(version, [&](Block& block) {
    return block.ForEachPosition(CountOf(value), [&](Expr position) { body(block, position); });
  });
}

}  // namespace

void AddScatter(VersionBuilder& version, ir::ScatterOp scatter) {
  // For each element, how many updates there are up to its last one, or 0.
  const Expr counts = version.workspace().Reserve(CountOf(scatter), ir::DType::kU32);
  const auto count_at = [&](Block& block, Value position) {
    return block.b.Address(block.InWorkspace(counts), block.b.IntType(32), position);
  };
  ForEachElement(version, scatter, [&](Block& block, Expr position) {
    block.b.Store(block.b.Constant(0, block.b.IntType(32)),
                  count_at(block, block.at.Emit(position)));
  });
  ForEachElement(version, scatter.getUpdates(), [&](Block& block, Expr update) {
    Builder& b = block.b;
    const Value position = PositionOf(block, scatter, update);
    b.Create<LLVM::AtomicRMWOp>(LLVM::AtomicBinOp::umax, count_at(block, position),
                                b.Convert(block.at.Emit(update + 1), b.IntType(32)),
                                LLVM::AtomicOrdering::monotonic);
  });
  ForEachElement(version, scatter, [&](Block& block, Expr position) {
    Builder& b = block.b;
    const Value count = b.Load(b.IntType(32), count_at(block, block.at.Emit(position)));
    const auto updated = [&] {
      const Value update = b.Sub(b.Convert(count, b.I64(), false), 1);
      return block.emitter.Use(ElementAt(block, scatter.getUpdates(), update));
    };
    const Value old = block.emitter.Use(ElementAt(block, scatter.getInput(), position));
    block.emitter.Store(ElementAt(block, scatter, position),
                        block.If(b.Test(Compare::kNe, count, 0), updated, old));
  });
}

void AddSerialScatter(VersionBuilder& version, ir::ScatterOp scatter) {
  ForEachElement(version, scatter, [&](Block& block, Expr position) {
    block.emitter.Store(ElementAt(block, scatter, position),
                        block.emitter.Use(ElementAt(block, scatter.getInput(), position)));
  });
  AddBlocks(version, [&](Block& block) {
    const Expr updates = CountOf(scatter.getUpdates());
    const Expr update = block.indexing.NewVariable(updates);
    const auto apply = [&] {
      const Value position = PositionOf(block, scatter, update);
      block.emitter.Store(ElementAt(block, scatter, position),
                          block.emitter.Use(ElementAt(block, scatter.getUpdates(), update)));
    };
    return block.ForEachPosition(block.indexing.Constant(1), [&](Expr /*only*/) {
      block.at.ForEach(update, 0, block.at.Emit(updates), apply);
    });
  });
}

}  // namespace pliant::codegen::gpu
