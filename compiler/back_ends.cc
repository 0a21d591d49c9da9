#include "compiler/back_ends.h"

#include <atomic>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/cpu/back_end.h"
#include "compiler/codegen/gpu/back_end.h"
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
    {"vulkan", codegen::gpu::CreateVulkanBackEnd}};

}  // namespace

void RegisterBackEnd(const std::string& name, BackEndFactory factory) {
  auto* row = new Row{name, std::move(factory), newest};
  while (!newest.compare_exchange_weak(row->older, row)) {
  }
}

absl::StatusOr<BackEndFactory> FindBackEnd(absl::string_view name) {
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
  if (back_ends.front()->target().memory.is_the_hosts) return back_ends;
  PLIANT_ASSIGN_OR_RETURN(codegen::BackEnds host, codegen::cpu::CreateBackEnds(options));
  llvm::move(host, std::back_inserter(back_ends));
  return back_ends;
}

}  // namespace pliant
