// Any bytes are refused with a message, or give IR that verifies.
#include "compiler/onnx/import.h"
#include "compiler/onnx/onnx.pb.h"
#include "mlir/IR/Verifier.h"
#include "shape_analysis/status.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  pliant::onnx_schema::ModelProto model;
  if (!model.ParseFromArray(data, size)) return 0;
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  // A model in memory has no folder, so no input can make this program open a file.
  const auto module = pliant::onnx::Import(context, std::move(model));
  if (module.ok()) {
    PLIANT_CHECK(mlir::succeeded(mlir::verify(**module)));
  } else {
    PLIANT_CHECK(!module.status().message().empty() && !absl::IsInternal(module.status()));
  }
  return 0;
}
