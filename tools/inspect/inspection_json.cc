#include "llvm/Support/JSON.h"
#include "llvm/Support/raw_os_ostream.h"
#include "tools/inspect/inspection.h"
#include "tools/text/escape.h"

namespace pliant::tools {
namespace {

using Json = llvm::json::OStream;

void WriteText(Json& json, llvm::StringRef key, absl::string_view text) {
  json.attribute(key, ValidUtf8(text));
}

void WriteTexts(Json& json, llvm::StringRef key,
                const google::protobuf::RepeatedPtrField<std::string>& texts) {
  json.attributeArray(key, [&] {
    for (const std::string& text : texts) json.value(ValidUtf8(text));
  });
}

// Writes an array with an object for each of `items`, whose attributes `write` gives.
template <typename Items, typename Write>
void WriteObjects(Json& json, llvm::StringRef key, const Items& items, Write write) {
  json.attributeArray(key, [&] {
    for (const auto& item : items) json.object([&] { write(json, item); });
  });
}

void WriteCode(Json& json, const proto::Code& code) {
  WriteText(json, "target", code.target());
  WriteText(json, "level", code.level());
  WriteTexts(json, "features", code.features());
  json.attribute("functions", code.functions_size());
  json.attribute("bytes", code.object().size());
}

void WriteTensor(Json& json, const TensorSpec& spec) {
  WriteText(json, "name", spec.name);
  WriteText(json, "dtype", DTypeName(spec.dtype));
  json.attributeArray("dims", [&] {
    for (const DimSpec& dim : spec.dims) {
      json.value(dim.size ? llvm::json::Value(*dim.size) : ValidUtf8(dim.text));
    }
  });
  if (spec.has_default) json.attribute("has_default", true);
}

void WriteConstraint(Json& json, const proto::Constraint& constraint) {
  WriteText(json, "kind", constraint.kind());
  WriteText(json, "text", constraint.text());
  WriteText(json, "origin", constraint.origin());
  WriteTexts(json, "symbols", constraint.symbols());
  WriteText(json, "scope", constraint.scope());
  json.attribute("checked", constraint.checked());
}

void WriteKernel(Json& json, const InspectedKernel& entry, const proto::Program& program) {
  const proto::Kernel& kernel = *entry.kernel;
  WriteText(json, "name", kernel.name());
  WriteText(json, "kind", kernel.kind());
  WriteText(json, "device", entry.device);
  if (!kernel.host_reason().empty()) WriteText(json, "host_reason", kernel.host_reason());
  WriteText(json, "scope", entry.scope);
  WriteTexts(json, "nodes", kernel.nodes());
  WriteObjects(json, "versions", kernel.versions(), [&](Json&, const proto::Version& version) {
    WriteText(json, "name", version.name());
    WriteText(json, "level", program.code(version.code()).level());
    WriteText(json, "guard", version.guard_text());
    WriteText(json, "preference", version.preference_text());
  });
  if (entry.picked) WriteText(json, "picked", *entry.picked);
}

void WriteCall(Json& json, const Inspection& inspection) {
  const CallPreview& call = *inspection.call;
  json.attributeObject("dims", [&] {
    for (const auto& [name, size] : inspection.dims) json.attribute(ValidUtf8(name), size);
  });
  WriteText(json, "level", call.code_level);
  json.attributeArray("output_dims", [&] {
    for (const std::vector<std::optional<int64_t>>& dims : call.output_dims) {
      json.value(llvm::json::Array(dims));
    }
  });
  json.attribute("peak_bytes", call.peak_bytes);
  json.attribute("arena_bytes", call.arena_bytes);
  json.attribute("output_bytes", call.output_bytes);
  json.attribute("pool_bytes", call.pool_bytes);
  json.attribute("workspace_bytes", call.workspace_bytes);
  json.attribute("scratch_bytes", call.scratch_bytes);
  json.attribute("staging_bytes", call.staging_bytes);
  json.attribute("complete", call.complete);
}

}  // namespace

void PrintAsJson(const Inspection& inspection, std::ostream& out) {
  const proto::VerifiedFile& file = *inspection.file;
  const proto::Program& program = file.program();
  llvm::raw_os_ostream stream(out);
  Json json(stream, /*IndentSize=*/2);
  json.object([&] {
    json.attribute("format_version", file.format_version());
    WriteText(json, "compiler_version", program.compiler_version());
    json.attribute("file_bytes", file.file_bytes());
    json.attribute("weight_bytes", file.weights().size());
    WriteObjects(json, "code", program.code(), WriteCode);
    WriteObjects(json, "inputs", inspection.signature.inputs, WriteTensor);
    WriteObjects(json, "outputs", inspection.signature.outputs, WriteTensor);
    WriteTexts(json, "symbols", program.free_symbols());
    WriteObjects(json, "constraints", program.constraints(), WriteConstraint);
    json.attribute("launches", inspection.launches);
    WriteObjects(json, "kernels", inspection.kernels,
                 [&](Json&, const InspectedKernel& kernel) { WriteKernel(json, kernel, program); });
    if (inspection.call) json.attributeObject("call", [&] { WriteCall(json, inspection); });
  });
  stream << '\n';
}

}  // namespace pliant::tools
