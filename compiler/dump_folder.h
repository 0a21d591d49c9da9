// The folder that gets the IR after each stage of one compilation.
#ifndef PLIANT_COMPILER_DUMP_FOLDER_H_
#define PLIANT_COMPILER_DUMP_FOLDER_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "ir/ops.h"
#include "llvm/ADT/DenseMap.h"

namespace pliant {

// Files are numbered in the order in which they are written, as in `03-simplify.mlir`.
class DumpFolder {
 public:
  // With an empty path, nothing is written.
  explicit DumpFolder(std::string path) : path_(std::move(path)) {}

  bool enabled() const { return !path_.empty(); }

  // Writes text that pliant-opt reads, with each op's origin. Each large constant goes in `data/`,
  // once for all stages.
  void WriteModel(const std::string& stage, ir::ModelOp model);
  void WriteText(const std::string& name, const std::string& text);

  // The first failure to write.
  const absl::Status& status() const { return status_; }

 private:
  // Returns the file's path within the folder.
  std::string SaveData(const ir::Bytes& bytes);
  void Write(const std::string& name, llvm::StringRef contents);

  std::string path_;
  // By address: the context keeps one copy of equal data, for as long as it lives.
  llvm::DenseMap<std::pair<const char*, size_t>, std::string> data_files_;
  int count_ = 0;
  absl::Status status_;
};

}  // namespace pliant

#endif  // PLIANT_COMPILER_DUMP_FOLDER_H_
