// What libpliant-compiler.so needs from the runtime of its own release. It is no part of the API.
#ifndef PLIANT_RUNTIME_C_API_CACHE_ENTRY_H_
#define PLIANT_RUNTIME_C_API_CACHE_ENTRY_H_

#include "pliant/runtime.h"

// PliantModelLoad for a file that is never changed in place, so that by default it is mapped.
extern "C" PliantStatus* PliantPrivateLoadCacheEntry(const char* path,
                                                     const PliantLoadOptions* options,
                                                     PliantModel** model);

#endif  // PLIANT_RUNTIME_C_API_CACHE_ENTRY_H_
