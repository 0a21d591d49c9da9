// The entry points of the stand-in libcublasLt.so.12, with the meanings that NVIDIA's cublasLt.h
// gives them, for column-major matrices of 16-bit and 32-bit floats.
//
// Where the documentation leaves the library a choice, the stand-in takes the one that is hardest
// on the caller. An algorithm needs all the alignment that the preference promised, it overwrites
// its workspace, and it rounds the operands and the partial sums whenever it is allowed to.
#ifndef PLIANT_TESTS_CUDA_STANDIN_CUBLAS_H_
#define PLIANT_TESTS_CUDA_STANDIN_CUBLAS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "tests/cuda_standin/driver.h"

namespace pliant::standin::blas {

struct Library;
struct Operation;
struct Layout;
struct Preference;

enum Status : int {
  kOk = 0,
  kNotStarted = 1,
  kBadValue = 7,
  kExecutionFailed = 13,
  kUnsupported = 15,
};

inline constexpr int kFloat32 = 0;        // CUDA_R_32F
inline constexpr int kFloat16 = 2;        // CUDA_R_16F
inline constexpr int kBrainFloat16 = 14;  // CUDA_R_16BF

enum ComputeType { kExact = 68, kPedantic = 69, kFastF16 = 74, kFastBf16 = 75, kFastTf32 = 77 };
enum Epilogue : uint32_t { kNoEpilogue = 1, kAddBias = 4 };

enum OperationAttribute { kTransposeA = 3, kTransposeB = 4, kEpilogue = 7, kBiasPointer = 8 };
enum LayoutAttribute { kBatchCount = 5, kBatchStride = 6 };
enum PreferenceAttribute {
  kMostWorkspace = 1,
  kReductionSchemes = 3,
  kAlignA = 5,
  kAlignB,
  kAlignC,
  kAlignD
};

// cublasLtMatmulAlgo_t, which is opaque to callers.
struct Algorithm {
  uint64_t mark = 0;
  uint64_t workspace_bytes = 0;
  std::array<uint32_t, 5> alignments = {};  // Of A, B, C, D and the bias
  uint32_t rounds_partial_sums = 0;
  std::array<uint32_t, 6> unused = {};
};
static_assert(sizeof(Algorithm) == 64);

// cublasLtMatmulHeuristicResult_t
struct Heuristic {
  Algorithm algorithm;
  size_t workspace_bytes = 0;
  Status state = kOk;
  float waves = 1;
  std::array<int, 4> reserved = {};
};

extern "C" {

// A library belongs to the context that is current when it is created.
Status cublasLtCreate(Library** library);
Status cublasLtDestroy(Library* library);

Status cublasLtMatmulDescCreate(Operation** operation, int compute_type, int scale_type);
Status cublasLtMatmulDescDestroy(Operation* operation);
Status cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, const void* value,
                                      size_t bytes);

Status cublasLtMatrixLayoutCreate(Layout** layout, int type, uint64_t rows, uint64_t columns,
                                  int64_t leading);
Status cublasLtMatrixLayoutDestroy(Layout* layout);
Status cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value,
                                        size_t bytes);

Status cublasLtMatmulPreferenceCreate(Preference** preference);
Status cublasLtMatmulPreferenceDestroy(Preference* preference);
Status cublasLtMatmulPreferenceSetAttribute(Preference* preference, int attribute,
                                            const void* value, size_t bytes);

Status cublasLtMatmulAlgoGetHeuristic(Library* library, Operation* operation, Layout* a, Layout* b,
                                      Layout* c, Layout* d, Preference* preference, int wanted,
                                      Heuristic* results, int* found);

// D = alpha op(A) op(B) + beta C + bias. The matrices and the workspace are device addresses.
Status cublasLtMatmul(Library* library, Operation* operation, const float* alpha, uint64_t a,
                      Layout* a_layout, uint64_t b, Layout* b_layout, const float* beta, uint64_t c,
                      Layout* c_layout, uint64_t d, Layout* d_layout, const Algorithm* algorithm,
                      uint64_t workspace, size_t workspace_bytes, Stream* stream);
}

}  // namespace pliant::standin::blas

#endif  // PLIANT_TESTS_CUDA_STANDIN_CUBLAS_H_
