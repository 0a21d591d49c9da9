#include "compiler/codegen/version_builder.h"

#include "absl/strings/str_cat.h"
#include "compiler/codegen/back_end.h"
#include "fusion/cost_model.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::codegen {

using mlir::Value;
using mlir::ValueRange;
using shape::Expr;

KernelModule::KernelModule(mlir::MLIRContext& context, const BackEnd& back_end)
    : back_end(back_end),
      op(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context))),
      builder(*op, back_end.target().lanes) {
  back_end.Begin(builder);
}

Value Body::ReserveScratch(Expr elements, ir::DType dtype) {
  return b.Offset(scratch, at.Emit(scratch_layout.Reserve(elements, dtype)));
}

Value Body::InWorkspace(Expr offset) { return b.Offset(workspace, at.Emit(offset)); }

VersionBuilder::VersionBuilder(KernelModule& module, ir::FusionOp fusion,
                               const shape::ConstraintGraph& facts, bool narrow,
                               const DeferredSizes* deferred)
    : module_(module),
      fusion_(fusion),
      facts_(facts),
      narrow_(narrow),
      deferred_(deferred),
      workspace_(facts.context()) {}

const Target& VersionBuilder::target() const { return module_.back_end.target(); }

Expr VersionBuilder::CyclesFor(Expr elements) const {
  constexpr int64_t kInstructionsPerCycle = 2;
  constexpr int64_t kCyclesPerBuffer = 2;
  constexpr int64_t kLoopOverhead = 8;
  int64_t instructions = 0;
  for (mlir::Operation& op : *fusion().getBody()) instructions += fusion::InstructionCount(&op);
  const int64_t per_vector =
      instructions / kInstructionsPerCycle + BufferCount() * kCyclesPerBuffer;
  return shape::CeilDiv(elements, target().lanes) * per_vector + kLoopOverhead;
}

Expr VersionBuilder::KeepInWorkspace(Value value) {
  const Expr offset = workspace_.Reserve(ir::TypeOf(value).elementCount(), ir::DTypeOf(value));
  return kept_.emplace_back(value, offset).second;
}

int64_t VersionBuilder::BufferCount() const {
  const int64_t tables = deferred_ != nullptr ? deferred_->table_count() : 0;
  return fusion()->getNumOperands() + tables + fusion()->getNumResults() + 1;
}

// The body takes each buffer as a parameter of its own, which is how LLVM learns that none overlap.
// It takes its scalars as an array, because their number is known only once it exists.
void VersionBuilder::AddLaunch(llvm::function_ref<Work(Body&)> schedule) {
  Builder& b = module_.builder;
  const Memory& memory = target().memory;
  const std::string name = absl::StrCat("pliant_", ir::stringifyFusionKind(fusion_.getKind()).str(),
                                        "_", module_.exported.size());
  EntryPoint entry = {.name = name, .body_name = name + "_body", .buffers = BufferCount()};
  llvm::SmallVector<mlir::Type> parameters(entry.buffers, b.Pointer(memory.tensor_space));
  parameters.append({b.Pointer(), b.I64(), b.I64(), b.Pointer(memory.scratch_space), b.Pointer()});
  entry.body =
      b.Define(entry.body_name, Builder::Linkage::kPrivate, parameters, {}, [&](ValueRange values) {
        launches_.push_back(EmitBody(values, schedule));
        return Value();
      });
  b.set_lanes(target().lanes);
  entry.scalars = std::ssize(launches_.back().scalars);
  CheckTargetRuns(entry);
  if (status_.ok()) Fail(module_.back_end.Check(entry));
  if (!status_.ok()) return b.Erase(entry.body_name);

  const auto [number, is_new] = module_.bodies.Insert(entry.body->getRegion(0));
  launches_.back().function = number;
  if (!is_new) return b.Erase(entry.body_name);
  entry.body->walk([&](mlir::Operation* /*op*/) { ++module_.exported_ops; });
  module_.back_end.Export(b, entry);
  module_.exported.push_back(name);
}

Launch VersionBuilder::EmitBody(ValueRange parameters, llvm::function_ref<Work(Body&)> schedule) {
  Builder& b = module_.builder;
  Values buffers(parameters.take_front(BufferCount()));
  const ValueRange rest = parameters.drop_front(BufferCount());
  int64_t alignment = target().memory.alignment;
  if (deferred_ != nullptr && !deferred_->KeepsAlignment(alignment, facts_)) alignment = 0;
  Coordinates at(b, facts_, /*scalars=*/rest[0],
                 {alignment, narrow_, target().has_vector_registers});
  Value begin = rest[1];
  Value end = rest[2];
  if (deferred_ != nullptr) {
    begin = deferred_->Enter(at, begin, buffers, fusion_.getNumOperands());
    end = b.Add(begin, 1);
  }
  Emitter emitter(at, fusion_, buffers, /*fault=*/rest[4]);
  Layout scratch(facts_.context());
  Body body = {.target = target(),
               .b = b,
               .at = at,
               .indexing = at.indexing(),
               .emitter = emitter,
               .begin = begin,
               .end = end,
               .scratch = rest[3],
               .workspace = buffers.back(),
               .scratch_layout = scratch};
  for (const auto& [value, offset] : kept_) emitter.Place(value, {body.InWorkspace(offset)});
  Work work;
  if (deferred_ == nullptr) {
    work = schedule(body);
  } else {
    const auto compute = [&] {
      const Coordinates::Scope scope(at);
      work = schedule(body);
    };
    b.IfLater(compute, [&] { return b.Less(begin, at.Emit(work.items)); });
  }
  if (at.failure() != nullptr) Fail(CompilerBug(at.failure()));
  llvm::append_range(needs_, at.needs());
  llvm::append_range(wishes_.no_broadcast, at.wishes().no_broadcast);
  llvm::append_range(wishes_.whole_vectors, at.wishes().whole_vectors);
  llvm::append_range(wishes_.narrow_indices, at.wishes().narrow_indices);
  return {.scalars = at.scalars(),
          .work = work.items,
          .item_cost = work.cycles_per_item,
          .scratch_bytes = scratch.bytes(),
          .block_threads = static_cast<uint32_t>(target().block_threads)};
}

void VersionBuilder::CheckTargetRuns(const EntryPoint& entry) {
  if (entry.buffers + entry.scalars > target().most_arguments) {
    Fail(absl::UnimplementedError("it has more operands than the device's kernels can take"));
  }
  if (target().has_c_library) return;
  entry.body->walk([&](mlir::LLVM::CallOp call) {
    if (!module_.op->lookupSymbol<mlir::LLVM::LLVMFuncOp>(*call.getCallee()).isExternal()) return;
    Fail(absl::UnimplementedError(
        absl::StrCat("it needs ", call.getCallee()->str(), " from the C library")));
  });
}

}  // namespace pliant::codegen
