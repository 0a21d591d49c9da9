#include <sstream>

#include "absl/strings/str_cat.h"
#include "compiler/compile.h"
#include "compiler/onnx/source.h"
#include "compiler/options.h"
#include "proto/file.h"
#include "shape_analysis/status.h"
#include "tools/commands/command.h"
#include "tools/commands/model_operand.h"
#include "tools/flags/compile_flags.h"
#include "tools/metal/folder.h"
#include "tools/text/escape.h"

namespace pliant::tools {
namespace {

absl::Status CompileToFile(const Arguments& arguments, std::ostream& out) {
  PLIANT_ASSIGN_OR_RETURN(const std::string model, arguments.OnlyOperand("MODEL.onnx"));
  const std::optional<std::string> output = arguments.Text("--output");
  const std::optional<std::string> metal = arguments.Text("--emit-metal");
  if (!output && !metal) return UsageError("-o MODEL.pliant is missing");
  PLIANT_ASSIGN_OR_RETURN(CompileRequest request,
                          ReadCompileFlags(arguments, DimSizes::kFixAtCompileTime));
  if (metal) {
    request.options.target = arguments.Text("--target").value_or("vulkan");
    if (request.options.target != "vulkan")
      return UsageError("--emit-metal is for --target vulkan");
    PLIANT_RETURN_IF_ERROR(CheckOptions(request.options));
  }
  PLIANT_ASSIGN_OR_RETURN(const bool compiled, IsCompiledModel(model));
  if (compiled) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", model, "' is compiled already; give the ONNX model that it came from"));
  }
  if (output) PLIANT_RETURN_IF_ERROR(onnx::RefuseToOverwrite(model, *output));

  std::ostringstream explanation;
  if (arguments.Has("--explain")) request.options.explain = &explanation;
  const absl::StatusOr<proto::Artifact> artifact = CompileShowingProgress(model, request.options);
  out << PrintableLines(explanation.str());
  PLIANT_RETURN_IF_ERROR(artifact.status());
  if (metal) PLIANT_RETURN_IF_ERROR(WriteMetalFolder(artifact->program, *metal));
  return output ? proto::WriteFile(*artifact, *output) : absl::OkStatus();
}

}  // namespace

Command CompileCommand() {
  return {
      .name = "compile",
      .summary = "Compile an ONNX model into a .pliant file",
      .usage = "MODEL.onnx -o MODEL.pliant [FLAG]...",
      .description =
          "Compiles a model for every size of its dynamic dims. The output is written\n"
          "whole or not at all.",
      .flags = {{.name = "--output", .value = "FILE", .help = "The file to write.", .alias = "-o"},
                {"--emit-metal", "DIR",
                 "Compile for Vulkan, and write the kernels into DIR as Metal source, with a "
                 "manifest. -o is then optional."},
                kDimPromiseFlag,
                {"--explain", "",
                 "Print whether padding is skipped, and why neighbouring kernels were not fused."}},
      .run = CompileToFile,
  };
}

}  // namespace pliant::tools
