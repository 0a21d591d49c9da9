// pliant-opt: parses IR, runs passes by name and prints the result.

#include <vector>

#include "compiler/back_ends.h"
#include "compiler/codegen/elements/builder.h"
#include "compiler/kernels/front_end.h"
#include "compiler/pipeline.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char** argv) {
  pliant::RegisterAllPasses();
  mlir::DialectRegistry registry;
  pliant::kernels::RegisterDialects(registry);
  pliant::codegen::RegisterKernelDialects(registry);
  pliant::RegisterBackEndIr(registry);

  // All the models of a file share one table of expressions, which is not thread-safe.
  char single_threaded[] = "--mlir-disable-threading";
  std::vector<char*> arguments(argv, argv + argc);
  arguments.insert(arguments.begin() + 1, single_threaded);
  return mlir::asMainReturnCode(mlir::MlirOptMain(static_cast<int>(arguments.size()),
                                                  arguments.data(), "Runs Pliant's passes on IR\n",
                                                  registry));
}
