#include "ir/data_files.h"

#include <filesystem>
#include <memory>
#include <utility>

#include "llvm/Support/MemoryBuffer.h"

namespace pliant::ir {
namespace {

constexpr size_t kMostBytesPrinted = 1024;

thread_local const ScopedDataFiles* innermost = nullptr;

}  // namespace

ScopedDataFiles::ScopedDataFiles(Save save)
    : save_(std::move(save)), outer_(std::exchange(innermost, this)) {}

ScopedDataFiles::~ScopedDataFiles() { innermost = outer_; }

std::optional<std::string> ScopedDataFiles::FileFor(const Bytes& bytes) {
  if (innermost == nullptr || bytes.view().size() <= kMostBytesPrinted) return std::nullopt;
  return innermost->save_(bytes);
}

std::optional<Bytes> ParseDataFile(mlir::AsmParser& parser) {
  const llvm::SMLoc where = parser.getCurrentLocation();
  std::string name;
  if (parser.parseString(&name)) return std::nullopt;
  std::filesystem::path path = name;
  if (auto text = mlir::dyn_cast<mlir::FileLineColLoc>(parser.getEncodedSourceLoc(where))) {
    path = std::filesystem::path(text.getFilename().str()).parent_path() / name;
  }
  auto file = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file) {
    parser.emitError(where) << "cannot read '" << path.string()
                            << "': " << file.getError().message();
    return std::nullopt;
  }
  const std::shared_ptr<const llvm::MemoryBuffer> owner = std::move(*file);
  return Bytes(owner->getBuffer(), owner);
}

}  // namespace pliant::ir
