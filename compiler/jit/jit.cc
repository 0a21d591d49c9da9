#include "compiler/jit/jit.h"

#include "shape_analysis/status.h"

namespace pliant::jit {

absl::StatusOr<Compiled> FindOrCompile(const OpenSource& open, const CompileOptions& options,
                                       const CacheOptions&, const Warn&) {
  PLIANT_ASSIGN_OR_RETURN(onnx::Source source, open());
  return Compile(source, options);
}

}  // namespace pliant::jit
