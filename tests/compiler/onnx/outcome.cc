#include "tests/compiler/onnx/outcome.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/reference/interpreter.h"
#include "gtest/gtest.h"
#include "mlir/IR/Verifier.h"
#include "tests/compiler/onnx/model_text.h"

namespace pliant::onnx {
namespace {

void Print(std::string* text, const reference::Array& array) {
  std::vector<std::string> elements;
  for (int64_t i = 0; i < array.size(); ++i) {
    if (ir::IsFloat(array.dtype())) {
      const double value = array.FloatAt(i);
      elements.push_back(std::isnan(value) ? "nan" : absl::StrFormat("%.4g", value));
    } else {
      elements.push_back(absl::StrCat(array.IntegerAt(i)));
    }
  }
  absl::StrAppend(text, ir::stringifyDType(array.dtype()).str(), "[",
                  absl::StrJoin(array.dims(), ","), "]{", absl::StrJoin(elements, " "), "}");
}

}  // namespace

Outcome::Outcome()
    : context_(std::make_unique<mlir::MLIRContext>(mlir::MLIRContext::Threading::DISABLED)) {}

Outcome::Outcome(const char* text, int opset, const ImportOptions& options)
    : Outcome(ParseModel(text, opset), options) {}

Outcome::Outcome(onnx_schema::ModelProto model, const ImportOptions& options) : Outcome() {
  Keep(Import(*context_, std::move(model), options));
}

Outcome Outcome::OfFile(const std::string& path) {
  Outcome outcome;
  outcome.Keep(Import(*outcome.context_, path));
  return outcome;
}

void Outcome::Keep(absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> module) {
  if (!module.ok()) {
    refusal_ = absl::StrCat("refused: ", module.status().message());
    return;
  }
  module_ = *std::move(module);
  EXPECT_TRUE(mlir::succeeded(mlir::verify(*module_)));
}

std::string Outcome::Ir() const {
  if (!module_) return refusal_;
  std::string text;
  llvm::raw_string_ostream stream(text);
  module_.get()->print(stream, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope());
  return text;
}

std::string Outcome::Run(const char* inputs) const {
  if (!module_) return refusal_;
  auto model = mlir::cast<ir::ModelOp>(module_.get().getBody()->front());
  std::vector<std::optional<reference::Array>> arrays;
  llvm::append_range(arrays, ParseArrays(inputs));
  arrays.resize(model.getInputNames().size());
  const auto outputs = reference::RunWithDefaults(model, arrays);
  if (!outputs.ok()) return absl::StrCat("failed: ", outputs.status().message());
  return absl::StrJoin(*outputs, " ", Print);
}

}  // namespace pliant::onnx
