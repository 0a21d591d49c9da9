// Reads the IR that the Python package writes for users' kernels, and simplifies those kernels.
#ifndef PLIANT_COMPILER_KERNELS_FRONT_END_H_
#define PLIANT_COMPILER_KERNELS_FRONT_END_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace pliant::kernels {

// Adds the dialects `pl` and `pk`. The reference interpreter then serves MLIR's folder.
void RegisterDialects(mlir::DialectRegistry& registry);

// Makes the pipeline `simplify-kernels` known.
void RegisterPasses();

// Gives a module with one model and its kernels, simplified. The text is trusted, as the code that
// wrote it is, so nothing from an ONNX file may come here.
absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> ReadIr(mlir::MLIRContext& context,
                                                         absl::string_view text);

}  // namespace pliant::kernels

#endif  // PLIANT_COMPILER_KERNELS_FRONT_END_H_
