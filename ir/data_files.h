// Keeps the elements of large constants in files beside the IR's text.
#ifndef PLIANT_IR_DATA_FILES_H_
#define PLIANT_IR_DATA_FILES_H_

#include <functional>
#include <optional>
#include <string>

#include "ir/bytes.h"
#include "mlir/IR/OpImplementation.h"

namespace pliant::ir {

// While one exists, large data that its thread prints appears as `<f32 file "NAME">`. MLIR gives an
// attribute's printer no options, so they cannot be passed.
class ScopedDataFiles {
 public:
  // Saves the bytes, and returns the name of their file, relative to the folder of the text.
  using Save = std::function<std::string(const Bytes&)>;

  explicit ScopedDataFiles(Save save);
  ScopedDataFiles(const ScopedDataFiles&) = delete;
  ~ScopedDataFiles();

  // The file that now holds `bytes`. Absent if they are to be printed.
  static std::optional<std::string> FileFor(const Bytes& bytes);

 private:
  Save save_;
  const ScopedDataFiles* outer_;
};

// Parses "NAME" and reads that file. Absent once it has reported an error.
std::optional<Bytes> ParseDataFile(mlir::AsmParser& parser);

}  // namespace pliant::ir

#endif  // PLIANT_IR_DATA_FILES_H_
