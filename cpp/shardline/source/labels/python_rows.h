#pragma once

// The rows that shardline.pack takes reach the engine as JSON Lines, in a temporary file. The
// images that came as bytes lie end to end in another file beside it.

#include <cstdint>
#include <string>
#include <string_view>

namespace shardline::source {

struct StoredImage {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::string version = {};

  bool operator==(const StoredImage&) const = default;
};

inline bool HoldsPythonRows(std::string_view path) { return path.ends_with("/shardline-rows"); }

inline std::string ImagesOfPythonRows(const std::string& path) { return path + ".images"; }

}  // namespace shardline::source
