// The arithmetic of the stand-in cuBLASLt.
#ifndef PLIANT_TESTS_CUDA_STANDIN_PRODUCT_H_
#define PLIANT_TESTS_CUDA_STANDIN_PRODUCT_H_

#include <cstdint>

#include "tests/cuda_standin/cublas.h"
#include "tests/cuda_standin/memory.h"
#include "tests/cuda_standin/result.h"

namespace pliant::standin::blas {

inline int BytesOf(int type) { return type == kFloat32 ? 4 : 2; }

// Element (row, column) of matrix i is at i * batch_stride + column * leading + row.
struct Layout {
  int type = kFloat32;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
  int32_t batch = 1;
  int64_t batch_stride = 0;
};

struct Operation {
  int compute_type = kExact;
  int scale_type = kFloat32;
  int32_t transposes_a = 0;
  int32_t transposes_b = 0;
  uint32_t epilogue = kNoEpilogue;
  uint64_t bias = 0;  // A value for each row of D, of its type
};

struct Matrix : Layout {
  uint64_t address = 0;
};

// One call of cublasLtMatmul, whose sizes agree.
struct Product {
  Operation operation;
  float alpha = 1;
  float beta = 0;
  Matrix a, b, c, d;
  uint64_t workspace = 0;
  uint64_t workspace_bytes = 0;
  bool rounds_partial_sums = false;  // The sum of the first half of K, to the type of D

  // Fails if anything that it uses is not within a live allocation.
  Outcome operator()(Memory& memory) const;
};

}  // namespace pliant::standin::blas

#endif  // PLIANT_TESTS_CUDA_STANDIN_PRODUCT_H_
