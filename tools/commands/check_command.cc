#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "runtime/model.h"
#include "shape_analysis/status.h"
#include "tools/check/case_folder.h"
#include "tools/commands/command.h"
#include "tools/commands/model_operand.h"
#include "tools/flags/call_flags.h"
#include "tools/flags/compile_flags.h"
#include "tools/tensors/compare.h"
#include "tools/text/escape.h"
#include "tools/text/table.h"

namespace pliant::tools {
namespace {

namespace fs = std::filesystem;

struct Settings {
  CompileRequest compile;
  CallRequest call;
  std::optional<std::string> model;  // Takes the place of each case's own.
  bool verbose = false;

  bool lowers_precision() const { return compile.options.precision != Precision::kModel; }
};

// A model in its own precision, and in a lower one if the settings ask for that.
struct Subject {
  std::unique_ptr<Model> own;
  std::unique_ptr<Model> lowered;
};

absl::StatusOr<Subject> LoadSubject(const std::string& path, const Settings& settings) {
  Subject subject;
  CompileRequest request = settings.compile;
  if (settings.lowers_precision()) {
    PLIANT_ASSIGN_OR_RETURN(subject.lowered, LoadModel(path, request, settings.call.load));
    request.options.precision = Precision::kModel;
    request.options.dump_ir.clear();
  }
  PLIANT_ASSIGN_OR_RETURN(subject.own, LoadModel(path, request, settings.call.load));
  return subject;
}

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

// A table for AddCosts, whose first column says where the inputs came from.
Table CostTable(std::string first_heading) {
  Table table("llrrr");
  table.AddRow({std::move(first_heading), "output", "greatest error", "relative RMS error",
                "cosine similarity"});
  return table;
}

// Adds a row for each output of `lowered`, with how far it is from `own_outputs`.
absl::Status AddCosts(const std::string& label, const Model& lowered,
                      absl::Span<const NamedTensor> inputs, absl::Span<const Tensor> own_outputs,
                      const RunOptions& options, Table& costs) {
  constexpr char kContext[] = "in the lower precision, ";
  const auto outputs = lowered.Run(ViewsOf(inputs), options);
  if (!outputs.ok()) return Prefixed(kContext, outputs.status());
  for (size_t i = 0; i < own_outputs.size(); ++i) {
    const std::string& name = lowered.signature().outputs[i].name;
    const absl::StatusOr<Deviation> cost =
        MeasureDeviation((*outputs)[i].view(), own_outputs[i].view());
    if (!cost.ok()) return Prefixed(absl::StrCat(kContext, "output '", name, "' "), cost.status());
    costs.AddRow({label, name, absl::StrFormat("%.2e", cost->greatest),
                  absl::StrFormat("%.2e", cost->relative_rms),
                  absl::StrFormat("%.6f", cost->cosine)});
  }
  return absl::OkStatus();
}

// A cost of 0 may only mean that this level has no instructions for the lower precision.
std::string LevelRemark(const Model& lowered) {
  return absl::StrCat("This is the code for ", lowered.code_level(),
                      ". Other CPU levels may round more.\n");
}

// Each has rows for the data sets that pass.
struct Details {
  Table differences = Table("llr");
  Table costs = Table("");
  std::string remark;
};

absl::Status CheckValidCase(const Case& valid, const Settings& settings, Details& details) {
  PLIANT_ASSIGN_OR_RETURN(const Subject subject,
                          LoadSubject(settings.model.value_or(valid.model), settings));
  if (valid.data_sets.empty()) return absl::NotFoundError("there is no test_data_set_N to run");
  details.differences.AddRow({"data set", "input shapes", "greatest difference"});
  if (subject.lowered) {
    details.costs = CostTable("data set");
    details.remark = "  " + LevelRemark(*subject.lowered);
  }
  const Signature& signature = subject.own->signature();
  const auto check = [&](const DataSet& data_set) -> absl::Status {
    PLIANT_ASSIGN_OR_RETURN(const auto inputs, ReadCaseInputs(data_set, signature));
    PLIANT_ASSIGN_OR_RETURN(const auto outputs,
                            subject.own->Run(ViewsOf(inputs), settings.call.run));
    std::string difference_text = "not compared";
    if (!subject.lowered || !data_set.outputs.empty()) {
      PLIANT_ASSIGN_OR_RETURN(const double difference,
                              CompareOutputs(data_set, outputs, signature, valid.tolerance));
      difference_text = absl::StrFormat("%.1e", difference);
    }
    details.differences.AddRow({data_set.name, ShapesText(inputs), difference_text});
    if (!subject.lowered) return absl::OkStatus();
    return AddCosts(data_set.name, *subject.lowered, inputs, outputs, settings.call.run,
                    details.costs);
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

absl::Status CheckCase(const fs::path& folder, const Settings& settings, Details& details) {
  PLIANT_ASSIGN_OR_RETURN(const Case found, ReadCase(folder));
  return found.why_invalid ? CheckInvalidCase(found, settings)
                           : CheckValidCase(found, settings, details);
}

absl::Status CheckFolders(absl::Span<const std::string> roots, const Settings& settings,
                          std::ostream& out) {
  std::vector<fs::path> folders;
  for (const std::string& root : roots) {
    PLIANT_ASSIGN_OR_RETURN(const std::vector<fs::path> found, FindCases(root));
    folders.insert(folders.end(), found.begin(), found.end());
  }

  size_t failed = 0;
  for (const fs::path& folder : folders) {
    Details details;
    const absl::Status status = CheckCase(folder, settings, details);
    if (IsUsageError(status)) return status;
    if (!status.ok()) {
      ++failed;
      out << "FAILED " << Printable(folder.string()) << ": " << PrintableLines(status.message())
          << '\n';
    } else if (settings.verbose || settings.lowers_precision()) {
      out << "passed " << Printable(folder.string()) << '\n';
      if (settings.verbose) details.differences.Print(out, "  ");
      details.costs.Print(out, "  ");
      out << details.remark;
    }
    out.flush();
  }
  out << folders.size() - failed << " passed, " << failed << " failed\n";
  if (failed == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(failed, " of ", folders.size(), " cases failed"));
}

absl::Status ShowCosts(const std::string& path, const Settings& settings, std::ostream& out) {
  PLIANT_ASSIGN_OR_RETURN(const Subject subject, LoadSubject(path, settings));
  PLIANT_ASSIGN_OR_RETURN(const auto inputs,
                          ReadInputs(settings.call.inputs, subject.own->signature()));
  PLIANT_ASSIGN_OR_RETURN(const auto outputs, subject.own->Run(ViewsOf(inputs), settings.call.run));
  Table costs = CostTable("input shapes");
  PLIANT_RETURN_IF_ERROR(
      AddCosts(ShapesText(inputs), *subject.lowered, inputs, outputs, settings.call.run, costs));
  costs.Print(out);
  out << LevelRemark(*subject.lowered);
  return absl::OkStatus();
}

absl::Status Check(const Arguments& arguments, std::ostream& out) {
  if (arguments.operands().empty()) return UsageError("DIR is missing");
  Settings settings = {.model = arguments.Text("--model"), .verbose = arguments.Has("--verbose")};
  PLIANT_ASSIGN_OR_RETURN(settings.call, ReadCallFlags(arguments));
  PLIANT_ASSIGN_OR_RETURN(settings.compile,
                          ReadCompileFlags(arguments, DimSizes::kFixAtCompileTime));
  settings.compile.cache.use = false;  // It is the compiler that is being checked.

  std::error_code ignored;
  const std::string& first = arguments.operands().front();
  const bool is_model = fs::is_regular_file(first, ignored) ||
                        (first.ends_with(".onnx") && !fs::is_directory(first, ignored));
  if (settings.call.inputs.empty() && !is_model) {
    return CheckFolders(arguments.operands(), settings, out);
  }
  if (fs::is_directory(first, ignored)) {
    return UsageError("--input is for a MODEL.onnx, but a folder's cases have their own inputs");
  }
  if (!settings.lowers_precision()) {
    return UsageError("give a folder of cases, or a MODEL.onnx with --precision bf16 or int8");
  }
  if (settings.model) return UsageError("--model is for a folder of cases");
  PLIANT_ASSIGN_OR_RETURN(const std::string path, arguments.OnlyOperand("MODEL.onnx"));
  return ShowCosts(path, settings, out);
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
          "pattern in its expect.txt.\n"
          "\n"
          "With --precision bf16 or int8, also shows how far each output moves from what the\n"
          "model's own precision gives. A case then needs no output_K.pb, and a MODEL.onnx\n"
          "with --input files may take the place of DIR.",
      .flags = {{"--verbose", "", "Print passing cases too, with a row for each data set."},
                {"--model", "MODEL", "Run this, such as a .pliant file, in place of model.onnx."},
                kInputFlag,
                kThreadsFlag,
                kDeviceFlag,
                kMemoryLimitFlag,
                kSeedFlag,
                kDimPromiseFlag,
                kForceVersionFlag,
                kGuardPagesFlag},
      .run = Check,
  };
}

}  // namespace pliant::tools
