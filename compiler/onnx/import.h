// Turns an ONNX model into the `pl` dialect.
#ifndef PLIANT_COMPILER_ONNX_IMPORT_H_
#define PLIANT_COMPILER_ONNX_IMPORT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/compile.h"
#include "compiler/onnx/source.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace pliant::onnx_schema {
class ModelProto;
}  // namespace pliant::onnx_schema

namespace pliant::onnx {

// The fields mean what they do in CompileOptions.
struct ImportOptions {
  std::vector<DimRange> dims;
  bool ignore_dim_names = false;
  bool freeze_initializers = false;
  std::string assume;
  bool recompiles = false;
  CustomOperators* operators = nullptr;  // It gains the answers that the import asks for.
};

// Gives a module with one pl.model, and loads the dialect if need be. The model is not trusted:
// whatever is damaged, malformed or unsupported is an error that names it.
absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Import(mlir::MLIRContext& context,
                                                         const std::string& path,
                                                         const ImportOptions& options = {});

// The same for a model that has been opened. Drops its bytes once they are parsed. External data
// that was given in memory must outlive the result.
absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Import(mlir::MLIRContext& context, Source& source,
                                                         const ImportOptions& options = {});

// Imports only for the sake of the answers of custom operators, and keeps the source's bytes.
absl::Status TryImport(mlir::MLIRContext& context, Source& source, const ImportOptions& options);

// For a model in memory, which cannot have external data.
absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Import(mlir::MLIRContext& context,
                                                         onnx_schema::ModelProto model,
                                                         const ImportOptions& options = {});

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_IMPORT_H_
