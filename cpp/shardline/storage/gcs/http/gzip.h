#pragma once

// For objects stored with Content-Encoding: gzip. `path` is for messages.

#include <cstdint>
#include <string>
#include <string_view>

#include "shardline/base/error.h"

namespace shardline::storage::gcs {

inline constexpr std::uint64_t kLargestInflated = std::uint64_t{1} << 30;

Error InflatesTooFar(std::string_view path);

// Holds none of the content, and gives up counting soon after the limit. Damage is kData.
// Bytes that do not start like gzip were mislabelled, and stand for themselves.
std::uint64_t InflatedSize(std::string_view stored, std::string_view path);

// As above; going past the limit is kData too.
std::string Inflate(std::string stored, std::string_view path);

}  // namespace shardline::storage::gcs
