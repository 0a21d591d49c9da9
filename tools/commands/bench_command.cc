#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/raw_os_ostream.h"
#include "runtime/call/trace.h"
#include "runtime/model.h"
#include "shape_analysis/status.h"
#include "tools/bench/bench_inputs.h"
#include "tools/bench/measure.h"
#include "tools/bench/simulation.h"
#include "tools/commands/command.h"
#include "tools/commands/model_operand.h"
#include "tools/flags/call_flags.h"
#include "tools/flags/compile_flags.h"
#include "tools/inspect/inspection.h"
#include "tools/text/escape.h"
#include "tools/text/table.h"

namespace pliant::tools {
namespace {

constexpr int64_t kMaxRuns = 100'000'000;

struct Result {
  Shape shape;
  Latency latency;
  std::optional<std::vector<double>> samples;
  std::optional<std::vector<KernelCost>> kernels;
  std::optional<Simulation> simulation;
};

struct Report {
  double load_seconds = 0;
  std::optional<double> first_call_seconds;
  std::vector<Result> results;
};

double Ratio(double amount, double total) { return total > 0 ? amount / total : 0; }

double BillionsPerSecond(double amount, double seconds) { return Ratio(amount, seconds) / 1e9; }

KernelCost Total(absl::Span<const KernelCost> kernels) {
  KernelCost total = {.name = "all kernels"};
  for (const KernelCost& kernel : kernels) {
    total.launches += kernel.launches;
    total.flops += kernel.flops;
    total.bytes += kernel.bytes;
    total.seconds += kernel.seconds;
  }
  return total;
}

void PrintHeading(const char* what, const Shape& shape, std::ostream& out) {
  out << '\n'
      << what << (shape.empty() ? "" : " at ")
      << Printable(absl::StrJoin(shape, ", ", absl::PairFormatter(" = "))) << ":\n";
}

void PrintProfile(const Shape& shape, std::vector<KernelCost> kernels, std::ostream& out) {
  PrintHeading("Kernels", shape, out);
  kernels.push_back(Total(kernels));
  Table table("lllrrrrr");
  table.AddRow({"kernel", "kind", "version", "launches", "time us", "share", "GFLOP/s", "GB/s"});
  for (const KernelCost& kernel : kernels) {
    table.AddRow({kernel.name, kernel.kind, kernel.version, absl::StrCat(kernel.launches),
                  absl::StrFormat("%.1f", kernel.seconds * 1e6),
                  absl::StrFormat("%.1f%%", 100 * Ratio(kernel.seconds, kernels.back().seconds)),
                  absl::StrFormat("%.1f", BillionsPerSecond(kernel.flops, kernel.seconds)),
                  absl::StrFormat("%.1f", BillionsPerSecond(kernel.bytes, kernel.seconds))});
  }
  table.Print(out);
}

void PrintText(const Model& model, absl::Span<const Result> results, std::ostream& out) {
  out << Printable(model.code_level()) << ", " << model.threads()
      << (model.threads() == 1 ? " thread\n" : " threads\n");
  if (model.is_simulated())
    out << "The times are the simulator's own, and say nothing of a chip.\n";
  std::vector<std::string> heading;
  for (const auto& [name, size] : results.front().shape) heading.push_back(name);
  heading.insert(heading.end(), {"median ms", "min ms", "p99 ms", "runs"});
  Table table(std::string(heading.size(), 'r'));
  table.AddRow(heading);
  for (const Result& result : results) {
    std::vector<std::string> row;
    for (const auto& [name, size] : result.shape) row.push_back(absl::StrCat(size));
    for (const double seconds : {result.latency.median, result.latency.min, result.latency.p99}) {
      row.push_back(absl::StrFormat("%.4f", seconds * 1e3));
    }
    row.push_back(absl::StrCat(result.latency.runs));
    table.AddRow(std::move(row));
  }
  table.Print(out);
  for (const Result& result : results) {
    if (result.kernels) PrintProfile(result.shape, *result.kernels, out);
    if (!result.simulation) continue;
    PrintHeading("Simulated cycles and busy units", result.shape, out);
    result.simulation->Print(result.kernels.has_value(), out);
  }
}

void WriteKernels(absl::Span<const KernelCost> kernels, llvm::json::OStream& json) {
  const double total_seconds = Total(kernels).seconds;
  for (const KernelCost& kernel : kernels) {
    json.object([&] {
      json.attribute("name", ValidUtf8(kernel.name));
      json.attribute("kind", ValidUtf8(kernel.kind));
      json.attribute("version", ValidUtf8(kernel.version));
      json.attribute("launches", kernel.launches);
      json.attribute("median_ms", kernel.seconds * 1e3);
      json.attribute("share", Ratio(kernel.seconds, total_seconds));
      json.attribute("gflop_per_s", BillionsPerSecond(kernel.flops, kernel.seconds));
      json.attribute("gb_per_s", BillionsPerSecond(kernel.bytes, kernel.seconds));
    });
  }
}

void WriteResult(const Result& result, llvm::json::OStream& json) {
  json.attributeObject("dims", [&] {
    for (const auto& [name, size] : result.shape) json.attribute(ValidUtf8(name), size);
  });
  json.attribute("runs", result.latency.runs);
  json.attribute("median_ms", result.latency.median * 1e3);
  json.attribute("min_ms", result.latency.min * 1e3);
  json.attribute("p99_ms", result.latency.p99 * 1e3);
  if (result.samples) {
    json.attributeArray("samples_ms", [&] {
      for (const double seconds : *result.samples) json.value(seconds * 1e3);
    });
  }
  if (result.kernels) json.attributeArray("kernels", [&] { WriteKernels(*result.kernels, json); });
  if (result.simulation)
    json.attributeObject("simulated",
                         [&] { result.simulation->Write(result.kernels.has_value(), json); });
}

void PrintJson(const Model& model, const Report& report, std::ostream& out) {
  llvm::raw_os_ostream stream(out);
  llvm::json::OStream json(stream, /*IndentSize=*/2);
  json.object([&] {
    json.attribute("level", ValidUtf8(model.code_level()));
    json.attribute("threads", model.threads());
    json.attribute("load_ms", report.load_seconds * 1e3);
    if (report.first_call_seconds) {
      json.attribute("first_call_ms", *report.first_call_seconds * 1e3);
    }
    if (const auto bytes = PeakResidentBytes()) json.attribute("peak_resident_bytes", *bytes);
    json.attributeArray("results", [&] {
      for (const Result& result : report.results) json.object([&] { WriteResult(result, json); });
    });
  });
  stream << '\n';
}

absl::StatusOr<MeasureOptions> ReadMeasureFlags(const Arguments& arguments) {
  MeasureOptions options;
  PLIANT_ASSIGN_OR_RETURN(const auto seconds, arguments.PositiveNumber("--seconds"));
  PLIANT_ASSIGN_OR_RETURN(options.runs, arguments.Integer("--runs", 1, kMaxRuns));
  PLIANT_ASSIGN_OR_RETURN(options.warm_up, arguments.Integer("--warm-up", 0, kMaxRuns));
  if (seconds && options.runs) return UsageError("give --seconds or --runs, not both");
  if (arguments.Has("--samples") && !arguments.Has("--json")) {
    return UsageError("--samples needs --json");
  }
  options.seconds = seconds.value_or(options.seconds);
  return options;
}

absl::StatusOr<std::vector<DimFlag>> WithFixedDims(std::vector<DimFlag> dims,
                                                   const std::string& path,
                                                   const ModelOperand& operand) {
  // Loading has checked the weights. To read them through a second mapping would count them twice
  // in the resident size.
  PLIANT_ASSIGN_OR_RETURN(const bool compiled, IsCompiledModel(path));
  PLIANT_ASSIGN_OR_RETURN(
      const proto::VerifiedFile file,
      compiled ? proto::VerifiedFile::Open(path, {.verify_weights = false}) : operand.Open());
  for (const auto& [name, size] : FixedDims(file.program())) {
    if (std::ranges::find(dims, name, &DimFlag::name) == dims.end()) dims.push_back({name, {size}});
  }
  return dims;
}

// A default of static shape is left to the model, as MakeInputs leaves it.
bool LeavesNothingToGenerate(const Signature& signature, absl::Span<const NamedTensor> given) {
  return std::ranges::all_of(signature.inputs, [&](const TensorSpec& input) {
    const bool is_static =
        std::ranges::all_of(input.dims, [](const DimSpec& dim) { return dim.size.has_value(); });
    return (input.has_default && is_static) ||
           std::ranges::find(given, input.name, &NamedTensor::name) != given.end();
  });
}

absl::StatusOr<Result> Measure(const Model& model, const Shape& shape,
                               absl::Span<const NamedInput> inputs, const MeasureOptions& options,
                               const Arguments& arguments, Trace* trace) {
  PLIANT_ASSIGN_OR_RETURN(std::vector<double> samples, TimeCalls(model, inputs, options));
  Result result = {.shape = shape};
  if (arguments.Has("--samples")) result.samples = samples;
  result.latency = Summarize(std::move(samples));
  if (arguments.Has("--profile")) {
    PLIANT_ASSIGN_OR_RETURN(result.kernels, MeasureKernels(model, inputs, options));
  }
  if (model.is_simulated() || trace != nullptr) {
    Simulation simulation;
    const auto add = [&](const KernelProfile& kernel) { simulation.Add(kernel); };
    PLIANT_RETURN_IF_ERROR(model.Run(inputs, {.profile = add, .trace = trace}).status());
    if (model.is_simulated()) result.simulation = std::move(simulation);
  }
  return result;
}

absl::Status Benchmark(const Arguments& arguments, std::ostream& out) {
  PLIANT_ASSIGN_OR_RETURN(const std::string path, arguments.OnlyOperand("MODEL"));
  PLIANT_ASSIGN_OR_RETURN(const MeasureOptions options, ReadMeasureFlags(arguments));
  PLIANT_ASSIGN_OR_RETURN(const CallRequest call, ReadCallFlags(arguments));
  PLIANT_ASSIGN_OR_RETURN(const CompileRequest compile,
                          ReadCompileFlags(arguments, DimSizes::kUseInCalls));

  PLIANT_ASSIGN_OR_RETURN(const ModelOperand operand, ModelOperand::Resolve(path, compile));
  const Stopwatch loading;
  PLIANT_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model, operand.Load(call.load));
  Report report = {.load_seconds = loading.seconds()};
  PLIANT_ASSIGN_OR_RETURN(const auto dims, WithFixedDims(compile.call_dims, path, operand));
  PLIANT_ASSIGN_OR_RETURN(const auto given, ReadInputs(call.inputs, model->signature()));
  PLIANT_ASSIGN_OR_RETURN(const std::vector<Shape> shapes,
                          ShapesToMeasure(model->signature(), dims, given));

  // Generating inputs tries them on the model, so only given ones leave a first call to time.
  const bool all_given = LeavesNothingToGenerate(model->signature(), given);
  if (all_given) {
    const Stopwatch calling;
    const auto outputs = model->Run(ViewsOf(given));
    report.first_call_seconds = calling.seconds();
    PLIANT_RETURN_IF_ERROR(outputs.status());
  }
  const std::optional<std::string> trace_file = arguments.Text("--trace");
  Trace trace;
  for (const Shape& shape : shapes) {
    std::vector<NamedTensor> made;
    if (!all_given) {
      PLIANT_ASSIGN_OR_RETURN(made, MakeInputs(*model, shape, given));
    }
    PLIANT_ASSIGN_OR_RETURN(
        Result result, Measure(*model, shape, ViewsOf(all_given ? given : made), options, arguments,
                               trace_file ? &trace : nullptr));
    report.results.push_back(std::move(result));
  }
  if (trace_file) PLIANT_RETURN_IF_ERROR(trace.Save(*trace_file));
  if (arguments.Has("--json")) {
    PrintJson(*model, report, out);
  } else {
    PrintText(*model, report.results, out);
  }
  return absl::OkStatus();
}

}  // namespace

Command BenchCommand() {
  return {
      .name = "bench",
      .summary = "Time a model at given input sizes",
      .usage = "MODEL [--dim NAME=N,N,...]... [FLAG]...",
      .description =
          "Times calls at every combination of the sizes. MODEL is a .pliant file, or an\n"
          "ONNX model to compile first. Inputs without a file are generated: floats at\n"
          "random, bools as true, and integers as 1, or as 0 if the model refuses 1.",
      .flags = {{"--dim", "NAME=N,N,...",
                 "The sizes to try for an input dim. NAME=MIN..MAX is a promise to the compiler "
                 "instead.",
                 true},
                kInputFlag,
                kThreadsFlag,
                kDeviceFlag,
                kMemoryLimitFlag,
                kSeedFlag,
                {"--seconds", "S", "Time each shape for this long. The default is 1."},
                {"--runs", "N", "Time this many calls at each shape instead."},
                {"--warm-up", "N", "Make this many calls first. The default is a fifth as many."},
                {"--profile", "", "Also time each kernel, in further calls."},
                {"--trace", "FILE", "Write a Chrome trace of one further call at each shape."},
                {"--json", "", "Print JSON, which also has the load time and the peak memory."},
                {"--samples", "", "With --json, list the time of each call."},
                kNoCacheFlag,
                kCacheDirFlag,
                kCacheLimitFlag},
      .run = Benchmark,
  };
}

}  // namespace pliant::tools
