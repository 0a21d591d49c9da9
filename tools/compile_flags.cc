#include "tools/compile_flags.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "shape_analysis/status.h"

namespace pliant::tools {
namespace {

constexpr Flag kFlags[] = {
    {"--target", "TARGET", "The kind of device. Only cpu, the default, is available."},
    {"--cpu", "LEVEL,...",
     "Generate code for each of these: x86-64-v4, x86-64-v3, armv8-a. The default is the best that "
     "this machine runs.",
     true},
    {"--fusion", "LEVEL", "The last fusion stage: none, elementwise, compute or stitch (default)."},
    {"--no-versions", "", "Give each kernel only its general version."},
    {"--ignore-dim-names", "", "Do not take input dims with one name to have one size."},
    {"--freeze-initializers", "", "Treat initializers that are also inputs as constants."},
    {"--dump-ir", "DIR", "Write the IR after each stage into DIR."},
};

absl::Status RequireCpuTarget(const Arguments& arguments) {
  PLIANT_ASSIGN_OR_RETURN(const std::optional<size_t> target,
                          arguments.Choice("--target", {"cpu", "cuda", "opencl"}));
  if (target.value_or(0) == 0) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("this release cannot compile for --target ",
                                               *arguments.Text("--target"), "; use --target cpu"));
}

absl::Status ReadCpuLevels(const Arguments& arguments, std::vector<std::string>& levels) {
  for (const std::string& list : arguments.Values("--cpu")) {
    for (const absl::string_view level : absl::StrSplit(list, ',')) {
      if (level.empty()) return UsageError(absl::StrCat("--cpu ", list, " has an empty level"));
      levels.emplace_back(level);
    }
  }
  return absl::OkStatus();
}

absl::Status ReadDims(const Arguments& arguments, DimSizes sizes, CompileRequest& request) {
  PLIANT_ASSIGN_OR_RETURN(std::vector<DimFlag> dims, ParseDimFlags(arguments.Values("--dim")));
  for (DimFlag& dim : dims) {
    if (!dim.is_range && sizes == DimSizes::kUseInCalls) {
      request.call_dims.push_back(std::move(dim));
      continue;
    }
    if (!dim.is_range && dim.sizes.size() > 1) {
      return UsageError(
          absl::StrCat("--dim ", dim.name, " takes one size or MIN..MAX, not a list"));
    }
    for (const DimRange& earlier : request.options.dims) {
      if (earlier.name == dim.name) {
        return UsageError(absl::StrCat("--dim ", dim.name, " is given more than once"));
      }
    }
    request.options.dims.push_back({dim.name, dim.sizes.front(), dim.sizes.back()});
    request.flag_given = dim.is_range ? "--dim with a range" : "--dim";
  }
  return absl::OkStatus();
}

}  // namespace

absl::Span<const Flag> CompileFlags() { return kFlags; }

absl::StatusOr<CompileRequest> ReadCompileFlags(const Arguments& arguments, DimSizes sizes) {
  CompileRequest request;
  CompileOptions& options = request.options;
  PLIANT_RETURN_IF_ERROR(ReadDims(arguments, sizes, request));
  PLIANT_RETURN_IF_ERROR(ReadCpuLevels(arguments, options.cpu_levels));
  PLIANT_ASSIGN_OR_RETURN(
      const std::optional<size_t> fusion,
      arguments.Choice("--fusion", {"none", "elementwise", "compute", "stitch"}));
  if (fusion) options.fusion = static_cast<FusionLevel>(*fusion);
  options.versions = !arguments.Has("--no-versions");
  options.ignore_dim_names = arguments.Has("--ignore-dim-names");
  options.freeze_initializers = arguments.Has("--freeze-initializers");
  options.dump_ir = arguments.Text("--dump-ir").value_or("");
  PLIANT_RETURN_IF_ERROR(RequireCpuTarget(arguments));
  for (const Flag& flag : kFlags) {
    if (arguments.Has(flag.name)) request.flag_given = std::string(flag.name);
  }
  return request;
}

}  // namespace pliant::tools
