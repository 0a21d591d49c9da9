#include "compiler/codegen/gpu/back_end.h"

#include <cstddef>
#include <utility>

#include "compiler/codegen/elements/paired_math.h"
#include "compiler/codegen/gpu/device_code/device_code.h"
#include "compiler/codegen/gpu/device_code/ptx_writer.h"
#include "compiler/codegen/gpu/narrow_operands.h"
#include "compiler/codegen/gpu/narrow_results.h"
#include "compiler/codegen/gpu/schedules.h"
#include "compiler/codegen/gpu/tensor_cores/schedules.h"
#include "compiler/transforms/passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "ral/gpu_kernel_abi.h"
#include "ral/vulkan/shader_abi.h"

namespace pliant::codegen::gpu {
namespace {

namespace LLVM = mlir::LLVM;
using mlir::Value;
using mlir::ValueRange;

constexpr int64_t kFaultFields = sizeof(PliantFault) / sizeof(int64_t);

// What ral/gpu_kernel_abi.h promises of every GPU.
Target AnyGpu(const char* name, const char* level, const char* architecture) {
  using enum ir::DType;
  return {.name = name,
          .level = level,
          .architecture = architecture,
          .abi_version = PLIANT_GPU_KERNEL_ABI_VERSION,
          .memory = {.alignment = PLIANT_GPU_BUFFER_ALIGNMENT,
                     .scratch_bytes = PLIANT_GPU_SCRATCH_BYTES,
                     .tensor_space = kGlobalMemory,
                     .scratch_space = kSharedMemory},
          .lanes = 4,
          .block_threads = PLIANT_GPU_BLOCK_THREADS,
          .group_threads = PLIANT_GPU_WARP_THREADS,
          .least_group_threads = PLIANT_GPU_WARP_THREADS,
          .prefers_narrow_indices = true,
          .most_arguments = PLIANT_GPU_BUFFERS_AND_SCALARS,
          .has_slow_f64 = true,
          .reads_sizes = true,
          // A generated tile widens its operands as it reads them.
          .instructions = {{"fma", 0, "", kF16, kF16, kF32},
                           {"fma", 0, "", kBF16, kBF16, kF32},
                           {"fma", 0, "", kF32, kF32, kF32},
                           {"mad", 0, "", kU8, kI8, kI32}}};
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

// Old lavapipe counts the turns of all a thread's loops. Past its limit, each loop takes only one.
// `first_item` is not negative, which no compiler can know.
void CheckLoopsStillTurn(Builder& b, Value first_item, Value fault) {
  const Value wanted = b.Add(b.Apply(Binary::kShrU, first_item, 63), 2);
  const Value turns =
      b.For(0, wanted, 1, b.Int(0),
            [&](Value /*turn*/, ValueRange so_far) -> Values { return {b.Add(so_far[0], 1)}; })[0];
  b.If(b.Less(turns, 2), [&] { b.Store(b.Int(PLIANT_GPU_LOOPS_CUT_SHORT), fault); });
}

bool HasLoops(mlir::Operation* body) {
  return body
      ->walk([](mlir::LoopLikeOpInterface /*loop*/) { return mlir::WalkResult::interrupt(); })
      .wasInterrupted();
}

class GpuBackEnd : public BackEnd {
 public:
  GpuBackEnd(Target target, const Flavour& flavour, bool allow_tf32)
      : target_(std::move(target)), flavour_(flavour), allow_tf32_(allow_tf32) {}

  const Target& target() const override { return target_; }

  void AddPasses(Passes& passes) const override {
    passes.push_back(transforms::AsPass(transforms::RelaxArithmetic));
    passes.push_back(CreateNarrowOperandsPass(allow_tf32_));
    passes.push_back(transforms::AsPass(transforms::OrientWeights));
    if (target_.library.contains(proto::LibraryCall::kMatmul))
      passes.push_back(CreateNarrowBiasesPass());
  }

  void AddPassesAfterFusion(Passes& passes, fusion::Proofs& proofs) const override {
    passes.push_back(CreateNarrowResultsPass(proofs));
  }

  std::vector<Schedule> Schedules() override { return gpu::Schedules(); }
  std::vector<Schedule> InPlaceSchedules() override { return {UpdatesInPlace}; }

  void Begin(Builder& b) const override {
    b.I64().getContext()->loadDialect<mlir::gpu::GPUDialect>();
    b.set_rounds_exactly(target_.rounds_exactly);
    DefinePairedMath(b);
  }

  // Defines a kernel of ral/gpu_kernel_abi.h, in which each block computes one item.
  void Export(Builder& b, const EntryPoint& entry) const override {
    llvm::SmallVector<mlir::Type> types(entry.buffers, b.Pointer(kGlobalMemory));
    types.append(entry.scalars + 2, b.I64());
    types.append({b.Pointer(kGlobalMemory), b.Pointer(kSharedMemory)});
    const auto in_array = [&](ValueRange values) {
      const Value array = b.StackArray(b.I64(), std::max<int64_t>(std::ssize(values), 1));
      for (auto [i, value] : llvm::enumerate(values)) {
        b.Store(value, b.Address(array, b.I64(), static_cast<int64_t>(i)));
      }
      return array;
    };
    const auto call_body = [&](ValueRange parameters) {
      Values arguments(parameters.take_front(entry.buffers));
      const ValueRange rest = parameters.drop_front(entry.buffers + entry.scalars);
      const Value fault = in_array(Values(kFaultFields, b.Int(0)));
      const Value scalars = in_array(parameters.slice(entry.buffers, entry.scalars));
      const Value item = b.Add(/*first_item*/ rest[0], BlockNumber(b));
      arguments.append({scalars, item, b.Add(item, 1), /*scratch=*/rest[3], fault});
      b.Call(entry.body_name, arguments);
      if (!target_.finishes_loops && HasLoops(entry.body)) CheckLoopsStillTurn(b, rest[0], fault);
      PublishFault(b, fault, /*launch=*/rest[1], rest[2]);
      return Value();
    };
    auto kernel = mlir::cast<LLVM::LLVMFuncOp>(
        b.Define(entry.name, Builder::Linkage::kExported, types, {}, call_body));
    mlir::Builder attributes(kernel);
    const mlir::Attribute residence = attributes.getArrayAttr(
        {attributes.getStringAttr(kResidentBlocks), entry.body->removeAttr(kResidentBlocks)});
    kernel.setPassthroughAttr(attributes.getArrayAttr({residence}));
  }

  absl::Status Finish(KernelModule& module, const Dump& dump, proto::Code& code) override {
    return CompileToDeviceCode(*module.op, flavour_, dump, code);
  }

 private:
  Target target_;
  const Flavour& flavour_;
  bool allow_tf32_;
};

BackEnds Only(Target target, const Flavour& flavour, const CompileOptions& options) {
  BackEnds back_ends;
  back_ends.push_back(std::make_unique<GpuBackEnd>(std::move(target), flavour, options.allow_tf32));
  return back_ends;
}

}  // namespace

absl::StatusOr<BackEnds> CreateCudaBackEnd(const CompileOptions& options) {
  Target target = AnyGpu("cuda", kPtxLevel, "nvptx64");
  target.features = kPtxLevel;
  // No device of that level or later lets a block have less.
  target.memory.scratch_bytes = 99 << 10;
  const std::vector<Instruction> fastest = TensorInstructions();
  target.instructions.insert(target.instructions.begin(), fastest.begin(), fastest.end());
  target.library = {proto::LibraryCall::kMatmul};
  return Only(std::move(target), kPtx, options);
}

absl::StatusOr<BackEnds> CreateOpenClBackEnd(const CompileOptions& options) {
  Target target = AnyGpu("opencl", "spirv", "spirv64");
  target.least_group_threads = 1;
  return Only(std::move(target), kOpenClSpirv, options);
}

absl::StatusOr<BackEnds> CreateVulkanBackEnd(const CompileOptions& options) {
  Target target = AnyGpu("vulkan", "vulkan1.2", ral::vulkan::kArchitecture);
  target.least_group_threads = ral::vulkan::kLeastSubgroup;
  target.rounds_exactly = false;
  target.finishes_loops = false;
  target.abilities = {ral::vulkan::kMatricesAbility, ral::vulkan::kDotProductsAbility};
  const std::vector<Instruction> fastest = ShaderInstructions();
  target.instructions.insert(target.instructions.begin(), fastest.begin(), fastest.end());
  return Only(std::move(target), kVulkanSpirv, options);
}

}  // namespace pliant::codegen::gpu
