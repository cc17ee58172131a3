#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "shardline/storage/storage.h"

namespace shardline::storage {

inline constexpr std::string_view kWildcards = "*?[";

inline bool HasWildcard(std::string_view path) {
  return path.find_first_of(kWildcards) != std::string_view::npos;
}

// The objects that match a shell pattern, in byte order. No wildcard matches a slash.
std::vector<ObjectInfo> Glob(Storage& storage, const std::string& pattern);

}  // namespace shardline::storage
