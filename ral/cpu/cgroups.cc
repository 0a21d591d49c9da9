// Finds where the limits of this process's control groups are written.
#include <algorithm>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ral/cpu/host.h"

namespace pliant::ral::cpu {
namespace {

struct Mount {
  std::string top;  // The cgroup that it shows at `point`. The root of the hierarchy is empty.
  std::string point;
};

bool Lists(absl::string_view names, absl::string_view name) {
  return absl::StrContains(absl::StrCat(",", names, ","), absl::StrCat(",", name, ","));
}

std::string PathInMountInfo(absl::string_view field) {
  return absl::StrReplaceAll(absl::StripSuffix(field, "/"),
                             {{"\\040", " "}, {"\\011", "\t"}, {"\\012", "\n"}, {"\\134", "\\"}});
}

// A line is "ID PARENT DEVICE TOP POINT OPTIONS [TAG...] - TYPE SOURCE CONTROLLERS".
std::vector<Mount> MountsOf(const std::string& root, const std::string& controller, bool version2) {
  constexpr size_t kFewestFields = 10;
  std::vector<Mount> mounts;
  std::ifstream table(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(table, line);) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, ' ');
    if (fields.size() < kFewestFields) continue;
    const absl::string_view type = fields[fields.size() - 3];
    if (version2 ? type == "cgroup2" : type == "cgroup" && Lists(fields.back(), controller)) {
      mounts.push_back({PathInMountInfo(fields[3]), PathInMountInfo(fields[4])});
    }
  }
  return mounts;
}

}  // namespace

std::vector<Cgroup> CgroupsOf(const std::string& root, const std::string& controller) {
  std::vector<Cgroup> found;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    const bool version2 = controllers.empty();
    if (!version2 && !Lists(controllers, controller)) continue;
    std::vector<Mount> mounts = MountsOf(root, controller, version2);
    std::erase_if(mounts,
                  [&](const Mount& mount) { return !(path + "/").starts_with(mount.top + "/"); });
    // A sandbox may imitate the files at their usual places, without a mount that says so.
    if (mounts.empty()) {
      mounts.push_back({"", "/sys/fs/cgroup/" + controllers});
      if (!version2) mounts.push_back({"", "/sys/fs/cgroup/" + controller});
    }
    for (const Mount& mount : mounts) {
      for (std::string below = path.substr(std::min(mount.top.size(), path.size()));;) {
        found.push_back({absl::StrCat(root, mount.point, below), version2});
        const size_t slash = below.rfind('/');
        if (slash == std::string::npos) break;
        below.resize(slash);
      }
    }
  }
  return found;
}

}  // namespace pliant::ral::cpu
