#include "ral/xnnpack/api.h"

#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"

namespace pliant::ral::xnnpack {
namespace {

constexpr const char* kLibrary = "libXNNPACK.so.0";

absl::Status Start(Api& api) {
  PLIANT_RETURN_IF_ERROR(
      gpu::OpenLibrary(kLibrary, {PLIANT_XNNPACK_FUNCTIONS(PLIANT_ADDRESS_OF_ENTRY)}));
  // Later versions have the same name, and further parameters in the same functions.
  for (const char* name : {"xnn_create_weights_cache", "xnn_init_code_cache",
                           "xnn_create_workspace", "xnn_reshape_fully_connected_nc_f32"}) {
    gpu::Symbol later = {name};
    if (gpu::OpenLibrary(kLibrary, {&later}).ok())
      return absl::FailedPreconditionError(absl::StrCat(kLibrary, " has a later interface"));
  }
  const int result = api.xnn_initialize(nullptr);
  return result == 0
             ? absl::OkStatus()
             : absl::FailedPreconditionError(absl::StrCat("xnn_initialize returned ", result));
}

absl::StatusOr<Api> OpenApi() {
  Api api;
  const absl::Status status = Start(api);
  if (status.ok()) return api;
  return absl::UnimplementedError(absl::StrCat("XNNPACK is not available (", status.message(),
                                               "); install Debian 12's libxnnpack0"));
}

}  // namespace

absl::StatusOr<const Api*> Api::Open() {
  static const auto* const kApi = new absl::StatusOr<Api>(OpenApi());
  PLIANT_RETURN_IF_ERROR(kApi->status());
  return &**kApi;
}

}  // namespace pliant::ral::xnnpack
