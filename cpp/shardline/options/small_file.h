#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "shardline/storage/storage.h"

namespace shardline::options {

inline constexpr std::uint64_t kLargestSettingsFile = 1'000'000;

// A file of settings that an option names, or nothing if it is missing. One over `limit` bytes is
// most likely the wrong file, and is refused with kUsage before it is read.
std::optional<std::string> ReadSmallFile(storage::Storage& storage, const std::string& path,
                                         std::uint64_t limit = kLargestSettingsFile);

}  // namespace shardline::options
