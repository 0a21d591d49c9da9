// usage: interpret MODEL OUTPUT.npy INPUT.npy...
// Writes what the reference interpreter gives for the first output of an ONNX model.
#include <vector>

#include "compiler/onnx/import.h"
#include "compiler/reference/interpreter.h"
#include "tests/compiler/plan/array_tensors.h"
#include "tools/tensors/tensor_file.h"

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = pliant::onnx::Import(context, std::string(argv[1])).value();
  std::vector<pliant::Tensor> inputs;
  for (int i = 3; i < argc; ++i)
    inputs.push_back(pliant::tools::ReadTensorFile(argv[i]).value().tensor);
  const pliant::ir::ModelOp model = *module->getOps<pliant::ir::ModelOp>().begin();
  const auto outputs = pliant::reference::Run(model, pliant::ArraysOf(inputs)).value();
  return pliant::tools::WriteTensorFile(argv[2], pliant::tools::TensorFormat::kNpy, "",
                                        pliant::ViewsOf(outputs)[0])
                 .ok()
             ? 0
             : 1;
}
