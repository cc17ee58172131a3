#pragma once

#include <filesystem>
#include <optional>

namespace shardline {

// The cores this process may use: its affinity mask, capped by its cgroup's CPU quota.
int UsableCores();

// `requested`, or every usable core when that is 0.
inline int ThreadCount(int requested) { return requested > 0 ? requested : UsableCores(); }

// The tightest quota on this process's cgroup (v1 or v2) and its ancestors, in cores.
// `root` holds proc/ and sys/.
std::optional<double> CgroupCpuQuota(const std::filesystem::path& root = "/");

}  // namespace shardline
