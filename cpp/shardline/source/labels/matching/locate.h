#pragma once

// From paths as people write them to the files they mean.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/storage/storage.h"

namespace shardline::source {

struct Reference {
  std::string path;           // Whole, with / between folders and without . and ..
  std::size_t root_size = 0;  // So much of it came from the root, and is spelt as in storage.
};

// `root` ends in a slash.
Reference ResolvePath(const std::string& root, std::string_view written);

// The same for all the ways of writing one file's path, so that they fall in one part.
std::string KeyOf(std::string_view path);

struct Located {
  std::optional<storage::ObjectInfo> file = {};
  std::string rival = {};  // Another file that fits just as well.
  bool unreadable = false;
};

// Finds each file under its exact path, or else with an image's extension added or in another case,
// with its accents composed otherwise, or without the .0 of an id. A bucket is asked for pages,
// never more than one for each reference.
std::vector<Located> Locate(storage::Storage& storage, const std::vector<Reference>& references);

}  // namespace shardline::source
