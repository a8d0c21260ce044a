// The processor time that a container grants this process.
#pragma once

#include <string>

namespace g16 {

// The cores' worth that the tightest enclosing cgroup allows, rounded up; 0 for no limit. Paths
// are read under `root`.
unsigned cpu_quota(const std::string& root = "");

}  // namespace g16
