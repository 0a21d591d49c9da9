#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "runtime/model.h"
#include "shape_analysis/status.h"
#include "tools/call_flags.h"
#include "tools/case_folder.h"
#include "tools/command.h"
#include "tools/compare.h"
#include "tools/compile_flags.h"
#include "tools/escape.h"
#include "tools/model_operand.h"
#include "tools/pattern.h"
#include "tools/table.h"

namespace pliant::tools {
namespace {

namespace fs = std::filesystem;

struct Settings {
  CompileRequest compile;
  CallRequest call;
  std::optional<std::string> model;  // Takes the place of each case's own.
};

absl::Status Prefixed(absl::string_view prefix, const absl::Status& status) {
  return {status.code(), absl::StrCat(prefix, status.message())};
}

// A tensor without a name goes by its position among the inputs, those with defaults last.
absl::StatusOr<std::vector<NamedTensor>> ReadCaseInputs(const DataSet& data_set,
                                                        const Signature& signature) {
  std::vector<std::string> names;
  for (const bool has_default : {false, true}) {
    for (const TensorSpec& input : signature.inputs) {
      if (input.has_default == has_default) names.push_back(input.name);
    }
  }
  std::vector<NamedTensor> inputs;
  for (const auto& [position, path] : data_set.inputs) {
    PLIANT_ASSIGN_OR_RETURN(NamedTensor input, ReadTensorFile(path));
    if (input.name.empty()) {
      if (position >= names.size()) {
        return absl::OutOfRangeError(
            absl::StrCat("there is an input_", position, ".pb, but the model has no such input"));
      }
      input.name = names[position];
    }
    inputs.push_back(std::move(input));
  }
  return inputs;
}

// Returns the greatest absolute difference.
absl::StatusOr<double> CompareOutputs(const DataSet& data_set, absl::Span<const Tensor> outputs,
                                      const Signature& signature,
                                      std::optional<Tolerance> tolerance) {
  if (data_set.outputs.empty()) return absl::NotFoundError("there is no output_K.pb to compare");
  double greatest = 0;
  for (const auto& [position, path] : data_set.outputs) {
    if (position >= outputs.size()) {
      return absl::OutOfRangeError(
          absl::StrCat("there is an output_", position, ".pb, but the model has no such output"));
    }
    PLIANT_ASSIGN_OR_RETURN(const NamedTensor expected, ReadTensorFile(path));
    const absl::StatusOr<double> difference =
        Compare(outputs[position].view(), expected.tensor.view(), tolerance);
    if (!difference.ok()) {
      return Prefixed(
          absl::StrCat("output ", position, " ('", signature.outputs[position].name, "') "),
          difference.status());
    }
    greatest = std::max(greatest, *difference);
  }
  return greatest;
}

std::string ShapesText(absl::Span<const NamedTensor> tensors) {
  return absl::StrJoin(tensors, " ", [](std::string* text, const NamedTensor& named) {
    *text += DimsToString(named.tensor.dims());
  });
}

// Adds a row to `details` for each data set that passes.
absl::Status CheckValidCase(const Case& valid, const Settings& settings, Table& details) {
  PLIANT_ASSIGN_OR_RETURN(
      const std::unique_ptr<Model> model,
      LoadModel(settings.model.value_or(valid.model), settings.compile, settings.call.load));
  if (valid.data_sets.empty()) return absl::NotFoundError("there is no test_data_set_N to run");
  details.AddRow({"data set", "input shapes", "greatest difference"});
  const auto check = [&](const DataSet& data_set) -> absl::Status {
    PLIANT_ASSIGN_OR_RETURN(const auto inputs, ReadCaseInputs(data_set, model->signature()));
    PLIANT_ASSIGN_OR_RETURN(const auto outputs, model->Run(ViewsOf(inputs), settings.call.run));
    PLIANT_ASSIGN_OR_RETURN(const double difference,
                            CompareOutputs(data_set, outputs, model->signature(), valid.tolerance));
    details.AddRow({data_set.name, ShapesText(inputs), absl::StrFormat("%.1e", difference)});
    return absl::OkStatus();
  };
  for (const DataSet& data_set : valid.data_sets) {
    if (absl::Status status = check(data_set); !status.ok()) {
      return Prefixed(data_set.name + ": ", status);
    }
  }
  return absl::OkStatus();
}

absl::Status RunWithoutComparing(const Case& invalid, const Settings& settings) {
  PLIANT_ASSIGN_OR_RETURN(
      const std::unique_ptr<Model> model,
      LoadModel(settings.model.value_or(invalid.model), settings.compile, settings.call.load));
  for (const DataSet& data_set : invalid.data_sets) {
    PLIANT_ASSIGN_OR_RETURN(const auto inputs, ReadCaseInputs(data_set, model->signature()));
    PLIANT_RETURN_IF_ERROR(model->Run(ViewsOf(inputs), settings.call.run).status());
  }
  return absl::OkStatus();
}

absl::Status CheckInvalidCase(const Case& invalid, const Settings& settings) {
  absl::Status refusal = RunWithoutComparing(invalid, settings);
  if (refusal.ok()) {
    return absl::FailedPreconditionError("accepted, but must be refused: " + *invalid.why_invalid);
  }
  if (IsUsageError(refusal)) return refusal;
  const std::string message = absl::StrJoin(
      absl::StrSplit(refusal.message(), absl::ByAnyChar(" \t\n"), absl::SkipEmpty()), " ");
  // The folder's name tends to give the cause away.
  const std::string cause =
      absl::StrReplaceAll(message, {{invalid.model.string(), invalid.model.filename().string()},
                                    {invalid.model.parent_path().string() + "/", ""}});
  for (const std::string& pattern : invalid.refusal_patterns) {
    PLIANT_ASSIGN_OR_RETURN(const bool matches, ContainsPattern(cause, pattern));
    if (!matches) {
      return absl::FailedPreconditionError(
          absl::StrCat("refused, but the message does not match '", pattern, "': ", message));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckCase(const fs::path& folder, const Settings& settings, Table& details) {
  PLIANT_ASSIGN_OR_RETURN(const Case found, ReadCase(folder));
  return found.why_invalid ? CheckInvalidCase(found, settings)
                           : CheckValidCase(found, settings, details);
}

absl::Status CheckFolders(const Arguments& arguments, std::ostream& out) {
  if (arguments.operands().empty()) return UsageError("DIR is missing");
  Settings settings = {.model = arguments.Text("--model")};
  PLIANT_ASSIGN_OR_RETURN(settings.call, ReadCallFlags(arguments));
  PLIANT_ASSIGN_OR_RETURN(settings.compile,
                          ReadCompileFlags(arguments, DimSizes::kFixAtCompileTime));
  settings.compile.cache.use = false;  // It is the compiler that is being checked.
  std::vector<fs::path> folders;
  for (const std::string& root : arguments.operands()) {
    PLIANT_ASSIGN_OR_RETURN(const std::vector<fs::path> found, FindCases(root));
    folders.insert(folders.end(), found.begin(), found.end());
  }

  size_t failed = 0;
  for (const fs::path& folder : folders) {
    Table details("llr");
    const absl::Status status = CheckCase(folder, settings, details);
    if (IsUsageError(status)) return status;
    if (!status.ok()) {
      ++failed;
      out << "FAILED " << Printable(folder.string()) << ": " << PrintableLines(status.message())
          << '\n';
    } else if (arguments.Has("--verbose")) {
      out << "passed " << Printable(folder.string()) << '\n';
      details.Print(out, "  ");
    }
    out.flush();
  }
  out << folders.size() - failed << " passed, " << failed << " failed\n";
  if (failed == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(failed, " of ", folders.size(), " cases failed"));
}

}  // namespace

Command CheckCommand() {
  return {
      .name = "check",
      .summary = "Run test cases and compare with their expected outputs",
      .usage = "DIR... [FLAG]...",
      .description =
          "Finds each folder that holds a model.onnx, compiles it once, and runs all its\n"
          "test_data_set_N/input_K.pb against output_K.pb. A data.json may set rtol and\n"
          "atol. A case with a why.txt must be refused, with a message that matches each\n"
          "pattern in its expect.txt.",
      .flags = {{"--verbose", "", "Print passing cases too, with a row for each data set."},
                {"--model", "MODEL", "Run this, such as a .pliant file, in place of model.onnx."},
                kThreadsFlag,
                kDeviceFlag,
                kMemoryLimitFlag,
                kDimPromiseFlag,
                kForceVersionFlag,
                kGuardPagesFlag},
      .run = CheckFolders,
  };
}

}  // namespace pliant::tools
