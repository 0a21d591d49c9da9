#include "tools/inspect/fixed_dims.h"

#include <algorithm>
#include <utility>

namespace pliant::tools {

std::map<std::string, int64_t> FixedDims(const proto::Program& program) {
  if (program.steps().empty()) return {};
  std::map<uint32_t, std::pair<int64_t, int64_t>> ranges;
  for (const proto::Check& check : program.steps(0).evaluate().checks()) {
    if (!check.has_bounds()) continue;
    auto& [min, max] = ranges.try_emplace(check.bounds().symbol(), 0, INT64_MAX).first->second;
    min = std::max(min, check.bounds().min());
    max = std::min(max, check.bounds().max());
  }
  std::map<std::string, int64_t> sizes;
  for (const proto::Input& input : program.inputs()) {
    for (const uint32_t dim : input.dims()) {
      const auto range = ranges.find(dim);
      if (range == ranges.end() || range->second.first != range->second.second) continue;
      sizes[program.exprs(dim).name()] = range->second.first;
    }
  }
  return sizes;
}

}  // namespace pliant::tools
