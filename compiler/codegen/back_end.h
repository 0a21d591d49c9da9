// The seam between the compiler and a back end.
//
// A back end is a description of its target and a list of schedules. The generator shows each
// kernel to the schedules in turn, and they offer variants: ways to compute it, each with the
// shapes that it suits. The generator builds those that can apply, until one serves every shape.
//
//     kernel ──► schedule ──► variants ──► generator ──► versions ──► planner
//                    ▲                         │
//                  target                      └──► BackEnd::Finish ──► code
//
// This schedule offers a quicker loop where the length is a multiple of 8, and then a general one:
//
//     Offer Loops(const Kernel& kernel) {
//       if (!kernel.Is(ir::FusionKind::kLoop)) return {};
//       const shape::Expr count = ir::TypeOf(kernel.results().front()).elementCount();
//       return {{.name = "eights", .build = AddEights, .guard = shape::Equal(shape::Mod(count, 8),
//       0)},
//               {.name = "ones", .build = AddOnes}};
//     }
//
// compiler/back_ends.h makes a back end known to --target. tests/back_end/ has a whole one.
#ifndef PLIANT_COMPILER_CODEGEN_BACK_END_H_
#define PLIANT_COMPILER_CODEGEN_BACK_END_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/codegen/target.h"
#include "compiler/codegen/version_builder.h"
#include "fusion/proofs.h"
#include "mlir/Pass/Pass.h"

namespace pliant::codegen {

// Sizes that the runtime reads from the device, as proto::DeviceSymbols describes them. They are
// null where the memory is the host's.
struct DeviceSymbols {
  shape::Expr units;
  shape::Expr scratch_bytes;
  shape::Expr has_matmul;
  std::map<std::string, shape::Expr> abilities;  // One for each of the target's
};

// What a schedule is shown.
struct Kernel {
  // The kernel's buffers are this op's operands, then its results.
  ir::FusionOp fusion;
  // A sort, a user's kernel or another op that never fuses. `fusion` then holds a copy of it. Else
  // null.
  mlir::Operation* library_op;
  // What fusion found out when it formed the kernel. A schedule need prove none of it again.
  const fusion::Proof& proof;
  // Has the facts that hold wherever the kernel runs.
  ir::Indexing& indexing;
  const Target& target;
  const DeviceSymbols& device;
  // Set if it reads sizes from memory. Only a schedule that calls a library need know.
  const DeferredSizes* deferred = nullptr;

  bool Is(ir::FusionKind kind) const {
    return library_op == nullptr && ir::FusionOp(fusion).getKind() == kind;
  }
  // The values inside `fusion` that it gives.
  mlir::ValueRange results() const {
    return ir::FusionOp(fusion).getBody()->getTerminator()->getOperands();
  }
};

// One way to compute a kernel.
struct Variant {
  std::string name;
  // Adds the launches. The builder has the guard among its facts. It may be called several times,
  // with further facts, but never after the kernel is done.
  std::function<void(VersionBuilder&)> build;
  // Where it is right, and where it is worth using. Null means everywhere.
  shape::Expr guard;
  shape::Expr preference;
  // A variant that serves every shape is built again for the shapes that its code wished for, such
  // as those with no broadcast. This asks for the same although it has a guard.
  bool is_usual = false;
  // It stands in for the variant before it, and is left out if that has been built.
  bool is_substitute = false;
  // It calls a library that may decline at run time, so other versions must serve the same shapes.
  bool may_decline = false;
};

// Variants in the order in which a call tries them. None means that the kernel is not for this
// schedule. The same holds for a refusal, which also says why the kernel runs on the host if it
// does.
struct Offer {
  Offer() = default;
  Offer(std::initializer_list<Variant> offered) : variants(offered) {}
  explicit Offer(absl::Status why) : refusal(std::move(why)) {}

  std::vector<Variant> variants;
  absl::Status refusal;
};

using Schedule = std::function<Offer(const Kernel&)>;
using Passes = std::vector<std::unique_ptr<mlir::Pass>>;

// Serves one compile, and gives one piece of code.
class BackEnd {
 public:
  virtual ~BackEnd() = default;

  virtual const Target& target() const = 0;
  // Appends the last passes before fusion, which bring a model into the form that the schedules
  // like best.
  virtual void AddPasses(Passes& /*passes*/) const {}
  // The same for those that follow fusion, which must keep `proofs` true.
  virtual void AddPassesAfterFusion(Passes& /*passes*/, fusion::Proofs& /*proofs*/) const {}
  // In the order in which they are asked.
  virtual std::vector<Schedule> Schedules() = 0;
  // For a device with its own memory, those that give Kernel.in_place of proto/model.proto. Without
  // them, each call copies the caches.
  virtual std::vector<Schedule> InPlaceSchedules() { return {}; }

  // These three are for schedules that emit MLIR through VersionBuilder::AddLaunch. The first
  // defines what kernels may call. The second may refuse a body, whose version then fails. The
  // third defines the function that the driver launches.
  virtual void Begin(Builder& /*b*/) const {}
  virtual absl::Status Check(const EntryPoint& /*entry*/) const { return absl::OkStatus(); }
  virtual void Export(Builder& /*b*/, const EntryPoint& /*entry*/) const {}

  // Sets the object of `code`, which already has the target's fields and the functions of `module`.
  virtual absl::Status Finish(KernelModule& module, const Dump& dump, proto::Code& code) = 0;

  // If set, it is asked before the back end's own schedules. It offers calls of a library.
  Schedule library;
};

using BackEnds = std::vector<std::unique_ptr<BackEnd>>;

// Sets the fields of `code` that say which devices run it.
void Describe(const Target& target, proto::Code& code);

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_BACK_END_H_
