#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "tools/inspect/inspection.h"
#include "tools/text/escape.h"

namespace pliant::tools {
namespace {

// Graphviz rejects a string of 16 KiB. These keep a label below that, even if it is all escapes.
constexpr size_t kMaxLines = 24;
constexpr size_t kMaxLineBytes = 100;

// Nodes are named by a letter and a number, so text from the model occurs in labels only.
void PrintNode(absl::string_view id, absl::string_view style, std::vector<std::string> lines,
               std::ostream& out) {
  if (lines.size() > kMaxLines) {
    lines[kMaxLines - 1] = absl::StrCat("and ", lines.size() - kMaxLines + 1, " more");
    lines.resize(kMaxLines);
  }
  out << "    " << id << " [" << style << ", label=\"";
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    out << DotLabel(line.substr(0, kMaxLineBytes)) << (line.size() > kMaxLineBytes ? "..." : "")
        << "\\l";
  }
  out << "\"];\n";
}

// For each buffer, the nodes whose results it may hold.
using Writers = std::map<uint32_t, std::set<std::string>>;

Writers FindWriters(const Inspection& inspection) {
  Writers writers;
  const proto::Program& program = inspection.file->program();
  for (int i = 0; i < program.inputs_size(); ++i) {
    writers[program.inputs(i).buffer()].insert(absl::StrCat("i", i));
  }
  for (size_t k = 0; k < inspection.kernels.size(); ++k) {
    for (const uint32_t buffer : inspection.kernels[k].kernel->outputs()) {
      writers[buffer].insert(absl::StrCat("k", k));
    }
  }
  // A loop's transfers run backwards, so one pass is not enough.
  for (bool changed = true; changed;) {
    changed = false;
    for (const auto& [from, to] : inspection.transfers) {
      for (const std::string& writer : writers[from]) changed |= writers[to].insert(writer).second;
    }
  }
  return writers;
}

void PrintEdges(const std::set<std::string>& sources, absl::string_view target, std::ostream& out) {
  for (const std::string& source : sources) out << "    " << source << " -> " << target << ";\n";
}

void PrintDataFlow(const Inspection& inspection, std::ostream& out) {
  const Signature& signature = inspection.signature;
  Writers writers = FindWriters(inspection);
  out << "  subgraph cluster_kernels {\n    label=\"Fusion groups\";\n";
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const TensorSpec& input = signature.inputs[i];
    PrintNode(absl::StrCat("i", i), "fillcolor=palegreen", {input.name, SpecText(input)}, out);
  }
  for (size_t k = 0; k < inspection.kernels.size(); ++k) {
    const InspectedKernel& entry = inspection.kernels[k];
    const proto::Kernel& kernel = *entry.kernel;
    std::vector<std::string> lines = {absl::StrCat(kernel.name(), " (", kernel.kind(), ")"),
                                      entry.scope, entry.picked ? "version " + *entry.picked : ""};
    if (inspection.file->program().has_device_symbols()) lines.push_back(PlaceText(entry));
    for (const std::string& node : kernel.nodes()) lines.push_back("  " + node);
    const std::string id = absl::StrCat("k", k);
    PrintNode(id, kernel.host_reason().empty() ? "fillcolor=lightblue" : "fillcolor=khaki",
              std::move(lines), out);
    std::set<std::string> sources;
    for (const uint32_t buffer : kernel.inputs()) {
      sources.insert(writers[buffer].begin(), writers[buffer].end());
    }
    PrintEdges(sources, id, out);
  }
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    const TensorSpec& output = signature.outputs[i];
    const std::string id = absl::StrCat("o", i);
    PrintNode(id, "fillcolor=lightsalmon", {output.name, SpecText(output)}, out);
    PrintEdges(writers[inspection.file->program().outputs(i).buffer()], id, out);
  }
  out << "  }\n";
}

void PrintConstraintGraph(const proto::Program& program, std::ostream& out) {
  out << "  subgraph cluster_constraints {\n    label=\"Constraints\";\n    edge [dir=none];\n";
  std::map<std::string, std::string> ids;
  const auto symbol_id = [&](const std::string& symbol, absl::string_view style) {
    const auto [entry, is_new] = ids.try_emplace(symbol, absl::StrCat("s", ids.size()));
    if (is_new) PrintNode(entry->second, style, {symbol}, out);
    return entry->second;
  };
  for (const std::string& symbol : program.free_symbols()) {
    symbol_id(symbol, "shape=ellipse, fillcolor=gold");
  }
  for (int c = 0; c < program.constraints_size(); ++c) {
    const proto::Constraint& constraint = program.constraints(c);
    std::set<std::string> symbols;
    for (const std::string& symbol : constraint.symbols()) {
      symbols.insert(symbol_id(symbol, "shape=ellipse, fillcolor=white"));
    }
    const std::string id = absl::StrCat("c", c);
    PrintNode(id, constraint.checked() ? "fillcolor=lightyellow" : "fillcolor=white",
              {constraint.text(), constraint.kind() + (constraint.checked() ? ", checked" : ""),
               constraint.scope(), constraint.origin()},
              out);
    PrintEdges(symbols, id, out);
  }
  out << "  }\n";
}

}  // namespace

void PrintAsDot(const Inspection& inspection, std::ostream& out) {
  out << "digraph model {\n  node [shape=box, style=filled, fontname=\"Helvetica\", "
         "fontsize=10];\n";
  PrintDataFlow(inspection, out);
  PrintConstraintGraph(inspection.file->program(), out);
  out << "}\n";
}

}  // namespace pliant::tools
