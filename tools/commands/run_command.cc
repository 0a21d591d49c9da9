#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/home_folder.h"
#include "runtime/call/trace.h"
#include "runtime/model.h"
#include "shape_analysis/status.h"
#include "tools/commands/command.h"
#include "tools/commands/model_operand.h"
#include "tools/flags/call_flags.h"
#include "tools/flags/compile_flags.h"
#include "tools/tensors/elements.h"
#include "tools/tensors/npy.h"
#include "tools/tensors/tensor_file.h"
#include "tools/text/escape.h"

namespace pliant::tools {
namespace {

constexpr int64_t kValuesShown = 8;
constexpr double kEndlessSeconds = 1e9;  // The clock could overflow not far past this.

std::string Statistics(const Tensor& tensor) {
  const TensorView view = tensor.view();
  int64_t numbers = 0;
  int64_t least = 0;
  int64_t greatest = 0;
  double sum = 0;
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    const double value = ElementValue(view, i);
    if (std::isnan(value)) continue;
    if (numbers == 0 || value < ElementValue(view, least)) least = i;
    if (numbers == 0 || value > ElementValue(view, greatest)) greatest = i;
    ++numbers;
    sum += value;
  }
  if (numbers == 0) return "all NaN";
  std::string text = absl::StrFormat("min %s, max %s, mean %.7g", ElementText(view, least),
                                     ElementText(view, greatest), sum / numbers);
  const int64_t nans = tensor.element_count() - numbers;
  return nans == 0 ? text : absl::StrCat(text, ", besides ", nans, " NaN");
}

void PrintSummary(const std::string& name, const Tensor& tensor, std::ostream& out) {
  out << Printable(name) << ": " << TypeText(tensor.view()) << "\n  [";
  for (int64_t i = 0; i < std::min(tensor.element_count(), kValuesShown); ++i) {
    out << (i == 0 ? "" : ", ") << ElementText(tensor.view(), i);
  }
  if (tensor.element_count() > kValuesShown) {
    out << ", ...]\n  " << Statistics(tensor) << '\n';
  } else {
    out << "]\n";
  }
}

absl::Status RequireFormatHoldsOutputs(TensorFormat format, const Signature& signature) {
  for (const TensorSpec& output : signature.outputs) {
    if (format == TensorFormat::kNpy && !NpyCanHold(output.dtype)) {
      return absl::InvalidArgumentError(
          absl::StrCat("output '", output.name, "' is ", DTypeName(output.dtype),
                       ", which a .npy file cannot hold; use --output-format pb"));
    }
  }
  return absl::OkStatus();
}

absl::Status WriteOutputs(const std::string& name, TensorFormat format, const Signature& signature,
                          absl::Span<const Tensor> outputs) {
  PLIANT_ASSIGN_OR_RETURN(const std::filesystem::path folder, ExpandHome(name));
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot create the folder '", folder.string(), "': ", error.message()));
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    const std::string file =
        absl::StrCat("output_", k, format == TensorFormat::kNpy ? ".npy" : ".pb");
    PLIANT_RETURN_IF_ERROR(
        WriteTensorFile(folder / file, format, signature.outputs[k].name, outputs[k].view()));
  }
  return absl::OkStatus();
}

// The trace is written even if the call fails, since it shows where the time went.
absl::StatusOr<std::vector<Tensor>> Call(const Model& model, absl::Span<const NamedInput> inputs,
                                         RunOptions options, std::optional<double> timeout,
                                         const std::optional<std::string>& trace_file) {
  using Clock = std::chrono::steady_clock;
  Trace trace;
  if (trace_file) options.trace = &trace;
  if (timeout && *timeout < kEndlessSeconds) {
    options.deadline =
        Clock::now() + std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(*timeout));
  }
  absl::StatusOr<std::vector<Tensor>> outputs = model.Run(inputs, options);
  absl::Status saved = trace_file ? trace.Save(*trace_file) : absl::OkStatus();
  if (outputs.ok() && !saved.ok()) return saved;
  return outputs;
}

absl::Status RunOnce(const Arguments& arguments, std::ostream& out) {
  PLIANT_ASSIGN_OR_RETURN(const std::string path, arguments.OnlyOperand("MODEL"));
  const std::optional<std::string> folder = arguments.Text("--output-dir");
  PLIANT_ASSIGN_OR_RETURN(const std::optional<size_t> choice,
                          arguments.Choice("--output-format", {"npy", "pb"}));
  if (choice && !folder) return UsageError("--output-format needs --output-dir");
  const TensorFormat format = choice == 1 ? TensorFormat::kPb : TensorFormat::kNpy;
  PLIANT_ASSIGN_OR_RETURN(const std::optional<double> timeout,
                          arguments.PositiveNumber("--timeout"));
  PLIANT_ASSIGN_OR_RETURN(const CallRequest call, ReadCallFlags(arguments));
  PLIANT_ASSIGN_OR_RETURN(const CompileRequest compile,
                          ReadCompileFlags(arguments, DimSizes::kFixAtCompileTime));

  PLIANT_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model, LoadModel(path, compile, call.load));
  const Signature& signature = model->signature();
  if (folder) PLIANT_RETURN_IF_ERROR(RequireFormatHoldsOutputs(format, signature));
  PLIANT_ASSIGN_OR_RETURN(const std::vector<NamedTensor> inputs,
                          ReadInputs(call.inputs, signature));
  PLIANT_ASSIGN_OR_RETURN(
      const std::vector<Tensor> outputs,
      Call(*model, ViewsOf(inputs), call.run, timeout, arguments.Text("--trace")));

  if (folder) return WriteOutputs(*folder, format, signature, outputs);
  for (size_t k = 0; k < outputs.size(); ++k) {
    PrintSummary(signature.outputs[k].name, outputs[k], out);
  }
  return absl::OkStatus();
}

}  // namespace

Command RunCommand() {
  return {
      .name = "run",
      .summary = "Run a model on tensors from files",
      .usage = "MODEL [--input NAME=FILE]... [--output-dir DIR] [FLAG]...",
      .description =
          "Calls a model once, and prints a summary of each output or writes it to a\n"
          "file. MODEL is a .pliant file, or an ONNX model to compile first.",
      .flags = {kInputFlag,
                {"--output-dir", "DIR",
                 "Create DIR, and write the model's output number K to DIR/output_K.FORMAT."},
                {"--output-format", "FORMAT", "npy (default) or pb."},
                kThreadsFlag,
                kDeviceFlag,
                kMemoryLimitFlag,
                kSeedFlag,
                {"--timeout", "SECONDS", "Stop the call once it has lasted so long."},
                {"--trace", "FILE", "Write when each kernel ran, as a Chrome trace."},
                kDimPromiseFlag,
                kNoCacheFlag,
                kCacheDirFlag,
                kCacheLimitFlag,
                kForceVersionFlag,
                kGuardPagesFlag},
      .run = RunOnce,
  };
}

}  // namespace pliant::tools
