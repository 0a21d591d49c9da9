#include "compiler/back_ends.h"

#include <map>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/cpu/back_end.h"
#include "compiler/codegen/gpu/back_end.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

std::mutex factories_mutex;

std::map<std::string, BackEndFactory>& Factories() {
  static auto* const kFactories =
      new std::map<std::string, BackEndFactory>{{"cpu", codegen::cpu::CreateBackEnds},
                                                {"cuda", codegen::gpu::CreateCudaBackEnd},
                                                {"opencl", codegen::gpu::CreateOpenClBackEnd}};
  return *kFactories;
}

}  // namespace

void RegisterBackEnd(const std::string& name, BackEndFactory factory) {
  const std::scoped_lock lock(factories_mutex);
  Factories()[name] = std::move(factory);
}

absl::StatusOr<BackEndFactory> FindBackEnd(absl::string_view name) {
  const std::scoped_lock lock(factories_mutex);
  const auto found = Factories().find(std::string(name));
  if (found != Factories().end()) return found->second;
  return absl::InvalidArgumentError(
      absl::StrCat("--target takes one of ", llvm::join(llvm::make_first_range(Factories()), ", "),
                   ", not '", name, "'"));
}

absl::StatusOr<codegen::BackEnds> CreateBackEnds(const CompileOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(const BackEndFactory factory, FindBackEnd(options.target));
  PLIANT_ASSIGN_OR_RETURN(codegen::BackEnds back_ends, factory(options));
  if (back_ends.front()->target().memory.is_the_hosts) return back_ends;
  PLIANT_ASSIGN_OR_RETURN(codegen::BackEnds host, codegen::cpu::CreateBackEnds(options));
  llvm::move(host, std::back_inserter(back_ends));
  return back_ends;
}

}  // namespace pliant
