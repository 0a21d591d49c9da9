#include "compiler/codegen/gpu/version_builder.h"

#include <cstddef>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/elements/wide_math.h"
#include "compiler/codegen/gpu/device_code/device_code.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::codegen::gpu {
namespace {

namespace LLVM = mlir::LLVM;
using mlir::Value;
using mlir::ValueRange;
using shape::Expr;

constexpr int kDefaultLanes = 4;
constexpr int64_t kFaultFields = sizeof(PliantFault) / sizeof(int64_t);

template <typename IdOp>
Value NumberAlongX(Builder& b) {
  return b.Create<mlir::arith::IndexCastUIOp>(b.I64(), b.Create<IdOp>(mlir::gpu::Dimension::x));
}

// Copies a thread's own fault to the launch's, if it has one and is the first.
void PublishFault(Builder& b, Value own, Value launch, Value shared) {
  const auto field = [&](Value base, int64_t number) { return b.Address(base, b.I64(), number); };
  b.If(b.Test(Compare::kNe, b.Load(b.I64(), own), 0), [&] {
    const Value claimed =
        b.Create<LLVM::AtomicRMWOp>(LLVM::AtomicBinOp::xchg, shared, b.Constant(1, b.IntType(32)),
                                    LLVM::AtomicOrdering::monotonic);
    b.If(b.Equal(claimed, 0), [&] {
      b.Store(launch, field(shared, offsetof(PliantGpuFault, launch) / sizeof(int64_t)));
      constexpr int64_t kDetails = offsetof(PliantGpuFault, details) / sizeof(int64_t);
      for (int64_t i = 0; i < kFaultFields; ++i) {
        b.Store(b.Load(b.I64(), field(own, i)), field(shared, kDetails + i));
      }
    });
  });
}

}  // namespace

KernelModule::KernelModule(mlir::MLIRContext& context)
    : op(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context))), builder(*op, kDefaultLanes) {
  context.loadDialect<mlir::gpu::GPUDialect>();
  DefineWideMath(builder);
}

VersionBuilder::VersionBuilder(KernelModule& module, ir::FusionOp fusion,
                               const shape::ConstraintGraph& facts, bool narrow)
    : module_(module),
      fusion_(fusion),
      facts_(facts),
      narrow_(narrow),
      workspace_(facts.context()) {}

Expr VersionBuilder::KeepInWorkspace(Value value) {
  const Expr offset = workspace_.Reserve(ir::TypeOf(value).elementCount(), ir::DTypeOf(value));
  kept_.emplace_back(value, offset);
  return offset;
}

// The workspace counts.
int64_t VersionBuilder::BufferCount() const {
  return fusion()->getNumOperands() + fusion()->getNumResults() + 1;
}

// The body takes its scalars as an array, because their number is known only once it exists.
void VersionBuilder::AddLaunch(llvm::function_ref<Expr(Block&)> schedule) {
  if (!status_.ok()) return;
  Builder& b = module_.builder;
  const std::string name = absl::StrCat("pliant_", ir::stringifyFusionKind(fusion_.getKind()).str(),
                                        "_", module_.exported.size());
  const std::string body_name = name + "_body";
  llvm::SmallVector<mlir::Type> parameters(BufferCount(), b.Pointer(kGlobalMemory));
  parameters.append({b.Pointer(), b.I64(), b.Pointer(), b.Pointer(kSharedMemory)});
  mlir::Operation* body =
      b.Define(body_name, Builder::Linkage::kPrivate, parameters, {}, [&](ValueRange values) {
        launches_.push_back(EmitBody(values, schedule));
        return Value();
      });
  b.set_lanes(kDefaultLanes);
  status_ = CheckRunsOnDevice(body, launches_.back());
  if (!status_.ok()) return b.Erase(body_name);

  const auto [number, is_new] = module_.bodies.Insert(body->getRegion(0));
  launches_.back().function = number;
  if (!is_new) return b.Erase(body_name);
  body->walk([&](mlir::Operation* /*op*/) { ++module_.exported_ops; });
  Export(name, body_name, std::ssize(launches_.back().scalars));
}

absl::Status VersionBuilder::CheckRunsOnDevice(mlir::Operation* body, const Launch& launch) {
  if (BufferCount() + std::ssize(launch.scalars) > PLIANT_GPU_BUFFERS_AND_SCALARS) {
    return absl::UnimplementedError("it has more operands than a GPU kernel can take");
  }
  absl::Status status;
  body->walk([&](LLVM::CallOp call) {
    if (!module_.op->lookupSymbol<LLVM::LLVMFuncOp>(*call.getCallee()).isExternal()) return;
    status.Update(absl::UnimplementedError(
        absl::StrCat("it needs ", call.getCallee()->str(), " from the C library")));
  });
  return status;
}

Launch VersionBuilder::EmitBody(ValueRange parameters, llvm::function_ref<Expr(Block&)> schedule) {
  Builder& b = module_.builder;
  const ValueRange buffers = parameters.take_front(BufferCount());
  const ValueRange rest = parameters.drop_front(BufferCount());
  Coordinates at(b, facts_, /*scalars=*/rest[0], {PLIANT_GPU_BUFFER_ALIGNMENT, narrow_});
  Emitter emitter(at, fusion_, buffers, /*fault=*/rest[2], /*has_scalef=*/false);
  Block block = {.b = b,
                 .at = at,
                 .indexing = at.indexing(),
                 .emitter = emitter,
                 .item = rest[1],
                 .thread = NumberAlongX<mlir::gpu::ThreadIdOp>(b),
                 .shared = rest[3],
                 .workspace = buffers.back(),
                 .shared_layout = Layout(facts_.context())};
  for (const auto& [value, offset] : kept_) emitter.Place(value, {block.InWorkspace(offset)});
  const Expr blocks = schedule(block);

  llvm::append_range(needs_, at.needs());
  llvm::append_range(no_broadcast_, at.wishes().no_broadcast);
  return {.scalars = at.scalars(),
          .work = blocks,
          .item_cost = facts_.context().Constant(1),
          .scratch_bytes = block.shared_layout.bytes(),
          .block_threads = kThreads};
}

void VersionBuilder::Export(const std::string& name, const std::string& body_name,
                            int64_t scalar_count) {
  Builder& b = module_.builder;
  llvm::SmallVector<mlir::Type> types(BufferCount(), b.Pointer(kGlobalMemory));
  types.append(scalar_count + 2, b.I64());
  types.append({b.Pointer(kGlobalMemory), b.Pointer(kSharedMemory)});
  const auto in_array = [&](ValueRange values) {
    const Value array = b.StackArray(b.I64(), std::max<int64_t>(std::ssize(values), 1));
    for (auto [i, value] : llvm::enumerate(values)) {
      b.Store(value, b.Address(array, b.I64(), static_cast<int64_t>(i)));
    }
    return array;
  };
  b.Define(name, Builder::Linkage::kExported, types, {}, [&](ValueRange parameters) {
    Values arguments(parameters.take_front(BufferCount()));
    const ValueRange rest = parameters.drop_front(BufferCount() + scalar_count);
    const Value first_item = rest[0];
    const Value fault = in_array(Values(kFaultFields, b.Int(0)));
    arguments.append({in_array(parameters.slice(BufferCount(), scalar_count)),
                      b.Add(first_item, NumberAlongX<mlir::gpu::BlockIdOp>(b)), fault,
                      /*scratch=*/rest[3]});
    b.Call(body_name, arguments);
    PublishFault(b, fault, /*launch=*/rest[1], rest[2]);
    return Value();
  });
  module_.exported.push_back(name);
}

}  // namespace pliant::codegen::gpu
