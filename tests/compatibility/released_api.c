// The C API as it was released. It is compiled after the current headers, so a prototype, a value
// or a layout that differs is an error. A release appends what it adds; no line is ever changed.
#include <pliant/compiler.h>
#include <pliant/runtime.h>

#define VALUE(name, value) _Static_assert((name) == (value), #name " has changed")
#define FIELD(type, name, field_type, offset) \
  VALUE(_Generic(((type*)0)->name, field_type: offsetof(type, name)), offset)

// ---- PLIANT_0.1

VALUE(sizeof(PliantCode), 4);
VALUE(sizeof(PliantInputShape), 24);
FIELD(PliantInputShape, input, size_t, 0);
FIELD(PliantInputShape, dims, const int64_t*, 8);
FIELD(PliantInputShape, rank, size_t, 16);
VALUE(PLIANT_UNKNOWN_DIM, -1);
VALUE(PLIANT_OK, 0);
VALUE(PLIANT_CANCELLED, 1);
VALUE(PLIANT_UNKNOWN, 2);
VALUE(PLIANT_INVALID_ARGUMENT, 3);
VALUE(PLIANT_DEADLINE_EXCEEDED, 4);
VALUE(PLIANT_NOT_FOUND, 5);
VALUE(PLIANT_ALREADY_EXISTS, 6);
VALUE(PLIANT_PERMISSION_DENIED, 7);
VALUE(PLIANT_RESOURCE_EXHAUSTED, 8);
VALUE(PLIANT_FAILED_PRECONDITION, 9);
VALUE(PLIANT_ABORTED, 10);
VALUE(PLIANT_OUT_OF_RANGE, 11);
VALUE(PLIANT_UNIMPLEMENTED, 12);
VALUE(PLIANT_INTERNAL, 13);
VALUE(PLIANT_UNAVAILABLE, 14);
VALUE(PLIANT_DATA_LOSS, 15);
VALUE(PLIANT_FLOAT32, 1);
VALUE(PLIANT_UINT8, 2);
VALUE(PLIANT_INT8, 3);
VALUE(PLIANT_UINT16, 4);
VALUE(PLIANT_INT16, 5);
VALUE(PLIANT_INT32, 6);
VALUE(PLIANT_INT64, 7);
VALUE(PLIANT_BOOL, 9);
VALUE(PLIANT_FLOAT16, 10);
VALUE(PLIANT_FLOAT64, 11);
VALUE(PLIANT_UINT32, 12);
VALUE(PLIANT_UINT64, 13);
VALUE(PLIANT_BFLOAT16, 16);

typedef struct PliantStatus PliantStatus;
typedef int32_t PliantDType;
typedef struct PliantTensor PliantTensor;
typedef struct PliantThreadPool PliantThreadPool;
typedef struct PliantLoadOptions PliantLoadOptions;
typedef struct PliantModel PliantModel;
typedef struct PliantTensorSpec PliantTensorSpec;
typedef struct PliantPreview PliantPreview;
typedef struct PliantCancellation PliantCancellation;
typedef struct PliantTrace PliantTrace;
typedef struct PliantCall PliantCall;
typedef struct PliantCompileOptions PliantCompileOptions;
typedef void (*PliantWarningHandler)(void* context, const char* message);

const char* PliantVersion(void);
PliantStatus* PliantStatusCreate(PliantCode code, const char* message);
PliantCode PliantStatusCode(const PliantStatus* status);
const char* PliantStatusMessage(const PliantStatus* status);
void PliantStatusDestroy(PliantStatus* status);
size_t PliantDTypeBytes(PliantDType dtype);
const char* PliantDTypeName(PliantDType dtype);
PliantDType PliantTensorDType(const PliantTensor* tensor);
size_t PliantTensorRank(const PliantTensor* tensor);
const int64_t* PliantTensorDims(const PliantTensor* tensor);
void* PliantTensorData(const PliantTensor* tensor);
size_t PliantTensorBytes(const PliantTensor* tensor);
void PliantTensorDestroy(PliantTensor* tensor);
PliantStatus* PliantThreadPoolCreate(int threads, PliantThreadPool** pool);
int PliantThreadPoolSize(const PliantThreadPool* pool);
void PliantThreadPoolDestroy(PliantThreadPool* pool);
PliantStatus* PliantLoadOptionsCreate(PliantLoadOptions** options);
void PliantLoadOptionsSetThreads(PliantLoadOptions* options, int threads);
void PliantLoadOptionsSetThreadPool(PliantLoadOptions* options, const PliantThreadPool* pool);
void PliantLoadOptionsSetMemoryLimit(PliantLoadOptions* options, int64_t bytes);
void PliantLoadOptionsSetCopyFile(PliantLoadOptions* options, bool copy);
void PliantLoadOptionsSetVerifyWeights(PliantLoadOptions* options, bool verify);
void PliantLoadOptionsDestroy(PliantLoadOptions* options);
PliantStatus* PliantModelLoad(const char* path, const PliantLoadOptions* options,
                              PliantModel** model);
PliantStatus* PliantModelLoadFromMemory(const void* file, size_t file_bytes,
                                        const PliantLoadOptions* options, PliantModel** model);
PliantStatus* PliantModelLoadFromMemoryWithSideFile(const void* file, size_t file_bytes,
                                                    const void* side_file, size_t side_file_bytes,
                                                    const PliantLoadOptions* options,
                                                    PliantModel** model);
PliantStatus* PliantModelSave(const PliantModel* model, const char* path);
int PliantModelThreads(const PliantModel* model);
int64_t PliantModelMemoryLimit(const PliantModel* model);
const char* PliantModelCodeLevel(const PliantModel* model);
void PliantModelDestroy(PliantModel* model);
size_t PliantModelInputCount(const PliantModel* model);
size_t PliantModelOutputCount(const PliantModel* model);
const PliantTensorSpec* PliantModelInput(const PliantModel* model, size_t index);
const PliantTensorSpec* PliantModelOutput(const PliantModel* model, size_t index);
PliantStatus* PliantModelFindInput(const PliantModel* model, const char* name, size_t name_bytes,
                                   size_t* index);
PliantStatus* PliantModelFindOutput(const PliantModel* model, const char* name, size_t name_bytes,
                                    size_t* index);
const char* PliantTensorSpecName(const PliantTensorSpec* spec);
size_t PliantTensorSpecNameBytes(const PliantTensorSpec* spec);
PliantDType PliantTensorSpecDType(const PliantTensorSpec* spec);
size_t PliantTensorSpecRank(const PliantTensorSpec* spec);
int64_t PliantTensorSpecDim(const PliantTensorSpec* spec, size_t axis);
const char* PliantTensorSpecDimText(const PliantTensorSpec* spec, size_t axis);
bool PliantTensorSpecHasDefault(const PliantTensorSpec* spec);
PliantStatus* PliantModelPreview(const PliantModel* model, const PliantInputShape* shapes,
                                 size_t shape_count, PliantPreview** preview);
const int64_t* PliantPreviewOutputDims(const PliantPreview* preview, size_t output);
int64_t PliantPreviewPeakBytes(const PliantPreview* preview);
bool PliantPreviewIsComplete(const PliantPreview* preview);
void PliantPreviewDestroy(PliantPreview* preview);
PliantStatus* PliantCancellationCreate(PliantCancellation** cancellation);
void PliantCancellationCancel(PliantCancellation* cancellation);
bool PliantCancellationIsCancelled(const PliantCancellation* cancellation);
void PliantCancellationDestroy(PliantCancellation* cancellation);
PliantStatus* PliantTraceCreate(size_t max_events, PliantTrace** trace);
PliantStatus* PliantTraceToJson(const PliantTrace* trace, char** json);
PliantStatus* PliantTraceSave(const PliantTrace* trace, const char* path);
void PliantTraceClear(PliantTrace* trace);
void PliantTraceDestroy(PliantTrace* trace);
void PliantStringDestroy(char* text);
PliantStatus* PliantCallCreate(const PliantModel* model, PliantCall** call);
PliantStatus* PliantCallSetInput(PliantCall* call, size_t input, PliantDType dtype,
                                 const int64_t* dims, size_t rank, const void* data, size_t bytes);
PliantStatus* PliantCallSetOutputBuffer(PliantCall* call, size_t output, void* data,
                                        size_t capacity);
PliantStatus* PliantCallSetTimeout(PliantCall* call, double seconds);
void PliantCallSetCancellation(PliantCall* call, const PliantCancellation* cancellation);
void PliantCallSetTrace(PliantCall* call, PliantTrace* trace);
void PliantCallReset(PliantCall* call);
PliantStatus* PliantCallRun(PliantCall* call);
const PliantTensor* PliantCallOutput(const PliantCall* call, size_t output);
PliantStatus* PliantCallTakeOutput(PliantCall* call, size_t output, PliantTensor** tensor);
void PliantCallDestroy(PliantCall* call);
PliantStatus* PliantCompileOptionsCreate(PliantCompileOptions** options);
PliantStatus* PliantCompileOptionsSetTarget(PliantCompileOptions* options, const char* target);
PliantStatus* PliantCompileOptionsAddCpuLevel(PliantCompileOptions* options, const char* level);
PliantStatus* PliantCompileOptionsAddDim(PliantCompileOptions* options, const char* name,
                                         int64_t min, int64_t max);
PliantStatus* PliantCompileOptionsSetFusion(PliantCompileOptions* options, const char* level);
void PliantCompileOptionsSetVersions(PliantCompileOptions* options, bool versions);
void PliantCompileOptionsSetIgnoreDimNames(PliantCompileOptions* options, bool ignore);
void PliantCompileOptionsSetFreezeInitializers(PliantCompileOptions* options, bool freeze);
PliantStatus* PliantCompileOptionsSetDumpIr(PliantCompileOptions* options, const char* folder);
void PliantCompileOptionsSetCache(PliantCompileOptions* options, bool use);
PliantStatus* PliantCompileOptionsSetCacheDir(PliantCompileOptions* options, const char* folder);
PliantStatus* PliantCompileOptionsSetCacheLimit(PliantCompileOptions* options, int64_t bytes);
void PliantCompileOptionsSetWarningHandler(PliantCompileOptions* options,
                                           PliantWarningHandler handler, void* context);
void PliantCompileOptionsDestroy(PliantCompileOptions* options);
PliantStatus* PliantCompile(const char* onnx_path, const char* output_path,
                            const PliantCompileOptions* options);
PliantStatus* PliantJitLoad(const char* onnx_path, const PliantCompileOptions* compile_options,
                            const PliantLoadOptions* load_options, PliantModel** model);
PliantStatus* PliantJitLoadFromMemory(const void* onnx, size_t onnx_bytes,
                                      const PliantCompileOptions* compile_options,
                                      const PliantLoadOptions* load_options, PliantModel** model);

void PliantCompileOptionsSetAllowTf32(PliantCompileOptions*, bool);
void PliantLoadOptionsSetDevice(PliantLoadOptions*, int);
PliantStatus* PliantCallSetDeviceInput(PliantCall*, size_t, PliantDType, const int64_t*, size_t,
                                       const void*, size_t);
PliantStatus* PliantCallSetDeviceOutputBuffer(PliantCall*, size_t, void*, size_t);
void PliantCallSetStream(PliantCall*, void*);

PliantStatus* PliantCompileOptionsSetSkipPadding(PliantCompileOptions*, const char*);

// ---- PLIANT_0.2

VALUE(sizeof(PliantExternalFile), 24);
FIELD(PliantExternalFile, location, const char*, 0);
FIELD(PliantExternalFile, data, const void*, 8);
FIELD(PliantExternalFile, bytes, size_t, 16);
PliantStatus* PliantJitLoadFromMemoryWithExternalData(const void*, size_t,
                                                      const PliantExternalFile*, size_t,
                                                      const PliantCompileOptions*,
                                                      const PliantLoadOptions*, PliantModel**);
PliantStatus* PliantCompileOptionsSetPrecision(PliantCompileOptions*, const char*);
PliantStatus* PliantCompileOptionsSetLibrary(PliantCompileOptions*, const char*);
VALUE(PLIANT_UINT4, 21);
VALUE(PLIANT_INT4, 22);
void PliantLoadOptionsSetSeed(PliantLoadOptions*, uint64_t);
void PliantCallSetSeed(PliantCall*, uint64_t);
PliantStatus* PliantCompileOptionsSetAssume(PliantCompileOptions*, const char*);
void PliantCompileOptionsSetRecompile(PliantCompileOptions*, bool);
void PliantCompileOptionsSetJoinCalls(PliantCompileOptions*, bool);
VALUE(sizeof(PliantStatePair), 16);
FIELD(PliantStatePair, input, size_t, 0);
FIELD(PliantStatePair, output, size_t, 8);
size_t PliantModelStatePairCount(const PliantModel*);
PliantStatePair PliantModelStatePair(const PliantModel*, size_t);
PliantStatus* PliantStateCreate(const PliantModel*, const PliantStatePair*, size_t, PliantState**);
PliantStatus* PliantStateSetTensor(PliantState*, size_t, PliantDType, const int64_t*, size_t,
                                   const void*, size_t);
PliantStatus* PliantStateGetTensor(const PliantState*, size_t, PliantTensor**);
PliantStatus* PliantStateCopy(const PliantState*, PliantState**);
PliantStatus* PliantStateLength(const PliantState*, int64_t*);
PliantStatus* PliantStateTruncate(PliantState*, int64_t);
PliantStatus* PliantStateBytes(const PliantState*, int64_t*);
void PliantStateDestroy(PliantState*);
void PliantCallSetState(PliantCall*, PliantState*);
void PliantCallSetLastPosition(PliantCall*, bool);
PliantStatus* PliantCallRunTogether(PliantCall* const*, size_t);
PliantStatus* PliantLoadOptionsAddLibraryFolder(PliantLoadOptions*, const char*);
const char* PliantModelWarning(const PliantModel*);
PliantStatus* PliantCallSubmit(PliantCall*, PliantEvent**);
PliantStatus* PliantEventWait(const PliantEvent*);
PliantStatus* PliantEventPoll(const PliantEvent*, bool*);
void PliantEventDestroy(PliantEvent*);
PliantStatus* PliantThreadPoolCreateWithoutThreads(int, PliantThreadPool**);
typedef void (*PliantTask)(void*);
typedef void (*PliantLender)(void*, PliantTask, void*, int);
PliantStatus* PliantCallRunOnLentThreads(PliantCall*, const PliantThreadPool*, PliantLender, void*);
void PliantCallSetStopFlag(PliantCall*, const bool*);
PliantStatus* PliantModelSaveToMemory(const PliantModel*, char**, size_t*);
