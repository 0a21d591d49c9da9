// Any bytes are refused with a message, or give a tensor that survives being written and read.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"
#include "tests/fuzz/target.h"
#include "tools/tensors/npy.h"

namespace pliant::fuzz {
namespace {

absl::string_view BytesOf(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.bytes()};
}

void ReadNpy(absl::string_view file) {
  const absl::StatusOr<Tensor> tensor = tools::DecodeNpy(file);
  if (!tensor.ok()) {
    PLIANT_CHECK(!tensor.status().message().empty());
    return;
  }
  const absl::StatusOr<Tensor> again =
      tools::DecodeNpy(absl::StrCat(tools::NpyHeader(tensor->view()), BytesOf(*tensor)));
  PLIANT_CHECK(again.ok());
  PLIANT_CHECK(again->dtype() == tensor->dtype() && again->dims() == tensor->dims());
  PLIANT_CHECK(BytesOf(*again) == BytesOf(*tensor));
  // Whatever the order of the elements and of their bytes, none is lost or made up.
  PLIANT_CHECK(
      std::ranges::is_permutation(BytesOf(*tensor), file.substr(file.size() - tensor->bytes())));
}

}  // namespace
}  // namespace pliant::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  pliant::fuzz::ReadNpy({reinterpret_cast<const char*>(data), size});
  return 0;
}
