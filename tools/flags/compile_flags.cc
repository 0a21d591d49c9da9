#include "tools/flags/compile_flags.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/options.h"
#include "shape_analysis/status.h"

namespace pliant::tools {
namespace {

constexpr Flag kFlags[] = {
    {"--target", "TARGET",
     "The kind of device: cpu (default), cuda, opencl, vulkan or scratchpad. The last is "
     "simulated, and may have settings, as in scratchpad:unified=2M,array=64."},
    {"--library", "NAME",
     "With xnnpack, a CPU's matmuls by weights and convolutions call XNNPACK, if it is installed."},
    {"--tf32", "", "With --target cuda, let large float32 matmuls round their operands to TF32."},
    {"--cpu", "LEVEL,...",
     "Generate code for each of these: x86-64-v4 (alone, or with +vnni, +bf16 or +amx), x86-64-v3 "
     "(+vnni), armv8-a (+dotprod or +i8mm). The default is this machine's best, without the "
     "extensions that the model has no use for.",
     true},
    {"--precision", "TYPE",
     "Let a CPU's matmuls round to bf16 or int8, where that is faster. The default, model, never "
     "goes below the model's own."},
    {"--fusion", "LEVEL", "The last fusion stage: none, elementwise, compute or stitch (default)."},
    {.name = "--skip-padding",
     .value = "WHEN",
     .help =
         "Leave out the padding of a batch: auto (default) where no output depends on it, always "
         "(the bare flag), which makes it zero in the outputs, or never.",
     .implied = "always"},
    {"--no-versions", "", "Give each kernel only its general version."},
    {"--ignore-dim-names", "", "Do not take input dims with one name to have one size."},
    {"--freeze-initializers", "", "Treat initializers that are also inputs as constants."},
    {"--join-calls", "", "Let calls that run together, as a server's batch does, share matmuls."},
    {"--assume", "LIST",
     "What to assume in place of the likely case. The error of a call that needs this spells it "
     "out."},
    {"--dump-ir", "DIR", "Write the IR after each stage into DIR."},
};

absl::Status AsUsageError(const absl::Status& status) {
  return absl::IsInvalidArgument(status) ? UsageError(status.message()) : status;
}

absl::Status ReadCpuLevels(const Arguments& arguments, CompileOptions& options) {
  for (const std::string& list : arguments.Values("--cpu")) {
    for (const absl::string_view level : absl::StrSplit(list, ',')) {
      if (level.empty()) return UsageError(absl::StrCat("--cpu ", list, " has an empty level"));
      PLIANT_RETURN_IF_ERROR(AddCpuLevel(options, level));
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
    PLIANT_RETURN_IF_ERROR(
        AsUsageError(AddDim(request.options, {dim.name, dim.sizes.front(), dim.sizes.back()})));
    request.flag_given = dim.is_range ? "--dim with a range" : "--dim";
  }
  return absl::OkStatus();
}

absl::Status ReadCacheFlags(const Arguments& arguments, CompileRequest& request) {
  PLIANT_ASSIGN_OR_RETURN(const std::optional<int64_t> limit,
                          arguments.Bytes(kCacheLimitFlag.name));
  request.cache = {.folder = arguments.Text(kCacheDirFlag.name).value_or(""),
                   .limit = limit.value_or(jit::kDefaultCacheLimit)};
  if (arguments.Has(kNoCacheFlag.name)) request.cache.use = false;
  for (const Flag& flag : {kNoCacheFlag, kCacheDirFlag, kCacheLimitFlag}) {
    if (arguments.Has(flag.name)) request.flag_given = std::string(flag.name);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Span<const Flag> CompileFlags() { return kFlags; }

absl::StatusOr<CompileRequest> ReadCompileFlags(const Arguments& arguments, DimSizes sizes) {
  CompileRequest request;
  CompileOptions& options = request.options;
  PLIANT_RETURN_IF_ERROR(ReadCacheFlags(arguments, request));
  PLIANT_RETURN_IF_ERROR(ReadDims(arguments, sizes, request));
  PLIANT_RETURN_IF_ERROR(ReadCpuLevels(arguments, options));
  if (const std::optional<std::string> precision = arguments.Text("--precision")) {
    PLIANT_RETURN_IF_ERROR(AsUsageError(SetPrecision(options, *precision)));
  }
  if (const std::optional<std::string> level = arguments.Text("--fusion")) {
    PLIANT_RETURN_IF_ERROR(AsUsageError(SetFusion(options, *level)));
  }
  if (const std::optional<std::string> when = arguments.Text("--skip-padding")) {
    PLIANT_RETURN_IF_ERROR(AsUsageError(SetSkipPadding(options, *when)));
  }
  PLIANT_RETURN_IF_ERROR(AsUsageError(SetAssume(options, arguments.Text("--assume").value_or(""))));
  options.versions = !arguments.Has("--no-versions");
  options.ignore_dim_names = arguments.Has("--ignore-dim-names");
  options.freeze_initializers = arguments.Has("--freeze-initializers");
  options.join_calls = arguments.Has("--join-calls");
  options.dump_ir = arguments.Text("--dump-ir").value_or("");
  options.library = arguments.Text("--library").value_or(options.library);
  options.allow_tf32 = arguments.Has("--tf32");
  PLIANT_RETURN_IF_ERROR(
      AsUsageError(SetTarget(options, arguments.Text("--target").value_or("cpu"))));
  PLIANT_RETURN_IF_ERROR(AsUsageError(CheckOptions(options)));
  for (const Flag& flag : kFlags) {
    if (arguments.Has(flag.name)) request.flag_given = std::string(flag.name);
  }
  return request;
}

}  // namespace pliant::tools
