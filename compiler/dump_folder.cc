#include "compiler/dump_folder.h"

#include "absl/strings/str_cat.h"
#include "llvm/Support/FileSystem.h"
#include "proto/atomic_write.h"

namespace pliant {

void DumpFolder::WriteModel(const std::string& stage, ir::ModelOp model) {
  if (!enabled()) return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  model->print(stream, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope());
  stream << '\n';
  WriteText(stage + ".mlir", text);
}

void DumpFolder::WriteText(const std::string& name, const std::string& text) {
  if (!enabled() || !status_.ok()) return;
  if (const std::error_code error = llvm::sys::fs::create_directories(path_)) {
    status_ = absl::InvalidArgumentError(
        absl::StrCat("cannot create the folder '", path_, "' for the IR: ", error.message()));
    return;
  }
  status_ = proto::WriteAtomically(
      absl::StrCat(path_, "/", absl::Dec(count_++, absl::kZeroPad2), "-", name), text);
}

}  // namespace pliant
