#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"
#include "tools/commands/command.h"
#include "tools/commands/model_operand.h"
#include "tools/flags/call_flags.h"
#include "tools/flags/compile_flags.h"
#include "tools/inspect/inspection.h"

namespace pliant::tools {
namespace {

absl::Status Describe(const Arguments& arguments, std::ostream& out) {
  PLIANT_ASSIGN_OR_RETURN(const std::string path, arguments.OnlyOperand("MODEL"));
  if (arguments.Has("--json") && arguments.Has("--dot")) {
    return UsageError("give --json or --dot, not both");
  }
  PLIANT_ASSIGN_OR_RETURN(const CallRequest call, ReadCallFlags(arguments));
  PLIANT_ASSIGN_OR_RETURN(const CompileRequest compile,
                          ReadCompileFlags(arguments, DimSizes::kUseInCalls));
  std::map<std::string, int64_t> dims;
  for (const DimFlag& dim : compile.call_dims) {
    if (dim.sizes.size() > 1) {
      return UsageError(absl::StrCat("--dim ", dim.name, " takes one size, not a list"));
    }
    dims[dim.name] = dim.sizes[0];
  }

  PLIANT_ASSIGN_OR_RETURN(const ModelOperand operand, ModelOperand::Resolve(path, compile));
  PLIANT_ASSIGN_OR_RETURN(const proto::VerifiedFile file, operand.Open());
  PLIANT_ASSIGN_OR_RETURN(const Inspection inspection, Inspect(file, dims, call.load.threads));
  if (arguments.Has("--json")) {
    PrintAsJson(inspection, out);
  } else if (arguments.Has("--dot")) {
    PrintAsDot(inspection, out);
  } else {
    PrintAsText(inspection, out);
  }
  return absl::OkStatus();
}

}  // namespace

Command InspectCommand() {
  return {
      .name = "inspect",
      .summary = "Show a model's signature, constraints and kernels",
      .usage = "MODEL [--dim NAME=N]... [--json | --dot] [FLAG]...",
      .description =
          "Shows what the compiler made of a model, without running any of its code. MODEL\n"
          "is a .pliant file for any device, or an ONNX model to compile first.",
      .flags = {{"--dim", "NAME=N",
                 "With a size for each input dim, also show the versions picked and the peak "
                 "memory. NAME=MIN..MAX is a promise to the compiler instead.",
                 true},
                kThreadsFlag,
                {"--json", "", "Print JSON."},
                {"--dot", "", "Print the fusion groups and the constraint graph for Graphviz."},
                kNoCacheFlag,
                kCacheDirFlag,
                kCacheLimitFlag},
      .run = Describe,
  };
}

}  // namespace pliant::tools
