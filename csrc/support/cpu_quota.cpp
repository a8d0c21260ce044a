#include "support/cpu_quota.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>

namespace g16 {
namespace {

constexpr int64_t kNoLimit = UINT32_MAX;

// Version 2 has "QUOTA PERIOD" or "max PERIOD" in one file. Version 1 has two, and -1 for "max".
int64_t quota_in(const std::string& folder) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : kNoLimit;
}

}  // namespace

unsigned cpu_quota(const std::string& root) {
  int64_t least = kNoLimit;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const bool has_cpu = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!has_cpu && !controllers.empty()) continue;
    // Up to the mount itself, which in a container is often the group, whatever the path says.
    const std::string mount = root + "/sys/fs/cgroup" + (has_cpu ? "/cpu" : "");
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      least = std::min(least, quota_in(mount + path));
    }
  }
  return least == kNoLimit ? 0 : least;
}

}  // namespace g16
