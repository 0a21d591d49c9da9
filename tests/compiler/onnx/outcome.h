// What comes of importing a model, as text for tests to match.
#ifndef PLIANT_TESTS_COMPILER_ONNX_OUTCOME_H_
#define PLIANT_TESTS_COMPILER_ONNX_OUTCOME_H_

#include <memory>
#include <string>

#include "compiler/onnx/import.h"
#include "compiler/onnx/onnx.pb.h"

namespace pliant::onnx {

// Imports and verifies a model. If it is refused, each method gives "refused: " and the message.
class Outcome {
 public:
  // `text` is as in model_text.h.
  explicit Outcome(const char* text, int opset = 18, const ImportOptions& options = {});
  explicit Outcome(onnx_schema::ModelProto model, const ImportOptions& options = {});
  static Outcome OfFile(const std::string& path);

  // The printed IR, with locations.
  std::string Ir() const;

  // What the reference interpreter gives for tensors written as in model_text.h, in the same
  // form with four significant digits; or "failed: " and the message. Trailing inputs with a
  // default may be left out.
  std::string Run(const char* inputs = "") const;

 private:
  Outcome();
  void Keep(absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> module);

  std::unique_ptr<mlir::MLIRContext> context_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  std::string refusal_;
};

}  // namespace pliant::onnx

#endif  // PLIANT_TESTS_COMPILER_ONNX_OUTCOME_H_
