// Compares Pliant's own declarations of the interfaces of CUDA and XNNPACK with their headers.
#include <cstddef>
#include <type_traits>

#include "gtest/gtest.h"
#include "ral/cuda/cuda_api.h"
#include "ral/xnnpack/api.h"

#if __has_include(<xnnpack.h>)
#include <xnnpack.h>
#endif

#if __has_include(<cuda.h>) && __has_include(<cublasLt.h>)
#include <cuda.h>
#if CUDA_VERSION >= 13000
#include <cublasLt.h>
#define PLIANT_HAS_CUDA_HEADERS
#endif
#endif

namespace pliant::ral {
namespace {

// Whether our type can stand for theirs: an int for an enum, a void* for a pointer to an object of
// theirs, and any callback for another, since none is ever passed.
template <typename Ours, typename Theirs>
constexpr bool StandsFor() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using Our = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    using Their = std::remove_cv_t<std::remove_pointer_t<Theirs>>;
    return (std::is_void_v<Our> && std::is_class_v<Their>) ||
           (std::is_function_v<Our> && std::is_function_v<Their>) || StandsFor<Our, Their>();
  } else if constexpr (std::is_integral_v<Ours> && std::is_integral_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs) && std::is_signed_v<Ours> == std::is_signed_v<Theirs>;
  } else if constexpr (std::is_integral_v<Ours> && std::is_enum_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs);
  } else if constexpr (std::is_class_v<Ours> && std::is_class_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs);
  } else {
    return std::is_same_v<Ours, Theirs>;
  }
}

template <typename Ours, typename Theirs>
constexpr bool kSameCall = false;

template <typename Our, typename... Ours, typename Their, typename... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
constexpr bool kSameCall<Our(Ours...), Their(Theirs...)> =
    StandsFor<Our, Their>() && (StandsFor<Ours, Theirs>() && ...);

static_assert(kSameCall<int(void**), int(std::true_type**)>);
static_assert(!kSameCall<int(void*), int(std::true_type**)>);
static_assert(!kSameCall<int(unsigned*), int(size_t*)>);
static_assert(!kSameCall<int(int), int(int, int)>);

// cuda.h renames a function that has a later version, and the plain symbol is then the obsolete
// one.
#define PLIANT_TEXT(name) #name
#define PLIANT_EXPECT_FUNCTION(name, ...) \
  EXPECT_STREQ(#name, PLIANT_TEXT(name)); \
  EXPECT_TRUE((kSameCall<__VA_ARGS__, decltype(::name)>)) << #name;
#define PLIANT_EXPECT_CONSTANT(name, theirs, value) \
  EXPECT_EQ(name, static_cast<int>(theirs)) << #theirs;

}  // namespace

namespace cuda {
namespace {

TEST(VendorApiTest, Cuda) {
#ifdef PLIANT_HAS_CUDA_HEADERS
  PLIANT_CUDA_FUNCTIONS(PLIANT_EXPECT_FUNCTION)
  PLIANT_CUDA_12_FUNCTIONS(PLIANT_EXPECT_FUNCTION)
  PLIANT_CUBLAS_FUNCTIONS(PLIANT_EXPECT_FUNCTION)
  PLIANT_CUDA_CONSTANTS(PLIANT_EXPECT_CONSTANT)
  PLIANT_CUBLAS_CONSTANTS(PLIANT_EXPECT_CONSTANT)
  EXPECT_EQ(kPerThreadStream, AddressOf(CU_STREAM_PER_THREAD));
  EXPECT_EQ(offsetof(KernelNode, grid), offsetof(CUDA_KERNEL_NODE_PARAMS, gridDimX));
  EXPECT_EQ(offsetof(KernelNode, block), offsetof(CUDA_KERNEL_NODE_PARAMS, blockDimX));
  EXPECT_EQ(offsetof(KernelNode, shared_bytes), offsetof(CUDA_KERNEL_NODE_PARAMS, sharedMemBytes));
  EXPECT_EQ(offsetof(KernelNode, parameters), offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams));
  using Theirs = cublasLtMatmulHeuristicResult_t;
  EXPECT_EQ(offsetof(Heuristic, algorithm), offsetof(Theirs, algo));
  EXPECT_EQ(offsetof(Heuristic, workspace_bytes), offsetof(Theirs, workspaceSize));
  EXPECT_EQ(offsetof(Heuristic, status), offsetof(Theirs, state));
#else
  GTEST_SKIP() << "needs cuda.h and cublasLt.h of CUDA 13 or later; give CMake their folder as "
                  "PLIANT_CUDA_HEADERS";
#endif
}

}  // namespace
}  // namespace cuda

namespace xnnpack {
namespace {

TEST(VendorApiTest, Xnnpack) {
#ifdef XNN_EXTRA_BYTES
  PLIANT_XNNPACK_FUNCTIONS(PLIANT_EXPECT_FUNCTION)
  EXPECT_EQ(kExtraBytes, XNN_EXTRA_BYTES);
#else
  GTEST_SKIP() << "needs libxnnpack-dev and libpthreadpool-dev when it is built";
#endif
}

}  // namespace
}  // namespace xnnpack
}  // namespace pliant::ral
