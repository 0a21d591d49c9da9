#include "compiler/dump_folder.h"

#include "absl/strings/str_cat.h"
#include "ir/data_files.h"
#include "ir/kernels/ops.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "proto/atomic_write.h"

namespace pliant {

void DumpFolder::WriteModel(const std::string& stage, ir::ModelOp model) {
  if (!enabled()) return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  const ir::ScopedDataFiles files([&](const ir::Bytes& bytes) { return SaveData(bytes); });
  const auto print = [&](mlir::Operation* op) {
    op->print(stream, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope());
    stream << '\n';
  };
  if (mlir::Block* module = model->getBlock())
    llvm::for_each(module->getOps<ir::pk::KernelOp>(), print);
  print(model);
  WriteText(stage + ".mlir", text);
}

void DumpFolder::WriteText(const std::string& name, const std::string& text) {
  if (enabled()) Write(absl::StrCat(absl::Dec(count_++, absl::kZeroPad2), "-", name), text);
}

std::string DumpFolder::SaveData(const ir::Bytes& bytes) {
  const auto [entry, added] = data_files_.try_emplace({bytes.view().begin(), bytes.view().size()});
  if (added) {
    entry->second = absl::StrCat("data/", data_files_.size() - 1, ".bin");
    Write(entry->second, bytes.view());
  }
  return entry->second;
}

void DumpFolder::Write(const std::string& name, llvm::StringRef contents) {
  if (!status_.ok()) return;
  const std::string path = absl::StrCat(path_, "/", name);
  if (const std::error_code error =
          llvm::sys::fs::create_directories(llvm::sys::path::parent_path(path))) {
    status_ = absl::InvalidArgumentError(
        absl::StrCat("cannot create the folder '", path_, "' for the IR: ", error.message()));
    return;
  }
  status_ = proto::WriteAtomically(path, absl::string_view(contents.data(), contents.size()));
}

}  // namespace pliant
