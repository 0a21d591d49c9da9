#include "compiler/options.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/types/span.h"
#include "compiler/back_ends.h"
#include "compiler/codegen/cpu/levels.h"
#include "compiler/onnx/assumptions.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

absl::StatusOr<size_t> Choose(absl::string_view flag, absl::string_view value,
                              absl::Span<const absl::string_view> choices) {
  const auto* found = std::ranges::find(choices, value);
  if (found != choices.end()) return found - choices.begin();
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " takes one of ", absl::StrJoin(choices, ", "), ", not '", value, "'"));
}

}  // namespace

absl::Status SetTarget(CompileOptions& options, absl::string_view target) {
  PLIANT_RETURN_IF_ERROR(FindBackEnd(target).status());
  options.target = std::string(target);
  return absl::OkStatus();
}

absl::Status SetLibrary(CompileOptions& options, absl::string_view library) {
  PLIANT_RETURN_IF_ERROR(CheckOptions({.library = std::string(library)}));
  options.library = std::string(library);
  return absl::OkStatus();
}

absl::Status SetPrecision(CompileOptions& options, absl::string_view precision) {
  PLIANT_ASSIGN_OR_RETURN(const size_t choice,
                          Choose("--precision", precision, {"model", "bf16", "int8"}));
  options.precision = static_cast<Precision>(choice);
  return absl::OkStatus();
}

absl::Status SetFusion(CompileOptions& options, absl::string_view level) {
  PLIANT_ASSIGN_OR_RETURN(const size_t choice,
                          Choose("--fusion", level, {"none", "elementwise", "compute", "stitch"}));
  options.fusion = static_cast<FusionLevel>(choice);
  return absl::OkStatus();
}

absl::Status SetSkipPadding(CompileOptions& options, absl::string_view when) {
  PLIANT_ASSIGN_OR_RETURN(const size_t choice,
                          Choose("--skip-padding", when, {"auto", "always", "never"}));
  options.skip_padding = static_cast<SkipPadding>(choice);
  return absl::OkStatus();
}

absl::Status SetAssume(CompileOptions& options, absl::string_view assume) {
  PLIANT_RETURN_IF_ERROR(onnx::Assumptions::Parse(assume).status());
  options.assume = std::string(assume);
  return absl::OkStatus();
}

absl::Status AddCpuLevel(CompileOptions& options, absl::string_view level) {
  if (level.empty()) return absl::InvalidArgumentError("--cpu has an empty level");
  PLIANT_RETURN_IF_ERROR(codegen::cpu::FindLevel(std::string(level)).status());
  options.cpu_levels.emplace_back(level);
  return absl::OkStatus();
}

absl::Status AddDim(CompileOptions& options, DimRange range) {
  if (range.name.empty()) return absl::InvalidArgumentError("the name of a dim is empty");
  if (range.min < 0 || range.max < range.min) {
    return absl::InvalidArgumentError(
        absl::StrCat("--dim ", range.name, "=", range.min, "..", range.max,
                     " is not a range of sizes, which are from 0 up, with the smaller first"));
  }
  if (std::ranges::find(options.dims, range.name, &DimRange::name) != options.dims.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat("--dim ", range.name, " is given more than once"));
  }
  options.dims.push_back(std::move(range));
  return absl::OkStatus();
}

absl::Status WithoutFlags(const absl::Status& status) {
  return absl::Status(
      status.code(),
      absl::StrReplaceAll(status.message(),
                          {{"with --dim", "with the option dims"},
                           {"--dim ", "the dim "},
                           {"--cpu ", "the option cpu "},
                           {"--assume ", "the option assume "},
                           {"--target takes", "the option target takes"},
                           {"--target ", "the target "},
                           {"--library ", "the option library "},
                           {"--tf32", "the option allow_tf32"},
                           {"--precision ", "the option precision "},
                           {"--fusion ", "the option fusion "},
                           {"--skip-padding", "the option skip_padding"},
                           {"--ignore-dim-names", "the option ignore_dim_names"},
                           {"pass --freeze-initializers", "set the option freeze_initializers"}}));
}

}  // namespace pliant
