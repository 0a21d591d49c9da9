#include "tests/cuda_standin/cublas.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>

#include "tests/cuda_standin/control.h"
#include "tests/cuda_standin/product.h"
#include "tests/cuda_standin/work.h"

namespace pliant::standin::blas {

struct Library {
  Context* context = nullptr;
};

struct Preference {
  uint64_t most_workspace = 0;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
  uint32_t reduction_schemes = 7;
};

namespace {

constexpr uint64_t kAlgorithmMark = 0x616C676F72697468;
constexpr uint64_t kWorkspaceBytes = 4096;
constexpr uint64_t kFullAlignment = 256;
constexpr int kMostBatch = 65535;  // Not documented, but some versions have it

Status Refuse(Status status, const char* reason) {
  cudaStandinExplain(reason);
  return status;
}

// The live objects of one type. A handle is not an address, and is never used twice.
template <typename T>
class Registry {
 public:
  static Registry& Get() {
    static auto* const kRegistry = new Registry;
    return *kRegistry;
  }

  Status Create(T** handle, const T& object) {
    if (handle == nullptr) return kBadValue;
    const std::lock_guard lock(mutex_);
    // Starting from the registry's own address keeps each type's handles apart.
    *handle = std::bit_cast<T*>((reinterpret_cast<uintptr_t>(this) << 32) + (++created_ << 4));
    objects_[*handle] = object;
    return kOk;
  }

  Status Destroy(T* handle) {
    const std::lock_guard lock(mutex_);
    return objects_.erase(handle) != 0 ? kOk : kBadValue;
  }

  std::optional<T> Find(T* handle) {
    const std::lock_guard lock(mutex_);
    const auto found = objects_.find(handle);
    return found == objects_.end() ? std::nullopt : std::optional(found->second);
  }

  template <typename Change>
  Status Update(T* handle, Change change) {
    const std::lock_guard lock(mutex_);
    const auto found = objects_.find(handle);
    return found == objects_.end() ? kBadValue : change(found->second);
  }

 private:
  std::mutex mutex_;
  uintptr_t created_ = 0;
  std::map<T*, T> objects_;
};

template <typename T>
std::optional<T> Find(T* handle) {
  return Registry<T>::Get().Find(handle);
}

template <typename T>
Status Assign(T& field, const void* value, size_t bytes) {
  if (value == nullptr || bytes != sizeof(T)) {
    return Refuse(kBadValue, "the value does not have the attribute's size");
  }
  std::memcpy(&field, value, bytes);
  return kOk;
}

Status CheckLayout(const Layout& layout) {
  if (layout.rows <= 0 || layout.columns <= 0 || layout.batch <= 0) {
    return Refuse(kBadValue, "a matrix is empty");
  }
  if (layout.leading < layout.rows) return Refuse(kBadValue, "a matrix's columns overlap");
  if (layout.batch_stride < 0 ||
      std::max({layout.rows, layout.columns, layout.leading}) > INT32_MAX) {
    return Refuse(kUnsupported, "a matrix has an unsupported size");
  }
  return kOk;
}

Status CheckSizes(const Product& p) {
  for (const Matrix* matrix : {&p.a, &p.b, &p.c, &p.d}) {
    if (const Status status = CheckLayout(*matrix)) return status;
    if (matrix->batch != p.d.batch) return Refuse(kBadValue, "the batch counts differ");
  }
  const auto shape = [](const Layout& layout, bool transposed) {
    return transposed ? std::pair(layout.columns, layout.rows)
                      : std::pair(layout.rows, layout.columns);
  };
  const auto [m, a_depth] = shape(p.a, p.operation.transposes_a);
  const auto [b_depth, n] = shape(p.b, p.operation.transposes_b);
  if (a_depth != b_depth || shape(p.c, false) != std::pair(m, n) ||
      shape(p.d, false) != std::pair(m, n)) {
    return Refuse(kBadValue, "the sizes of the matrices do not agree");
  }
  if (p.d.batch > 1 && p.d.batch_stride < m) return Refuse(kBadValue, "the results overlap");
  return kOk;
}

// The rows of cublasLtMatmul's table that sum in 32 bits. Only f32 operands can be rounded.
Status CheckTypes(const Product& p) {
  const bool is_narrow = p.a.type == kFloat16 || p.a.type == kBrainFloat16;
  const bool operands_fit = p.a.type == p.b.type && (is_narrow ? p.operation.compute_type < kFastF16
                                                               : p.a.type == kFloat32);
  const bool results_fit = p.c.type == p.d.type && (p.d.type == kFloat32 || p.d.type == p.a.type);
  return operands_fit && results_fit ? kOk : Refuse(kUnsupported, "unsupported types of matrices");
}

Status CheckOperation(const Operation& operation) {
  constexpr int kKnown[] = {kExact, kPedantic, kFastF16, kFastBf16, kFastTf32};
  if (std::ranges::count(kKnown, operation.compute_type) == 0 || operation.scale_type != kFloat32 ||
      (operation.epilogue != kNoEpilogue && operation.epilogue != kAddBias)) {
    return Refuse(kUnsupported, "unsupported compute type, scale type or epilogue");
  }
  // 2 also conjugates, which does nothing to real numbers.
  for (const uint32_t transposes : {operation.transposes_a, operation.transposes_b}) {
    if (transposes > 2) return Refuse(kBadValue, "no such cublasOperation_t");
  }
  return kOk;
}

// Fills in the operation and the layouts of `product`, and checks them.
Status Describe(Library* library, Operation* operation, const std::array<Layout*, 4>& layouts,
                Product& product) {
  const std::optional<Library> started = Find(library);
  if (!started) return kNotStarted;
  Context* current = nullptr;
  if (cuCtxGetCurrent(&current) != kSuccess || current != started->context) {
    return Refuse(kExecutionFailed, "the library's context is not current");
  }
  const std::optional<Operation> described = Find(operation);
  if (!described) return Refuse(kBadValue, "no such operation");
  product.operation = *described;
  const std::array<Layout*, 4> matrices = {&product.a, &product.b, &product.c, &product.d};
  for (size_t i = 0; i < layouts.size(); ++i) {
    const std::optional<Layout> layout = Find(layouts[i]);
    if (!layout) return Refuse(kBadValue, "no such layout");
    *matrices[i] = *layout;
  }
  if (const Status status = CheckOperation(product.operation)) return status;
  if (const Status status = CheckTypes(product)) return status;
  return CheckSizes(product);
}

bool IsLacking(const Product& product, const char* setting) {
  int features = kAnyProduct;
  if (product.operation.epilogue == kAddBias) features |= kBiasEpilogue;
  if (product.d.batch > 1) features |= kBatches;
  if (product.operation.compute_type >= kFastF16) features |= kRoundedOperands;
  return (features & cudaStandinGet(setting)) != 0;
}

Algorithm Choose(const Product& product, const Preference& preference) {
  Algorithm algorithm = {kAlgorithmMark, std::min(preference.most_workspace, kWorkspaceBytes)};
  constexpr uint32_t kInPlaceOrInOutputType = 1 | 4;
  algorithm.rounds_partial_sums = preference.reduction_schemes & kInPlaceOrInOutputType;
  std::ranges::copy(preference.alignments, algorithm.alignments.begin());
  // The heuristic expects later biases to be as aligned as the one that it sees.
  algorithm.alignments[4] = 1U << std::countr_zero(product.operation.bias | kFullAlignment);
  for (uint32_t& alignment : algorithm.alignments) {
    alignment = std::clamp<uint32_t>(alignment, BytesOf(product.a.type), kFullAlignment);
  }
  return algorithm;
}

Status CheckAddresses(const Product& p, const Algorithm& algorithm) {
  const bool has_bias = p.operation.epilogue == kAddBias;
  if (p.a.address == 0 || p.b.address == 0 || p.d.address == 0 ||
      (p.beta != 0 && p.c.address == 0) || (has_bias && p.operation.bias == 0)) {
    return Refuse(kBadValue, "an operand is null");
  }
  if (p.c.address == p.d.address &&
      (p.c.leading != p.d.leading || p.c.batch_stride != p.d.batch_stride)) {
    return Refuse(kBadValue, "C is D, but their layouts differ");
  }
  const uint64_t addresses[] = {p.a.address, p.b.address, p.c.address, p.d.address,
                                has_bias ? p.operation.bias : 0};
  for (size_t i = 0; i < std::size(addresses); ++i) {
    if (addresses[i] % algorithm.alignments[i] != 0) {
      return Refuse(kUnsupported, "an operand is less aligned than the algorithm needs");
    }
  }
  return kOk;
}

}  // namespace

Status cublasLtCreate(Library** library) {
  if (const int64_t error = cudaStandinGet("blas_error")) return static_cast<Status>(error);
  Context* context = nullptr;
  if (cuStreamGetCtx(nullptr, &context) != kSuccess) return kNotStarted;
  return Registry<Library>::Get().Create(library, {context});
}

Status cublasLtDestroy(Library* library) {
  return Registry<Library>::Get().Destroy(library) == kOk ? kOk : kNotStarted;
}

Status cublasLtMatmulDescCreate(Operation** operation, int compute_type, int scale_type) {
  return Registry<Operation>::Get().Create(operation, {compute_type, scale_type});
}

Status cublasLtMatmulDescDestroy(Operation* operation) {
  return Registry<Operation>::Get().Destroy(operation);
}

Status cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, const void* value,
                                      size_t bytes) {
  return Registry<Operation>::Get().Update(operation, [&](Operation& own) {
    if (attribute == kTransposeA) return Assign(own.transposes_a, value, bytes);
    if (attribute == kTransposeB) return Assign(own.transposes_b, value, bytes);
    if (attribute == kEpilogue) return Assign(own.epilogue, value, bytes);
    if (attribute == kBiasPointer) return Assign(own.bias, value, bytes);
    return Refuse(kBadValue, "unknown attribute of an operation");
  });
}

Status cublasLtMatrixLayoutCreate(Layout** layout, int type, uint64_t rows, uint64_t columns,
                                  int64_t leading) {
  return Registry<Layout>::Get().Create(
      layout, {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}

Status cublasLtMatrixLayoutDestroy(Layout* layout) {
  return Registry<Layout>::Get().Destroy(layout);
}

Status cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value,
                                        size_t bytes) {
  return Registry<Layout>::Get().Update(layout, [&](Layout& own) {
    if (attribute == kBatchCount) return Assign(own.batch, value, bytes);
    if (attribute == kBatchStride) return Assign(own.batch_stride, value, bytes);
    return Refuse(kBadValue, "unknown attribute of a layout");
  });
}

Status cublasLtMatmulPreferenceCreate(Preference** preference) {
  return Registry<Preference>::Get().Create(preference, {});
}

Status cublasLtMatmulPreferenceDestroy(Preference* preference) {
  return Registry<Preference>::Get().Destroy(preference);
}

Status cublasLtMatmulPreferenceSetAttribute(Preference* preference, int attribute,
                                            const void* value, size_t bytes) {
  return Registry<Preference>::Get().Update(preference, [&](Preference& own) {
    if (attribute == kMostWorkspace) return Assign(own.most_workspace, value, bytes);
    if (attribute == kReductionSchemes) return Assign(own.reduction_schemes, value, bytes);
    if (attribute >= kAlignA && attribute <= kAlignD) {
      return Assign(own.alignments[attribute - kAlignA], value, bytes);
    }
    return Refuse(kBadValue, "unknown attribute of a preference");
  });
}

Status cublasLtMatmulAlgoGetHeuristic(Library* library, Operation* operation, Layout* a, Layout* b,
                                      Layout* c, Layout* d, Preference* preference, int wanted,
                                      Heuristic* results, int* found) {
  const std::optional<Preference> preferred = Find(preference);
  if (!preferred || wanted <= 0 || results == nullptr || found == nullptr) return kBadValue;
  *found = 0;
  Product product;
  if (const Status status = Describe(library, operation, {a, b, c, d}, product)) return status;
  if (IsLacking(product, "blas_lacks")) return Refuse(kUnsupported, "blas_lacks rules it out");
  const Algorithm algorithm = Choose(product, *preferred);
  results[(*found)++] = {algorithm, algorithm.workspace_bytes};
  return kOk;
}

Status cublasLtMatmul(Library* library, Operation* operation, const float* alpha, uint64_t a,
                      Layout* a_layout, uint64_t b, Layout* b_layout, const float* beta, uint64_t c,
                      Layout* c_layout, uint64_t d, Layout* d_layout, const Algorithm* algorithm,
                      uint64_t workspace, size_t workspace_bytes, Stream* stream) {
  if (alpha == nullptr || beta == nullptr) return kBadValue;
  Product product = {.alpha = *alpha, .beta = *beta, .workspace = workspace};
  const std::array layouts = {a_layout, b_layout, c_layout, d_layout};
  if (const Status status = Describe(library, operation, layouts, product)) return status;
  product.a.address = a;
  product.b.address = b;
  product.c.address = c;
  product.d.address = d;

  const Algorithm chosen = algorithm ? *algorithm : Choose(product, {workspace_bytes});
  if (chosen.mark != kAlgorithmMark) return Refuse(kBadValue, "no such algorithm");
  if (workspace_bytes < chosen.workspace_bytes || workspace % kFullAlignment != 0) {
    return Refuse(kBadValue, "the workspace is too small, or not aligned to 256 bytes");
  }
  product.workspace_bytes = chosen.workspace_bytes;
  product.rounds_partial_sums = chosen.rounds_partial_sums != 0 && product.d.type != kFloat32;
  if (const Status status = CheckAddresses(product, chosen)) return status;
  if (product.d.batch > kMostBatch) return Refuse(kExecutionFailed, "the batch is too large");
  if (IsLacking(product, "blas_refuses")) return Refuse(kUnsupported, "blas_refuses rules it out");

  const Work work = product;
  if (cudaStandinSubmit(stream, &work) != kSuccess) return kExecutionFailed;
  cudaStandinAdd("matmuls", 1);
  cudaStandinSet("compute_type", product.operation.compute_type);
  return kOk;
}

}  // namespace pliant::standin::blas
