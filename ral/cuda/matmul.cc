// cuBLASLt is column-major, and a row-major matrix is its transpose in that order. So it is asked
// for result' = rhs' x lhs': its A is our rhs, its B our lhs, and its bias runs down the columns.
#include "ral/cuda/matmul.h"

#include <algorithm>
#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"

namespace pliant::ral::cuda {
namespace {

constexpr size_t kMostPlans = 4096;
// Some versions of the library fail on 2^16 matrices. A power of two keeps each part aligned.
constexpr int64_t kMostBatch = 1 << 15;
constexpr int kComputeTypes[] = {kCompute32, kComputeFastTf32, kComputeFastF16, kComputeFastBf16};

const char* StatusName(int status) {
  switch (status) {
    PLIANT_CUBLAS_STATUSES(PLIANT_CASE_OF_NAME)
    default:
      return "an unknown status";
  }
}

absl::Status Check(const char* call, int result) {
  if (result == 0) return absl::OkStatus();
  const std::string message =
      absl::StrCat(call, " failed with ", StatusName(result), " (", result, ")");
  if (result == kBlasAllocFailed) return absl::ResourceExhaustedError(message);
  if (result == kBlasNotSupported || result == kBlasArchMismatch) {
    return absl::UnimplementedError(message);
  }
  return absl::InternalError(message);
}

template <typename Signature>
absl::Status Call(const gpu::Entry<Signature>& entry, auto... arguments) {
  return Check(entry.name, entry(arguments...));
}

// The library checks the size of T against the attribute's.
template <typename T>
absl::Status Set(const gpu::Entry<int(Handle, int, const void*, size_t)>& setter, Handle object,
                 int attribute, std::type_identity_t<T> value) {
  return Call(setter, object, attribute, static_cast<const void*>(&value), sizeof(T));
}

// A descriptor. They live on the host, and submitted work does not need them.
class Descriptor {
 public:
  explicit Descriptor(const gpu::Entry<int(Handle)>& destroy) : destroy_(destroy) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (handle != nullptr) destroy_(handle);
  }

  Handle handle = nullptr;

 private:
  const gpu::Entry<int(Handle)>& destroy_;
};

struct Layout {
  int64_t leading = 0;
  bool column_major = false;
  int64_t batch_stride = 0;
  int type = kReal32;
  uint32_t alignment = 0;  // In bytes, of every matrix in the batch

  int64_t element_bytes() const { return type == kReal32 ? 4 : 2; }
  int64_t batch_bytes() const { return batch_stride * element_bytes(); }
  auto operator<=>(const Layout&) const = default;
};

// All that the choice of an algorithm depends on.
struct Problem {
  int64_t batch = 0, m = 0, n = 0, k = 0;
  Layout lhs, rhs, result;
  uint32_t bias_alignment = 0;  // 0 without a bias
  int compute_type = kCompute32;

  auto operator<=>(const Problem&) const = default;
};

// A Matmul whose arguments are checked.
struct Product {
  Problem problem;
  std::byte* lhs = nullptr;
  std::byte* rhs = nullptr;
  std::byte* bias = nullptr;
  std::byte* result = nullptr;
};

// The library's fastest kernels need at most 256.
uint32_t AlignmentOf(const std::byte* first, int64_t batch_bytes) {
  const uint64_t bits = AddressOf(first) | batch_bytes | 256;
  return bits & -bits;
}

absl::StatusOr<Product> Decode(const Matmul& call, const Launch& launch) {
  const auto rounding = static_cast<size_t>(call.rounding);
  bool valid = launch.work == 1 && rounding < std::size(kComputeTypes);
  for (const int64_t size :
       {call.batch, call.m, call.n, call.k, call.lhs.leading, call.rhs.leading}) {
    valid &= size >= 1 && size <= INT32_MAX;
  }
  const bool rounds_to_f16 = call.rounding == Matmul::Rounding::kF16;
  valid &= call.narrow_operands ? rounds_to_f16 || call.rounding == Matmul::Rounding::kBf16
                                : !call.narrow_result;
  const auto type = [&](bool narrow) {
    return !narrow ? kReal32 : rounds_to_f16 ? kRealF16 : kRealBf16;
  };
  const auto layout = [&](const Matmul::Matrix& matrix, int64_t rows, int64_t columns) {
    valid &= matrix.leading >= (matrix.column_major ? rows : columns) && matrix.batch_stride >= 0;
    return Layout{matrix.leading, matrix.column_major, matrix.batch_stride,
                  type(call.narrow_operands)};
  };
  const auto pointer = [&](const Matmul::Place& place, const Layout& of) -> std::byte* {
    valid &= place.buffer >= 0 && place.buffer < std::ssize(launch.buffers) && place.offset >= 0;
    if (!valid) return nullptr;
    std::byte* address = static_cast<std::byte*>(launch.buffers[place.buffer]) + place.offset;
    valid &= AddressOf(address) % of.element_bytes() == 0;
    return address;
  };
  Product matmul = {{call.batch,
                     call.m,
                     call.n,
                     call.k,
                     layout(call.lhs, call.m, call.k),
                     layout(call.rhs, call.k, call.n),
                     {.leading = call.n, .type = type(call.narrow_result)}}};
  Problem& problem = matmul.problem;
  matmul.lhs = pointer(call.lhs.place, problem.lhs);
  matmul.rhs = pointer(call.rhs.place, problem.rhs);
  matmul.result = pointer(call.result, problem.result);
  if (call.bias) matmul.bias = pointer(*call.bias, problem.result);
  if (!valid) return absl::InvalidArgumentError("a matmul has bad arguments");
  if (!call.narrow_operands) problem.compute_type = kComputeTypes[rounding];

  // A batch that shares its rhs, and whose rows follow each other, is one taller matrix.
  if (problem.rhs.batch_stride == 0 && !problem.lhs.column_major &&
      problem.lhs.batch_stride == problem.m * problem.lhs.leading &&
      problem.batch * problem.m <= INT32_MAX) {
    problem.m *= std::exchange(problem.batch, 1);
  }
  problem.result.batch_stride = problem.m * problem.n;
  return matmul;
}

// As much of the batch as one call may have, from matrix `first` on, with its alignments.
Product PartOf(Product matmul, int64_t first) {
  Problem& problem = matmul.problem;
  problem.batch = std::min(problem.batch - first, kMostBatch);
  for (const auto& [layout, data] :
       {std::pair(&problem.lhs, &matmul.lhs), std::pair(&problem.rhs, &matmul.rhs),
        std::pair(&problem.result, &matmul.result)}) {
    *data += first * layout->batch_bytes();
    if (problem.batch == 1) layout->batch_stride = 0;
    layout->alignment = AlignmentOf(*data, layout->batch_bytes());
  }
  if (matmul.bias != nullptr) problem.bias_alignment = AlignmentOf(matmul.bias, 0);
  return matmul;
}

// How much of a problem one call of the library takes on.
struct Approach {
  int compute_type = kCompute32;
  bool whole_batch = true;  // Otherwise there is a call for each matrix.
  bool epilogue = true;     // Otherwise a bias is copied to the result, and the product added.

  bool operator==(const Approach&) const = default;
};

class Plan {
 public:
  Plan(const Blas& blas, const Approach& approach)
      : blas_(blas),
        approach_(approach),
        operation_(blas.cublasLtMatmulDescDestroy),
        lhs_(blas.cublasLtMatrixLayoutDestroy),
        rhs_(blas.cublasLtMatrixLayoutDestroy),
        result_(blas.cublasLtMatrixLayoutDestroy) {}

  // Whether the library has an algorithm for this approach.
  absl::StatusOr<bool> Prepare(const Product& matmul, size_t workspace_bytes) {
    const Problem& problem = matmul.problem;
    PLIANT_RETURN_IF_ERROR(DescribeOperation(matmul));
    PLIANT_RETURN_IF_ERROR(Describe(problem.lhs, problem.batch, problem.m, problem.k, lhs_));
    PLIANT_RETURN_IF_ERROR(Describe(problem.rhs, problem.batch, problem.k, problem.n, rhs_));
    PLIANT_RETURN_IF_ERROR(Describe(problem.result, problem.batch, problem.m, problem.n, result_));

    Descriptor preference(blas_.cublasLtMatmulPreferenceDestroy);
    const auto& setter = blas_.cublasLtMatmulPreferenceSetAttribute;
    PLIANT_RETURN_IF_ERROR(Call(blas_.cublasLtMatmulPreferenceCreate, &preference.handle));
    PLIANT_RETURN_IF_ERROR(
        Set<uint64_t>(setter, preference.handle, kMostWorkspace, workspace_bytes));
    // By default, an algorithm that divides K may keep its partial sums in the result's type.
    if (problem.result.type != kReal32) {
      PLIANT_RETURN_IF_ERROR(
          Set<uint32_t>(setter, preference.handle, kReductionSchemes, kReduceInComputeType));
    }
    // The bias has no preference of its own, so an algorithm may expect it to be as aligned as D.
    const uint32_t of_result = problem.result.alignment;
    const uint32_t of_both =
        matmul.bias == nullptr ? of_result : std::min(of_result, problem.bias_alignment);
    for (const auto& [attribute, alignment] :
         {std::pair(kAlignmentOfA, problem.rhs.alignment),
          std::pair(kAlignmentOfB, problem.lhs.alignment), std::pair(kAlignmentOfC, of_result),
          std::pair(kAlignmentOfD, of_both)}) {
      PLIANT_RETURN_IF_ERROR(Set<uint32_t>(setter, preference.handle, attribute, alignment));
    }
    int found = 0;
    const int result = blas_.cublasLtMatmulAlgoGetHeuristic(
        blas_.handle, operation_.handle, rhs_.handle, lhs_.handle, result_.handle, result_.handle,
        preference.handle, 1, &choice_, &found);
    if (result == kBlasNotSupported || result == kBlasInvalidValue) return false;
    PLIANT_RETURN_IF_ERROR(Check(blas_.cublasLtMatmulAlgoGetHeuristic.name, result));
    return found > 0 && choice_.status == 0;
  }

  // Unimplemented if the library refuses after all. Another plan then overwrites what was written.
  absl::Status Submit(const Product& matmul, const Buffer& workspace, Stream& stream,
                      Handle native) {
    const Problem& problem = matmul.problem;
    const bool add_to_result = matmul.bias != nullptr && !approach_.epilogue;
    PLIANT_RETURN_IF_ERROR(add_to_result ? RepeatBias(matmul, stream) : PointAtBias(matmul));
    const float alpha = 1;
    const float beta = add_to_result ? 1 : 0;
    for (int64_t i = 0; i < (approach_.whole_batch ? 1 : problem.batch); ++i) {
      std::byte* result = matmul.result + i * problem.result.batch_bytes();
      PLIANT_RETURN_IF_ERROR(Call(blas_.cublasLtMatmul, blas_.handle, operation_.handle, &alpha,
                                  matmul.rhs + i * problem.rhs.batch_bytes(), rhs_.handle,
                                  matmul.lhs + i * problem.lhs.batch_bytes(), lhs_.handle, &beta,
                                  result, result_.handle, result, result_.handle,
                                  &choice_.algorithm, workspace.address(), workspace.size(),
                                  native));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status DescribeOperation(const Product& matmul) {
    const auto& setter = blas_.cublasLtMatmulDescSetAttribute;
    PLIANT_RETURN_IF_ERROR(
        Call(blas_.cublasLtMatmulDescCreate, &operation_.handle, approach_.compute_type, kReal32));
    for (const auto& [attribute, layout] :
         {std::pair(kTransposeA, matmul.problem.rhs), std::pair(kTransposeB, matmul.problem.lhs)}) {
      PLIANT_RETURN_IF_ERROR(Set<int32_t>(setter, operation_.handle, attribute,
                                          layout.column_major ? kTransposed : kAsItIs));
    }
    if (matmul.bias == nullptr || !approach_.epilogue) return absl::OkStatus();
    PLIANT_RETURN_IF_ERROR(Set<uint32_t>(setter, operation_.handle, kEpilogue, kBiasEpilogue));
    return PointAtBias(matmul);  // The heuristic looks at its alignment.
  }

  absl::Status Describe(const Layout& layout, int64_t batch, int64_t rows, int64_t columns,
                        Descriptor& descriptor) {
    if (!layout.column_major) std::swap(rows, columns);
    PLIANT_RETURN_IF_ERROR(Call(blas_.cublasLtMatrixLayoutCreate, &descriptor.handle, layout.type,
                                rows, columns, layout.leading));
    if (batch == 1 || !approach_.whole_batch) return absl::OkStatus();
    const auto& setter = blas_.cublasLtMatrixLayoutSetAttribute;
    PLIANT_RETURN_IF_ERROR(Set<int32_t>(setter, descriptor.handle, kBatchCount, batch));
    return Set<int64_t>(setter, descriptor.handle, kBatchStride, layout.batch_stride);
  }

  absl::Status PointAtBias(const Product& matmul) {
    if (matmul.bias == nullptr) return absl::OkStatus();
    return Set<const void*>(blas_.cublasLtMatmulDescSetAttribute, operation_.handle, kBiasPointer,
                            matmul.bias);
  }

  // Copies the bias to every row of the result, doubling the rows that have it.
  static absl::Status RepeatBias(const Product& matmul, Stream& stream) {
    const Problem& problem = matmul.problem;
    const int64_t rows = problem.batch * problem.m;
    const size_t row_bytes = problem.n * problem.result.element_bytes();
    PLIANT_RETURN_IF_ERROR(
        stream.Copy(CopyKind::kDeviceToDevice, matmul.result, matmul.bias, row_bytes));
    for (int64_t done = 1; done < rows; done *= 2) {
      PLIANT_RETURN_IF_ERROR(stream.Copy(CopyKind::kDeviceToDevice,
                                         matmul.result + done * row_bytes, matmul.result,
                                         std::min(done, rows - done) * row_bytes));
    }
    return absl::OkStatus();
  }

  const Blas& blas_;
  Approach approach_;
  Descriptor operation_, lhs_, rhs_, result_;
  Heuristic choice_ = {};
};

// From the best to the last resort, which is a call for each matrix. Rounding the operands is only
// ever a permission.
std::vector<Approach> Approaches(const Problem& problem) {
  std::vector<Approach> approaches;
  for (const bool whole_batch : {true, false}) {
    for (const int compute_type : {problem.compute_type, kCompute32}) {
      for (const bool epilogue : {true, false}) {
        const Approach approach = {compute_type, whole_batch || problem.batch == 1,
                                   epilogue || problem.bias_alignment == 0};
        if (std::ranges::count(approaches, approach) == 0) approaches.push_back(approach);
      }
    }
  }
  return approaches;
}

}  // namespace

struct Matmuls::Plans {
  // Uses the plan that this problem had before, or else finds one.
  absl::Status Submit(const Blas& blas, const Product& matmul, const Buffer& workspace,
                      Stream& stream, Handle native);

  std::map<Problem, std::unique_ptr<Plan>> known;
};

Matmuls::Matmuls(const Blas& blas, std::unique_ptr<Buffer> workspace)
    : blas_(blas), workspace_(std::move(workspace)), plans_(std::make_unique<Plans>()) {}

Matmuls::~Matmuls() = default;

absl::Status Matmuls::Submit(const Matmul& call, const Launch& launch, Stream& stream,
                             Handle native) {
  if (launch.work == 0 || (launch.stop != nullptr && launch.stop->Raised())) {
    return absl::OkStatus();
  }
  PLIANT_ASSIGN_OR_RETURN(const Product matmul, Decode(call, launch));
  for (int64_t first = 0; first < matmul.problem.batch; first += kMostBatch) {
    PLIANT_RETURN_IF_ERROR(
        plans_->Submit(blas_, PartOf(matmul, first), *workspace_, stream, native));
  }
  return absl::OkStatus();
}

absl::Status Matmuls::Plans::Submit(const Blas& blas, const Product& matmul,
                                    const Buffer& workspace, Stream& stream, Handle native) {
  const Problem& problem = matmul.problem;
  if (const auto plan = known.find(problem); plan != known.end()) {
    return plan->second->Submit(matmul, workspace, stream, native);
  }
  for (const Approach& approach : Approaches(problem)) {
    auto plan = std::make_unique<Plan>(blas, approach);
    PLIANT_ASSIGN_OR_RETURN(const bool found, plan->Prepare(matmul, workspace.size()));
    if (!found) continue;
    // The heuristic does not check all that the call does.
    const absl::Status status = plan->Submit(matmul, workspace, stream, native);
    if (absl::IsUnimplemented(status)) continue;
    PLIANT_RETURN_IF_ERROR(status);
    if (known.size() == kMostPlans) known.clear();
    known.emplace(problem, std::move(plan));
    return absl::OkStatus();
  }
  return absl::UnimplementedError(absl::StrCat("cuBLASLt has no algorithm for a product of ",
                                               problem.m, " x ", problem.k, " by ", problem.k,
                                               " x ", problem.n, " matrices"));
}

}  // namespace pliant::ral::cuda
