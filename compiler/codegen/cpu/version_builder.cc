#include "compiler/codegen/cpu/version_builder.h"

#include "absl/strings/str_cat.h"
#include "fusion/cost_model.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "ral/kernel_abi.h"

namespace pliant::codegen::cpu {

using mlir::Value;
using mlir::ValueRange;
using shape::Expr;

KernelModule::KernelModule(mlir::MLIRContext& context, const Target& target)
    : target(target),
      op(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context))),
      builder(*op, target.lanes) {
  builder.set_narrows_to_bf16(target.Has("avx512bf16"));
}

Value Body::ReserveScratch(Expr elements, ir::DType dtype) {
  return b.Address(scratch, b.IntType(8), at.Emit(scratch_layout.Reserve(elements, dtype)));
}

Value Body::InWorkspace(Expr offset) { return b.Address(workspace, b.IntType(8), at.Emit(offset)); }

VersionBuilder::VersionBuilder(KernelModule& module, ir::FusionOp fusion,
                               const shape::ConstraintGraph& facts)
    : module_(module), fusion_(fusion), facts_(facts), workspace_(facts.context()) {}

Expr VersionBuilder::CyclesFor(Expr elements) const {
  constexpr int64_t kInstructionsPerCycle = 2;
  constexpr int64_t kCyclesPerBuffer = 2;
  constexpr int64_t kLoopOverhead = 8;
  int64_t instructions = 0;
  for (mlir::Operation& op : *fusion().getBody()) instructions += fusion::InstructionCount(&op);
  const int64_t per_vector =
      instructions / kInstructionsPerCycle + BufferCount() * kCyclesPerBuffer;
  return shape::CeilDiv(elements, module_.target.lanes) * per_vector + kLoopOverhead;
}

void VersionBuilder::KeepInWorkspace(Value value) {
  kept_.emplace_back(value,
                     workspace_.Reserve(ir::TypeOf(value).elementCount(), ir::DTypeOf(value)));
}

// The workspace counts.
int64_t VersionBuilder::BufferCount() const {
  return fusion()->getNumOperands() + fusion()->getNumResults() + 1;
}

// The body takes each buffer as a parameter of its own, which is how LLVM learns that none overlap.
void VersionBuilder::AddLaunch(llvm::function_ref<Work(Body&)> schedule) {
  Builder& b = module_.builder;
  const std::string name = absl::StrCat("pliant_", ir::stringifyFusionKind(fusion_.getKind()).str(),
                                        "_", module_.exported.size());
  const std::string body_name = name + "_body";
  llvm::SmallVector<mlir::Type> parameters(BufferCount(), b.Pointer());
  parameters.append({b.Pointer(), b.I64(), b.I64(), b.Pointer(), b.Pointer()});
  mlir::Operation* body =
      b.Define(body_name, Builder::Linkage::kPrivate, parameters, {}, [&](ValueRange values) {
        launches_.push_back(EmitBody(values, schedule));
        return Value();
      });
  // Without a frame pointer LLVM does not align the vectors that it spills.
  mlir::cast<mlir::LLVM::LLVMFuncOp>(body).setFramePointerAttr(
      mlir::LLVM::FramePointerKindAttr::get(body->getContext(),
                                            mlir::LLVM::framePointerKind::FramePointerKind::All));
  const auto [number, is_new] = module_.bodies.Insert(body->getRegion(0));
  launches_.back().function = number;
  if (is_new) {
    body->walk([&](mlir::Operation* /*op*/) { ++module_.exported_ops; });
    Export(name, body_name);
  } else {
    b.Erase(body_name);
  }
}

Launch VersionBuilder::EmitBody(ValueRange parameters, llvm::function_ref<Work(Body&)> schedule) {
  const ValueRange buffers = parameters.take_front(BufferCount());
  const ValueRange rest = parameters.drop_front(BufferCount());
  Coordinates at(module_.builder, facts_, /*scalars=*/rest[0], {.prefers_whole_vectors = true});
  Emitter emitter(at, fusion_, buffers, /*fault=*/rest[4], module_.target.has_scalef);
  Body body = {.target = module_.target,
               .b = module_.builder,
               .at = at,
               .indexing = at.indexing(),
               .emitter = emitter,
               .begin = rest[1],
               .end = rest[2],
               .scratch = rest[3],
               .workspace = buffers.back(),
               .scratch_layout = Layout(facts_.context())};
  for (const auto& [value, offset] : kept_) emitter.Place(value, {body.InWorkspace(offset)});
  const Work work = schedule(body);
  llvm::append_range(wishes_.no_broadcast, at.wishes().no_broadcast);
  llvm::append_range(wishes_.whole_vectors, at.wishes().whole_vectors);
  llvm::append_range(wishes_.narrow_indices, at.wishes().narrow_indices);
  return {.scalars = at.scalars(),
          .work = work.items,
          .item_cost = work.cycles_per_item,
          .scratch_bytes = body.scratch_layout.bytes()};
}

void VersionBuilder::Export(const std::string& name, const std::string& body_name) {
  Builder& b = module_.builder;
  const mlir::Type pointer = b.Pointer();
  const mlir::Type status = b.IntType(32);
  b.Define(name, Builder::Linkage::kExported,
           {pointer, pointer, b.I64(), b.I64(), pointer, pointer}, status,
           [&](ValueRange parameters) {
             Values arguments;
             for (int64_t i = 0; i < BufferCount(); ++i) {
               arguments.push_back(b.Load(pointer, b.Address(parameters[0], pointer, i)));
             }
             llvm::append_range(arguments, parameters.drop_front());
             b.Call(body_name, arguments);
             return b.Convert(b.Load(b.I64(), /*fault->site*/ parameters.back()), status);
           });
  module_.exported.push_back(name);
}

}  // namespace pliant::codegen::cpu
