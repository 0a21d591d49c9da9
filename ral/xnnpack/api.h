// The part of XNNPACK that Pliant calls, as it was in February 2022, which Debian 12 has. It is
// opened at run time, so Pliant builds and runs without. tests/ral/vendor_api_test.cc holds it to
// the header.
#ifndef PLIANT_RAL_XNNPACK_API_H_
#define PLIANT_RAL_XNNPACK_API_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "ral/gpu/driver_library.h"

namespace pliant::ral::xnnpack {

using Operator = void*;
using ThreadPool = void*;

// It may read so far past the end of an input.
inline constexpr size_t kExtraBytes = 16;

// Each returns 0 if it succeeds.
// clang-format off
#define PLIANT_XNNPACK_FUNCTIONS(X) \
  X(xnn_initialize, int(const void* allocator)) \
  X(xnn_create_fully_connected_nc_f32, \
    int(size_t channels, size_t columns, size_t input_stride, size_t result_stride, \
        const float* weights, const float* bias, float least, float most, uint32_t flags, Operator*)) \
  X(xnn_setup_fully_connected_nc_f32, \
    int(Operator, size_t rows, const float* input, float* result, ThreadPool)) \
  X(xnn_create_convolution2d_nhwc_f32, \
    int(uint32_t top, uint32_t right, uint32_t bottom, uint32_t left, uint32_t taps_down, \
        uint32_t taps_across, uint32_t stride_down, uint32_t stride_across, uint32_t dilation_down, \
        uint32_t dilation_across, uint32_t groups, size_t channels, size_t columns, \
        size_t input_stride, size_t result_stride, const float* weights, const float* bias, \
        float least, float most, uint32_t flags, Operator*)) \
  X(xnn_setup_convolution2d_nhwc_f32, \
    int(Operator, size_t images, size_t height, size_t width, const float* input, float* result, \
        ThreadPool)) \
  X(xnn_run_operator, int(Operator, ThreadPool)) \
  X(xnn_delete_operator, int(Operator))
// clang-format on

struct Api {
  // Opens the library, if this is the first time. The error is kUnimplemented, and says what to do.
  static absl::StatusOr<const Api*> Open();

  PLIANT_XNNPACK_FUNCTIONS(PLIANT_DECLARE_ENTRY)
};

}  // namespace pliant::ral::xnnpack

#endif  // PLIANT_RAL_XNNPACK_API_H_
