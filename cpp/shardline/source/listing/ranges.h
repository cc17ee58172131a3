#pragma once

#include <cstddef>
#include <string>
#include <tuple>
#include <vector>

#include "shardline/storage/storage.h"

namespace shardline::source {

// The names in [start, end), in byte order; an empty bound is none.
struct NameRange {
  std::string start = {};
  std::string end = {};

  bool Holds(const std::string& name) const { return name >= start && (end.empty() || name < end); }

  auto Fields() { return std::tie(start, end); }
};

// At most `count` ranges that hold every name once, bounded by evenly chosen `samples`.
std::vector<NameRange> RangesBetween(std::vector<std::string> samples, std::size_t count);

// Ranges that divide what lies under `folder`, found without listing it all. What fits in a
// page stays whole, and so does each single folder on a disk, which cannot be read in part.
std::vector<NameRange> DivideFolder(storage::Storage& storage, const std::string& folder, int ways);

}  // namespace shardline::source
