// What libpliant-compiler.so needs from the runtime of its own release. It is no part of the API.
#ifndef PLIANT_RUNTIME_C_API_FOR_COMPILER_H_
#define PLIANT_RUNTIME_C_API_FOR_COMPILER_H_

#include <memory>

#include "pliant/runtime.h"
#include "ral/code_cache.h"

// PliantModelLoad for a file that is never changed in place, so that by default it is mapped.
extern "C" PliantStatus* PliantPrivateLoadCacheEntry(const char* path,
                                                     const PliantLoadOptions* options,
                                                     PliantModel** model);

// A copy of `options`, which may be NULL, with a cache that the model may keep.
extern "C" PliantStatus* PliantPrivateAddCodeCache(
    const PliantLoadOptions* options, const std::shared_ptr<const pliant::ral::CodeCache>& cache,
    PliantLoadOptions** result);

// Compiles a model again with `--assume assume`, and loads it. Any thread may call it.
using PliantPrivateRecompile = PliantStatus* (*)(void* context, const char* assume,
                                                 const PliantLoadOptions* options,
                                                 PliantModel** model);

// A copy of `options`, which may be NULL, for a model that has `recompile` to fall back on.
// `release` is given `context` once nothing needs it, even after a failure.
extern "C" PliantStatus* PliantPrivateAddRecompile(const PliantLoadOptions* options,
                                                   PliantPrivateRecompile recompile, void* context,
                                                   void (*release)(void*),
                                                   PliantLoadOptions** result);

#endif  // PLIANT_RUNTIME_C_API_FOR_COMPILER_H_
