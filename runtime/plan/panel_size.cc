#include "runtime/plan/panel_size.h"

#include <algorithm>

#include "runtime/tensor.h"

namespace pliant::runtime {

std::optional<int64_t> PanelBytes(const proto::Weight& weight) {
  constexpr int64_t kWidth = 16;
  constexpr int64_t kGroupMultiple = 16;
  constexpr std::pair<proto::DType, int64_t> kRowsInGroup[] = {
      {proto::FLOAT32, 1}, {proto::FLOAT16, 1}, {proto::BFLOAT16, 2},
      {proto::INT8, 4},    {proto::UINT8, 4},   {proto::UINT4, 8}};
  const auto* known =
      std::ranges::find_if(kRowsInGroup, [&](auto each) { return each.first == weight.dtype(); });
  if (known == std::end(kRowsInGroup) || weight.dims_size() != 2 || weight.dims(0) < 0 ||
      weight.dims(1) < 0) {
    return std::nullopt;
  }
  const auto parts = [](int64_t count, int64_t size) {
    return count / size + (count % size != 0 ? 1 : 0);
  };
  const int64_t multiple = known->second == 1 ? 1 : kGroupMultiple;
  const int64_t group_bytes = weight.dtype() == proto::FLOAT16 ? 2 : 4;
  return TensorBytes(DType::kUInt8, {parts(weight.dims(1), kWidth),
                                     parts(weight.dims(0), known->second * multiple),
                                     multiple * kWidth * group_bytes});
}

}  // namespace pliant::runtime
