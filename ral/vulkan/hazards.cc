#include "ral/vulkan/hazards.h"

#include <algorithm>

namespace pliant::ral::vulkan {
namespace {

bool Conflict(const Access& a, const Access& b) {
  if ((!a.writes && !b.writes) || a.bytes == 0 || b.bytes == 0) return false;
  return a.address <= b.address ? b.address - a.address < a.bytes : a.address - b.address < b.bytes;
}

}  // namespace

bool Hazards::NeedsBarrier(absl::Span<const Access> command) {
  const bool needs = std::ranges::find_first_of(command, pending_, Conflict) != command.end();
  if (needs) Clear();
  pending_.insert(pending_.end(), command.begin(), command.end());
  return needs;
}

}  // namespace pliant::ral::vulkan
