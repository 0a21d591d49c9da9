#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/inspect/inspection.h"
#include "tools/text/escape.h"
#include "tools/text/table.h"

namespace pliant::tools {
namespace {

std::string SizeText(uint64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  const int power = std::bit_width(bytes >> 1) / 10;
  return absl::StrFormat("%.1f %ciB", std::ldexp(bytes, -10 * power), "KMGTPE"[power - 1]);
}

// A condition that always holds is left out.
std::string Condition(absl::string_view word, const std::string& text) {
  return text.empty() || text == "1" || text == "true" ? "" : absl::StrCat(word, " ", text);
}

void PrintFile(const proto::VerifiedFile& file, std::ostream& out) {
  out << "File\n";
  Table table("ll");
  table.AddRow({"format", absl::StrCat(file.format_version())});
  table.AddRow({"compiler", file.program().compiler_version()});
  table.AddRow({"size", absl::StrCat(SizeText(file.file_bytes()), ", of which weights ",
                                     SizeText(file.weights().size()))});
  if (!file.side_file().empty()) table.AddRow({"side file", file.side_file()});
  for (const proto::Code& code : file.program().code()) {
    table.AddRow(
        {"code", absl::StrCat(code.target(), " ", code.level(), ", ", code.functions_size(),
                              " functions in ", SizeText(code.object().size()))});
    // A description of the device, which is not just a list of what it must have
    if (code.features_size() > 0 && absl::StrContains(code.features(0), '='))
      table.AddRow({"settings", absl::StrJoin(code.features(), ",")});
  }
  table.Print(out, "  ");
}

void PrintTensors(absl::string_view title, absl::Span<const TensorSpec> specs, std::ostream& out) {
  out << '\n' << title << '\n';
  Table table("lll");
  for (const TensorSpec& spec : specs) {
    table.AddRow({spec.name, SpecText(spec), spec.has_default ? "has a default" : ""});
  }
  table.Print(out, "  ");
}

void PrintConstraints(const proto::Program& program, std::ostream& out) {
  const std::string symbols = absl::StrJoin(program.free_symbols(), ", ");
  out << "\nFree symbols: " << (symbols.empty() ? "none" : Printable(symbols)) << '\n';
  out << "\nConstraints: " << program.constraints_size() << '\n';
  for (const proto::Constraint& constraint : program.constraints()) {
    std::string source = constraint.kind();
    if (constraint.checked()) source += ", checked at run time";
    if (!constraint.scope().empty()) absl::StrAppend(&source, ", in ", constraint.scope());
    if (!constraint.origin().empty()) absl::StrAppend(&source, ", from ", constraint.origin());
    out << "  " << Printable(constraint.text()) << "\n      " << Printable(source) << '\n';
  }
}

void PrintKernel(const Inspection& inspection, const InspectedKernel& entry, std::ostream& out) {
  const proto::Program& program = inspection.file->program();
  const proto::Kernel& kernel = *entry.kernel;
  out << "\n  " << Printable(kernel.name()) << " (" << Printable(kernel.kind()) << ')'
      << (entry.scope.empty() ? "" : " in ") << entry.scope << '\n';
  if (program.has_device_symbols()) out << "    " << Printable(PlaceText(entry)) << '\n';
  for (const std::string& node : kernel.nodes()) out << "    " << Printable(node) << '\n';
  Table table("llllll");
  for (const proto::Version& version : kernel.versions()) {
    const std::string& level = program.code(version.code()).level();
    const bool picked =
        entry.picked == version.name() &&
        (inspection.call->code_level == level || inspection.call->host_code_level == level);
    std::string guard = Condition("if", version.guard_text());
    if (std::ranges::any_of(version.launches(),
                            [](const proto::Launch& launch) { return launch.call().has_layer(); }))
      absl::StrAppend(&guard, guard.empty() ? "" : ", ", "unless the library declines");
    table.AddRow({"version", version.name(), program.code_size() > 1 ? level : "",
                  picked ? "[picked]" : "", guard.empty() ? "always valid" : guard,
                  Condition("preferred if", version.preference_text())});
  }
  table.Print(out, "    ");
}

void PrintCall(const Inspection& inspection, const CallPreview& call, std::ostream& out) {
  out << "\nA call" << (inspection.dims.empty() ? "" : " at ")
      << Printable(absl::StrJoin(inspection.dims, ", ", absl::PairFormatter(" = "))) << " on "
      << Printable(call.code_level) << '\n';
  Table outputs("ll");
  for (size_t k = 0; k < call.output_dims.size(); ++k) {
    TensorSpec spec = inspection.signature.outputs[k];
    for (size_t axis = 0; axis < spec.dims.size(); ++axis) {
      if (const auto size = call.output_dims[k][axis]) spec.dims[axis].text = absl::StrCat(*size);
    }
    outputs.AddRow({spec.name, SpecText(spec)});
  }
  outputs.Print(out, "  ");

  out << "\nPeak memory, besides weights and inputs: " << (call.complete ? "" : "at least ")
      << SizeText(call.peak_bytes) << '\n';
  Table memory("lr");
  memory.AddRow({"arena", SizeText(call.arena_bytes)});
  memory.AddRow({"outputs", SizeText(call.output_bytes)});
  memory.AddRow({"pool", SizeText(call.pool_bytes)});
  memory.AddRow({"workspace", SizeText(call.workspace_bytes)});
  memory.AddRow({"scratch", SizeText(call.scratch_bytes)});
  if (inspection.file->program().has_device_symbols()) {
    memory.AddRow({"staging", SizeText(call.staging_bytes)});
  }
  memory.Print(out, "  ");
}

}  // namespace

void PrintAsText(const Inspection& inspection, std::ostream& out) {
  PrintFile(*inspection.file, out);
  PrintTensors("Inputs", inspection.signature.inputs, out);
  PrintTensors("Outputs", inspection.signature.outputs, out);
  PrintConstraints(inspection.file->program(), out);
  out << "\nKernels: " << inspection.kernels.size()
      << "; launches per call: " << inspection.launches << '\n';
  for (const InspectedKernel& kernel : inspection.kernels) PrintKernel(inspection, kernel, out);
  if (inspection.call) PrintCall(inspection, *inspection.call, out);
}

}  // namespace pliant::tools
