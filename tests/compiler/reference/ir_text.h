// Models and arrays as text, for tests.
#ifndef PLIANT_TESTS_COMPILER_REFERENCE_IR_TEXT_H_
#define PLIANT_TESTS_COMPILER_REFERENCE_IR_TEXT_H_

#include <string>
#include <vector>

#include "compiler/reference/array.h"
#include "ir/ops.h"
#include "mlir/IR/BuiltinOps.h"

namespace pliant {

// One verified pl.model, with its context. In `text`, `f32[n, 2]` stands for its tensor type.
class ParsedModel {
 public:
  explicit ParsedModel(const std::string& text);

  ir::ModelOp model() { return *module_->getOps<ir::ModelOp>().begin(); }

 private:
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module_;
};

// Arrays are written as in "f32[2,1] 0.5 nan; i64[] 3".
std::vector<reference::Array> ParseArrays(const std::string& text);
std::string ToText(const std::vector<reference::Array>& arrays);

// The outputs of the reference interpreter, or its error message.
std::string Interpret(ir::ModelOp model, const std::string& inputs);

}  // namespace pliant

#endif  // PLIANT_TESTS_COMPILER_REFERENCE_IR_TEXT_H_
