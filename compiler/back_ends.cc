#include "compiler/back_ends.h"

#include <atomic>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/cpu/back_end.h"
#include "compiler/codegen/gpu/back_end.h"
#include "compiler/codegen/scratchpad/back_end.h"
#include "compiler/codegen/xnnpack/schedule.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

struct Row {
  std::string name;
  BackEndFactory factory;
  const Row* older;
};

// The rows that were added, newest first. The list has no lock, which a fork could leave held.
constinit std::atomic<const Row*> newest = nullptr;

constexpr std::pair<const char*, decltype(&codegen::cpu::CreateBackEnds)> kBuiltIn[] = {
    {"cpu", codegen::cpu::CreateBackEnds},
    {"cuda", codegen::gpu::CreateCudaBackEnd},
    {"opencl", codegen::gpu::CreateOpenClBackEnd},
    {"scratchpad", codegen::scratchpad::CreateBackEnd},
    {"vulkan", codegen::gpu::CreateVulkanBackEnd}};

// Each gives the schedule that calls it, if the target can.
constexpr std::pair<const char*, decltype(&codegen::xnnpack::ScheduleFor)> kLibraries[] = {
    {"xnnpack", codegen::xnnpack::ScheduleFor}};

absl::Status AddLibrary(const std::string& name, codegen::BackEnds& back_ends) {
  if (name == "none") return absl::OkStatus();
  const auto* found = llvm::find_if(kLibraries, [&](const auto& row) { return row.first == name; });
  if (found == std::end(kLibraries)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--library takes one of none, ",
        llvm::join(
            llvm::map_range(kLibraries, [](const auto& row) { return llvm::StringRef(row.first); }),
            ", "),
        ", not '", name, "'"));
  }
  for (const std::unique_ptr<codegen::BackEnd>& back_end : back_ends) {
    PLIANT_ASSIGN_OR_RETURN(back_end->library, found->second(back_end->target()));
  }
  return absl::OkStatus();
}

}  // namespace

void RegisterBackEnd(const std::string& name, BackEndFactory factory) {
  auto* row = new Row{name, std::move(factory), newest};
  while (!newest.compare_exchange_weak(row->older, row)) {
  }
}

absl::StatusOr<BackEndFactory> FindBackEnd(absl::string_view target) {
  const absl::string_view name = target.substr(0, target.find(':'));
  std::map<std::string, BackEndFactory> known;
  for (const Row* row = newest; row != nullptr; row = row->older)
    known.emplace(row->name, row->factory);
  known.insert(std::begin(kBuiltIn), std::end(kBuiltIn));
  if (const auto found = known.find(std::string(name)); found != known.end()) return found->second;
  return absl::InvalidArgumentError(absl::StrCat("--target takes one of ",
                                                 llvm::join(llvm::make_first_range(known), ", "),
                                                 ", not '", name, "'"));
}

absl::StatusOr<codegen::BackEnds> CreateBackEnds(const CompileOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(const BackEndFactory factory, FindBackEnd(options.target));
  PLIANT_ASSIGN_OR_RETURN(codegen::BackEnds back_ends, factory(options));
  if (back_ends.empty()) return absl::InternalError("the target's factory gave no back end");
  if (!SettingsOf(options).empty() && !back_ends.front()->target().has_settings)
    return absl::InvalidArgumentError(
        absl::StrCat("--target ", back_ends.front()->target().name, " takes no settings"));
  PLIANT_RETURN_IF_ERROR(AddLibrary(options.library, back_ends));
  if (back_ends.front()->target().memory.is_the_hosts) return back_ends;
  PLIANT_ASSIGN_OR_RETURN(codegen::BackEnds host, codegen::cpu::CreateBackEnds(options));
  llvm::move(host, std::back_inserter(back_ends));
  return back_ends;
}

void RegisterBackEndIr(mlir::DialectRegistry& registry) {
  codegen::scratchpad::RegisterIr(registry);
}

}  // namespace pliant
