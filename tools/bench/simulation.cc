#include "tools/bench/simulation.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tools/text/escape.h"
#include "tools/text/table.h"

namespace pliant::tools {
namespace {

void Accumulate(const ral::Activity& part, ral::Activity& sum) {
  sum.cycles += part.cycles;
  sum.multiply_adds += part.multiply_adds;
  sum.peak_multiply_adds = part.peak_multiply_adds;
  for (size_t i = 0; i < part.units.size(); ++i) {
    if (i == sum.units.size()) sum.units.push_back({part.units[i].name});
    sum.units[i].busy += part.units[i].busy;
  }
}

double ShareOf(double cycles, const ral::Activity& activity) {
  return activity.cycles > 0 ? cycles / activity.cycles : 0;
}

double ShareOfPeak(const ral::Activity& activity) {
  return ShareOf(static_cast<double>(activity.multiply_adds) /
                     std::max<int64_t>(activity.peak_multiply_adds, 1),
                 activity);
}

void WriteFigures(const ral::Activity& activity, llvm::json::OStream& json) {
  json.attribute("cycles", activity.cycles);
  json.attribute("share_of_peak", ShareOfPeak(activity));
  json.attributeObject("busy", [&] {
    for (const ral::Activity::Unit& unit : activity.units)
      json.attribute(unit.name, ShareOf(unit.busy, activity));
  });
}

}  // namespace

void Simulation::Add(const KernelProfile& kernel) {
  if (kernel.simulated == nullptr) return;
  Accumulate(*kernel.simulated, total_);
  const auto known =
      std::ranges::find_if(kernels_, [&](const auto& entry) { return entry.first == kernel.name; });
  Accumulate(
      *kernel.simulated,
      (known != kernels_.end() ? *known : kernels_.emplace_back(kernel.name, ral::Activity()))
          .second);
}

void Simulation::Print(bool by_kernel, std::ostream& out) const {
  std::vector<std::string> heading = {"kernel", "cycles", "of peak"};
  for (const ral::Activity::Unit& unit : total_.units) heading.emplace_back(unit.name);
  Table table("l" + std::string(heading.size() - 1, 'r'));
  table.AddRow(heading);
  const auto add = [&](const std::string& name, const ral::Activity& activity) {
    const auto percent = [](double share) { return absl::StrFormat("%.1f%%", 100 * share); };
    std::vector<std::string> row = {name, absl::StrCat(activity.cycles),
                                    percent(ShareOfPeak(activity))};
    for (const ral::Activity::Unit& unit : activity.units)
      row.push_back(percent(ShareOf(unit.busy, activity)));
    table.AddRow(std::move(row));
  };
  for (size_t i = 0; by_kernel && i < kernels_.size(); ++i)
    add(kernels_[i].first, kernels_[i].second);
  add("all kernels", total_);
  table.Print(out);
}

void Simulation::Write(bool by_kernel, llvm::json::OStream& json) const {
  WriteFigures(total_, json);
  if (!by_kernel) return;
  json.attributeObject("kernels", [&] {
    for (const auto& [name, activity] : kernels_)
      json.attributeObject(ValidUtf8(name), [&] { WriteFigures(activity, json); });
  });
}

}  // namespace pliant::tools
