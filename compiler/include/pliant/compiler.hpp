// Pliant's compiler for C++17 and later: a wrapper of pliant/compiler.h, which says what each
// function and option does. A failure throws pliant::Error.
#ifndef PLIANT_COMPILER_HPP_
#define PLIANT_COMPILER_HPP_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pliant/compiler.h"
#include "pliant/runtime.hpp"

namespace pliant {
inline namespace v2 {

struct DimRange {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
};

// Empty text leaves the default.
struct CompileOptions {
  std::string target = {};
  std::vector<std::string> cpu_levels = {};
  std::vector<DimRange> dims = {};
  std::string fusion = {};
  bool versions = true;
  bool ignore_dim_names = false;
  bool freeze_initializers = false;
  std::string dump_ir = {};
  std::optional<bool> cache = {};
  std::string cache_dir = {};
  int64_t cache_limit = 0;
  std::function<void(const char* message)> warning_handler = {};  // Must not throw.
  bool allow_tf32 = false;
  std::string skip_padding = {};
  std::string precision = {};
  std::string assume = {};
  bool recompile = true;
  bool join_calls = false;
  std::string library = {};
};

namespace internal {

// The result refers to `options`.
inline Owned<PliantCompileOptions, PliantCompileOptionsDestroy> ToC(const CompileOptions& options) {
  Owned<PliantCompileOptions, PliantCompileOptionsDestroy> owned(
      Make<PliantCompileOptions*>(PliantCompileOptionsCreate));
  PliantCompileOptions* c = owned.get();
  const auto set_text = [c](auto setter, const std::string& text) {
    if (!text.empty()) Check(setter(c, text.c_str()));
  };
  set_text(PliantCompileOptionsSetTarget, options.target);
  set_text(PliantCompileOptionsSetPrecision, options.precision);
  set_text(PliantCompileOptionsSetLibrary, options.library);
  set_text(PliantCompileOptionsSetFusion, options.fusion);
  set_text(PliantCompileOptionsSetSkipPadding, options.skip_padding);
  set_text(PliantCompileOptionsSetAssume, options.assume);
  set_text(PliantCompileOptionsSetDumpIr, options.dump_ir);
  set_text(PliantCompileOptionsSetCacheDir, options.cache_dir);
  for (const std::string& level : options.cpu_levels) {
    Check(PliantCompileOptionsAddCpuLevel(c, level.c_str()));
  }
  for (const DimRange& dim : options.dims) {
    Check(PliantCompileOptionsAddDim(c, dim.name.c_str(), dim.min, dim.max));
  }
  PliantCompileOptionsSetAllowTf32(c, options.allow_tf32);
  PliantCompileOptionsSetVersions(c, options.versions);
  PliantCompileOptionsSetIgnoreDimNames(c, options.ignore_dim_names);
  PliantCompileOptionsSetFreezeInitializers(c, options.freeze_initializers);
  PliantCompileOptionsSetRecompile(c, options.recompile);
  PliantCompileOptionsSetJoinCalls(c, options.join_calls);
  if (options.cache) PliantCompileOptionsSetCache(c, *options.cache);
  Check(PliantCompileOptionsSetCacheLimit(c, options.cache_limit));
  if (options.warning_handler) {
    const auto forward = [](void* context, const char* message) {
      static_cast<const CompileOptions*>(context)->warning_handler(message);
    };
    PliantCompileOptionsSetWarningHandler(c, forward, const_cast<CompileOptions*>(&options));
  }
  return owned;
}

}  // namespace internal

inline void Compile(const std::string& onnx_path, const std::string& output_path,
                    const CompileOptions& options = {}) {
  Check(PliantCompile(onnx_path.c_str(), output_path.c_str(), internal::ToC(options).get()));
}

inline Model JitLoad(const std::string& onnx_path, const CompileOptions& compile_options = {},
                     const LoadOptions& load_options = {}) {
  return Model(internal::Make<PliantModel*>(PliantJitLoad, onnx_path.c_str(),
                                            internal::ToC(compile_options).get(),
                                            internal::ToC(load_options).get()));
}

inline Model JitLoadFromMemory(std::string_view onnx, const CompileOptions& compile_options = {},
                               const LoadOptions& load_options = {}) {
  return Model(internal::Make<PliantModel*>(PliantJitLoadFromMemory, onnx.data(), onnx.size(),
                                            internal::ToC(compile_options).get(),
                                            internal::ToC(load_options).get()));
}

// `files` has the contents of each file of external data, by its location.
inline Model JitLoadFromMemoryWithExternalData(std::string_view onnx,
                                               const std::map<std::string, std::string_view>& files,
                                               const CompileOptions& compile_options = {},
                                               const LoadOptions& load_options = {}) {
  std::vector<PliantExternalFile> listed;
  listed.reserve(files.size());
  for (const auto& [location, contents] : files) {
    listed.push_back({location.c_str(), contents.data(), contents.size()});
  }
  return Model(internal::Make<PliantModel*>(
      PliantJitLoadFromMemoryWithExternalData, onnx.data(), onnx.size(), listed.data(),
      listed.size(), internal::ToC(compile_options).get(), internal::ToC(load_options).get()));
}

}  // namespace v2
}  // namespace pliant

#endif  // PLIANT_COMPILER_HPP_
