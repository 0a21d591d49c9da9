// Imports the nodes of operators that the host program defines.
//
// The importer describes a node as a question in JSON. A dim that is not constant has a name, and
// dims that are identical have the same one. A float is in hexadecimal, as C writes it:
//
//   {"operator": "com.example.Scale", "outputs": 1,
//    "inputs": [{"dtype": "f32", "dims": ["d0", 768]}, null],
//    "attributes": {"axes": [{"i": 1}], "factor": {"f": "0x1p-1"}, "mode": {"s": "fast"}}}
//
// The answer is IR: a model over those names, with an input for each that the node has, and the
// kernels that it launches. Its ops take the node's place, and its checks become the node's.
#ifndef PLIANT_COMPILER_ONNX_GRAPH_CUSTOM_OPERATORS_H_
#define PLIANT_COMPILER_ONNX_GRAPH_CUSTOM_OPERATORS_H_

#include <map>
#include <string>

#include "compiler/compile.h"
#include "compiler/onnx/graph/node.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/SymbolTable.h"

namespace pliant::onnx {

class CustomImporter {
 public:
  // The kernels go to `module`, and new answers to `operators`.
  CustomImporter(CustomOperators& operators, mlir::ModuleOp module)
      : operators_(operators), kernels_(module) {}

  bool Defines(const std::string& name) const { return operators_.names.contains(name); }
  Result Import(const std::string& name, const Node& node);

 private:
  absl::StatusOr<ir::ModelOp> Ask(const std::string& question, const Node& node);

  CustomOperators& operators_;
  mlir::SymbolTable kernels_;
  // By question. Their launches have the names that the kernels got in `kernels_`.
  std::map<std::string, mlir::OwningOpRef<mlir::ModuleOp>> definitions_;
};

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_GRAPH_CUSTOM_OPERATORS_H_
