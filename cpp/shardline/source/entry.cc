#include "shardline/source/entry.h"

#include <fmt/core.h>

#include "shardline/base/hash.h"

namespace shardline::source {

std::string VersionOfContent(std::string_view image) { return fmt::format("{:016x}", Hash(image)); }

}  // namespace shardline::source
