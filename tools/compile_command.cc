#include <climits>
#include <filesystem>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "compiler/compile.h"
#include "google/protobuf/io/coded_stream.h"
#include "proto/file.h"
#include "proto/file_image.h"
#include "shape_analysis/status.h"
#include "tools/command.h"
#include "tools/compile_flags.h"
#include "tools/escape.h"
#include "tools/model_operand.h"

namespace pliant::tools {
namespace {

namespace fs = std::filesystem;

// The files that an ONNX model names as external data. Searching for the encoded entry finds those
// of every subgraph, function and attribute without parsing the weights.
std::vector<std::string> ExternalDataFiles(absl::string_view model) {
  constexpr absl::string_view kKeyAndValueTag = "\x0A\x08location\x12";
  std::vector<std::string> files;
  for (size_t at = 0; (at = model.find(kKeyAndValueTag, at)) != absl::string_view::npos;) {
    at += kKeyAndValueTag.size();
    const absl::string_view value = model.substr(at, PATH_MAX);
    google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(value.data()),
                                                  value.size());
    int length = 0;
    std::string file;
    if (stream.ReadVarintSizeAsInt(&length) && stream.ReadString(&file, length)) {
      files.push_back(std::move(file));
    }
  }
  return files;
}

absl::Status RefuseToOverwriteInput(const std::string& model, const std::string& output) {
  std::error_code ignored;
  if (!fs::is_regular_file(output, ignored)) return absl::OkStatus();
  const auto refusal = [&](absl::string_view what) {
    return absl::InvalidArgumentError(
        absl::StrCat("the output '", output, "' would overwrite ", what, "; choose another name"));
  };
  if (fs::equivalent(model, output, ignored)) return refusal("the model itself");
  PLIANT_ASSIGN_OR_RETURN(const proto::FileImage image, proto::FileImage::Map(model));
  for (const std::string& file : ExternalDataFiles(image.bytes())) {
    if (fs::equivalent(fs::path(model).parent_path() / file, output, ignored)) {
      return refusal("the model's external data");
    }
  }
  return absl::OkStatus();
}

absl::Status CompileToFile(const Arguments& arguments, std::ostream& out) {
  PLIANT_ASSIGN_OR_RETURN(const std::string model, arguments.OnlyOperand("MODEL.onnx"));
  const std::optional<std::string> output = arguments.Text("--output");
  if (!output) return UsageError("-o MODEL.pliant is missing");
  PLIANT_ASSIGN_OR_RETURN(CompileRequest request,
                          ReadCompileFlags(arguments, DimSizes::kFixAtCompileTime));
  PLIANT_ASSIGN_OR_RETURN(const bool compiled, IsCompiledModel(model));
  if (compiled) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", model, "' is compiled already; give the ONNX model that it came from"));
  }
  PLIANT_RETURN_IF_ERROR(RefuseToOverwriteInput(model, *output));

  std::ostringstream explanation;
  if (arguments.Has("--explain")) request.options.explain = &explanation;
  const absl::StatusOr<proto::Artifact> artifact = CompileShowingProgress(model, request.options);
  out << PrintableLines(explanation.str());
  PLIANT_RETURN_IF_ERROR(artifact.status());
  return proto::WriteFile(*artifact, *output);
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
                kDimPromiseFlag,
                {"--explain", "", "Print why neighbouring kernels were not fused."}},
      .run = CompileToFile,
  };
}

}  // namespace pliant::tools
