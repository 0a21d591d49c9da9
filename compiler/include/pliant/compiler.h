// Pliant's compiler for C: compiles ONNX models, ahead of time or as they are loaded.
// pliant/compiler.hpp wraps it for C++. The rules at the top of pliant/runtime.h hold here too.
//
// Later releases only add to this file.
#ifndef PLIANT_COMPILER_H_
#define PLIANT_COMPILER_H_

#include "pliant/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Options. Wherever they are taken, NULL means the defaults. Text is copied.

typedef struct PliantCompileOptions PliantCompileOptions;

PliantStatus* PliantCompileOptionsCreate(PliantCompileOptions** options);
// The kind of device: "cpu", the default, "cuda", "opencl", "vulkan", or the simulated
// "scratchpad", whose settings may follow a colon.
PliantStatus* PliantCompileOptionsSetTarget(PliantCompileOptions* options, const char* target);
// Lets cuBLASLt round the operands of float32 matmuls to TF32. Off by default. With a target other
// than "cuda", compiling then fails.
void PliantCompileOptionsSetAllowTf32(PliantCompileOptions* options, bool allow);
// Generates code for "x86-64-v4", alone or with "+vnni", "+bf16" or "+amx"; for "x86-64-v3", alone
// or with "+vnni"; or for "armv8-a", alone or with "+dotprod" or "+i8mm". With none, it is for this
// machine's best level, without the extensions that the model has no use for.
PliantStatus* PliantCompileOptionsAddCpuLevel(PliantCompileOptions* options, const char* level);
// Promises that the input dim `name` stays within [min, max]. Each call checks it.
PliantStatus* PliantCompileOptionsAddDim(PliantCompileOptions* options, const char* name,
                                         int64_t min, int64_t max);
// With "bf16" or "int8", a CPU's matmuls may round their operands to that type, where it makes them
// faster. "model", the default, never goes below the model's own precision. A GPU ignores it.
PliantStatus* PliantCompileOptionsSetPrecision(PliantCompileOptions* options,
                                               const char* precision);
// "xnnpack" has a CPU's matmuls by weights and convolutions call that library. The default is
// "none".
PliantStatus* PliantCompileOptionsSetLibrary(PliantCompileOptions* options, const char* library);
// The last fusion stage: "none", "elementwise", "compute" or "stitch", the default.
PliantStatus* PliantCompileOptionsSetFusion(PliantCompileOptions* options, const char* level);
// When the positions that a batch's mask marks as padding are left out. "auto", the default, is
// where no output depends on them. With "always" they are zero in an output that has them, and
// compiling fails for a model in which no input is their mask. With "never" they are computed.
PliantStatus* PliantCompileOptionsSetSkipPadding(PliantCompileOptions* options, const char* when);
// With false, each kernel has only its general version. On by default.
void PliantCompileOptionsSetVersions(PliantCompileOptions* options, bool versions);
// Does not take input dims with one name to have one size. Off by default.
void PliantCompileOptionsSetIgnoreDimNames(PliantCompileOptions* options, bool ignore);
// Treats an initializer as a constant even if it is also listed as an input. Off by default.
void PliantCompileOptionsSetFreezeInitializers(PliantCompileOptions* options, bool freeze);
// Lets PliantCallRunTogether multiply the rows of all its calls at once in any model, and not only
// in one with state pairs. Compiling takes longer. Off by default.
void PliantCompileOptionsSetJoinCalls(PliantCompileOptions* options, bool join);
// What to assume in place of the likely case. The error of a call that needs this spells it out.
PliantStatus* PliantCompileOptionsSetAssume(PliantCompileOptions* options, const char* assume);
// Whether a loaded model is compiled again, within the call, for a valid call that breaks one of
// its assumptions. On by default. It then reads its file again, or if it was loaded from memory,
// keeps a copy of that memory.
void PliantCompileOptionsSetRecompile(PliantCompileOptions* options, bool recompile);
// A folder that gets the IR after each stage. With one, the cache is not used.
PliantStatus* PliantCompileOptionsSetDumpIr(PliantCompileOptions* options, const char* folder);

// Whether a load keeps what it compiles, weights included, on the disk, and looks there first. By
// default PliantJitLoad does, and a load from memory does not, even if a folder is named.
void PliantCompileOptionsSetCache(PliantCompileOptions* options, bool use);
// The default is $PLIANT_CACHE_DIR, or else $XDG_CACHE_HOME/pliant, or else ~/.cache/pliant. Here
// and for the IR, a first part ~ or ~USER stands for a home folder.
PliantStatus* PliantCompileOptionsSetCacheDir(PliantCompileOptions* options, const char* folder);
// Past so many bytes, the entries used longest ago are removed. The default, 0, is 4 GiB.
PliantStatus* PliantCompileOptionsSetCacheLimit(PliantCompileOptions* options, int64_t bytes);

// Is told, on the thread that loads, of trouble that did not stop it, such as a cache that cannot
// be written. The default, NULL, writes to standard error.
typedef void (*PliantWarningHandler)(void* context, const char* message);
void PliantCompileOptionsSetWarningHandler(PliantCompileOptions* options,
                                           PliantWarningHandler handler, void* context);
void PliantCompileOptionsDestroy(PliantCompileOptions* options);

// ---- Compiling. Any number of threads may do so at once. An ONNX model need not be trusted.
// Running out of address space is an error: under such a limit, the compiler runs in a forked
// child.

// Writes a .pliant file, without the cache. `output_path` then holds either all of it or what it
// held before, and a process that has the old file loaded is not disturbed.
PliantStatus* PliantCompile(const char* onnx_path, const char* output_path,
                            const PliantCompileOptions* options);

// Compiles an ONNX model in this process, unless the cache has it, and loads it. A .pliant file is
// refused, since whoever supplied it would be running code here: PliantModelLoad is for those.
PliantStatus* PliantJitLoad(const char* onnx_path, const PliantCompileOptions* compile_options,
                            const PliantLoadOptions* load_options, PliantModel** model);
// The same for the bytes of an ONNX file without external data.
PliantStatus* PliantJitLoadFromMemory(const void* onnx, size_t onnx_bytes,
                                      const PliantCompileOptions* compile_options,
                                      const PliantLoadOptions* load_options, PliantModel** model);

// The contents of a file of external data. `location` is spelled as the model's tensors spell it.
typedef struct PliantExternalFile {
  const char* location;
  const void* data;
  size_t bytes;
} PliantExternalFile;

// The same for a model with external data, as one past 2 GiB must have. No file is opened for it.
PliantStatus* PliantJitLoadFromMemoryWithExternalData(const void* onnx, size_t onnx_bytes,
                                                      const PliantExternalFile* files,
                                                      size_t file_count,
                                                      const PliantCompileOptions* compile_options,
                                                      const PliantLoadOptions* load_options,
                                                      PliantModel** model);

#ifdef __cplusplus
}  // extern "C"
#endif

#endif  // PLIANT_COMPILER_H_
