// Which schedules a fusion gets, and when each is used.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_VARIANTS_H_
#define PLIANT_COMPILER_CODEGEN_GPU_VARIANTS_H_

#include <functional>
#include <string>
#include <vector>

#include "compiler/codegen/gpu/schedules/library_matmul.h"
#include "compiler/codegen/gpu/version_builder.h"

namespace pliant::codegen::gpu {

struct Variant {
  std::string name;
  std::function<void(VersionBuilder&)> schedule;
  // As in Version. Null means always.
  shape::Expr preference;
  shape::Expr guard;
  // Whether the schedule's code is better for knowing that the guard holds.
  bool uses_guard = false;
};

// In the order in which a call tries them. The last is for every shape and device. `precisions` has
// an entry for each matmul, or none if the target has no library.
std::vector<Variant> VariantsOf(ir::FusionOp fusion, const shape::ConstraintGraph& facts,
                                const DeviceSymbols& device, llvm::ArrayRef<Precision> precisions);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_VARIANTS_H_
