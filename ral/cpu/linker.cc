#include "ral/cpu/linker.h"

#include <elf.h>

#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/Core.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h"
#include "llvm/Support/MemoryBuffer.h"
#include "ral/cpu/host.h"
#include "ral/kernel_abi.h"

namespace pliant::ral::cpu {
namespace {

namespace orc = llvm::orc;

absl::Status LinkError(absl::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat("cannot link the model's code: ", cause));
}

// JITLink links for any machine, and would leave a mismatch to be found by running the code.
bool IsHostObject(absl::string_view object) {
  Elf64_Ehdr header = {};
  if (object.size() < sizeof(header)) return false;
  std::memcpy(&header, object.data(), sizeof(header));
  return std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_REL &&
         header.e_machine == (HostArchitecture() == "x86_64" ? EM_X86_64 : EM_AARCH64);
}

orc::SymbolMap Imports(orc::ExecutionSession& session) {
  orc::SymbolMap symbols;
  const auto add = [&](const char* name, auto* function) {
    symbols[session.intern(name)] = {
        orc::ExecutorAddr::fromPtr(function),
        llvm::JITSymbolFlags::Exported | llvm::JITSymbolFlags::Callable};
  };
#define PLIANT_IMPORT(name) add(#name, ::name);
#define PLIANT_IMPORT_UNARY(name)                      \
  add(#name, static_cast<double (*)(double)>(::name)); \
  PLIANT_IMPORT(name##f)
#define PLIANT_IMPORT_BINARY(name)                             \
  add(#name, static_cast<double (*)(double, double)>(::name)); \
  PLIANT_IMPORT(name##f)
  PLIANT_KERNEL_MEMORY_IMPORTS(PLIANT_IMPORT)
  PLIANT_KERNEL_UNARY_MATH_IMPORTS(PLIANT_IMPORT_UNARY)
  PLIANT_KERNEL_BINARY_MATH_IMPORTS(PLIANT_IMPORT_BINARY)
#undef PLIANT_IMPORT_BINARY
#undef PLIANT_IMPORT_UNARY
#undef PLIANT_IMPORT
  return symbols;
}

// A session for each module keeps their symbols apart, and frees the code with the module.
class LinkedModule final : public Module {
 public:
  explicit LinkedModule(std::unique_ptr<orc::ExecutorProcessControl> process)
      : session_(std::move(process)), layer_(session_) {
    session_.setErrorReporter([this](llvm::Error error) { Record(std::move(error)); });
  }
  ~LinkedModule() override { llvm::consumeError(session_.endSession()); }

  absl::Status Add(absl::string_view object, absl::Span<const std::string> functions) {
    orc::JITDylib& library = session_.createBareJITDylib("model");
    if (Record(library.define(orc::absoluteSymbols(Imports(session_)))) ||
        Record(layer_.add(library, llvm::MemoryBuffer::getMemBufferCopy(
                                       {object.data(), object.size()}, "kernels")))) {
      return LinkError(first_error_);
    }
    const orc::JITDylibSearchOrder scope = {{&library, orc::JITDylibLookupFlags::MatchAllSymbols}};
    for (const std::string& name : functions) {
      llvm::Expected<orc::ExecutorSymbolDef> symbol = session_.lookup(scope, session_.intern(name));
      if (Record(symbol.takeError())) return LinkError(first_error_);
      functions_.push_back({symbol->getAddress().toPtr<void*>()});
    }
    return absl::OkStatus();
  }

  Function function(size_t index) const override { return functions_[index]; }

 private:
  // Whether `error` is one. The first names the cause, and later ones only its effects.
  bool Record(llvm::Error error) {
    if (!error) return false;
    std::string text = llvm::toString(std::move(error));
    if (first_error_.empty()) first_error_ = std::move(text);
    return true;
  }

  std::string first_error_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer layer_;
  std::vector<Function> functions_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> Link(absl::string_view object,
                                             absl::Span<const std::string> functions) {
  const bool has_code = !object.empty() || !functions.empty();
  if (has_code && !IsHostObject(object)) {
    return LinkError(absl::StrCat("it is not a relocatable ELF object for ", HostArchitecture()));
  }
  auto process = orc::SelfExecutorProcessControl::Create();
  if (!process) return LinkError(llvm::toString(process.takeError()));
  auto module = std::make_unique<LinkedModule>(std::move(*process));
  if (has_code) {
    if (absl::Status status = module->Add(object, functions); !status.ok()) return status;
  }
  return module;
}

}  // namespace pliant::ral::cpu
