// The back ends that --target can name. compiler/codegen/back_end.h says what one is.
#ifndef PLIANT_COMPILER_BACK_ENDS_H_
#define PLIANT_COMPILER_BACK_ENDS_H_

#include <functional>
#include <string>

#include "compiler/codegen/back_end.h"
#include "compiler/compile.h"

namespace pliant {

// Gives one back end for each piece of code that a compiled model gets, the most capable first.
using BackEndFactory = std::function<absl::StatusOr<codegen::BackEnds>(const CompileOptions&)>;

// Adds a back end, or replaces the one of that name. Thread-safe, as are the others.
void RegisterBackEnd(const std::string& name, BackEndFactory factory);

// `target` is as in CompileOptions. The error lists the known names.
absl::StatusOr<BackEndFactory> FindBackEnd(absl::string_view target);

// Those of `options.target`. If its device has memory of its own, the CPU's follow, for the kernels
// that it leaves to the host.
absl::StatusOr<codegen::BackEnds> CreateBackEnds(const CompileOptions& options);

// Makes the back ends' own dialects and passes known, for pliant-opt.
void RegisterBackEndIr(mlir::DialectRegistry& registry);

}  // namespace pliant

#endif  // PLIANT_COMPILER_BACK_ENDS_H_
