// What the Python package needs from the compiler of its own release, for the kernels that users
// write. It is no part of the API.
#ifndef PLIANT_COMPILER_C_API_FOR_PYTHON_H_
#define PLIANT_COMPILER_C_API_FOR_PYTHON_H_

#include "pliant/compiler.h"

// Makes PliantJitLoadFromMemory take IR in place of ONNX.
extern "C" void PliantPrivateSetSourceIsIr(PliantCompileOptions* options);

// Answers a question of compiler/onnx/graph/custom_operators.h, on any thread. Unless it fails, it
// calls `reply` with `asker` and the answer.
using PliantPrivateReply = void (*)(void* asker, const char* answer);
using PliantPrivateDefine = PliantStatus* (*)(void* context, const char* question,
                                              PliantPrivateReply reply, void* asker);

// `names` are such as "com.example.Scale". `release` is given `context` once nothing needs it.
extern "C" PliantStatus* PliantPrivateSetOperators(PliantCompileOptions* options,
                                                   const char* const* names, size_t name_count,
                                                   PliantPrivateDefine define, void* context,
                                                   void (*release)(void*));

struct PliantPrivateList {
  void* data;
  size_t bytes;
};

// Runs the model of `ir`, whose inputs and outputs have rank 1, in the reference interpreter. Each
// output is copied to its list, if that has its size.
extern "C" PliantStatus* PliantPrivateInterpret(const char* ir, const PliantPrivateList* inputs,
                                                const PliantPrivateList* outputs);

#endif  // PLIANT_COMPILER_C_API_FOR_PYTHON_H_
