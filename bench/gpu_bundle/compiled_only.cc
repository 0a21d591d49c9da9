// What `check` and `bench` ask of tools/commands/model_operand.h and tools/flags/compile_flags.h,
// for a program with no compiler: every model is a .pliant file.
#include "shape_analysis/status.h"
#include "tools/commands/model_operand.h"
#include "tools/flags/compile_flags.h"

namespace pliant::tools {

absl::StatusOr<CompileRequest> ReadCompileFlags(const Arguments& arguments, DimSizes sizes) {
  CompileRequest request;
  PLIANT_ASSIGN_OR_RETURN(request.call_dims, ParseDimFlags(arguments.Values("--dim")));
  for (const DimFlag& dim : request.call_dims) {
    if (dim.is_range || sizes == DimSizes::kFixAtCompileTime) {
      return UsageError("--dim " + dim.name + " is for the compiler, which this program lacks");
    }
  }
  return request;
}

absl::StatusOr<bool> IsCompiledModel(const std::string& /*path*/) { return true; }

absl::StatusOr<ModelOperand> ModelOperand::Resolve(const std::string& path,
                                                   const CompileRequest& /*request*/) {
  ModelOperand operand;
  operand.path_ = path;
  return operand;
}

}  // namespace pliant::tools
