#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "shardline/base/error.h"
#include "shardline/dataset/format/manifest.h"
#include "shardline/storage/storage.h"

namespace shardline::dataset {

class Pin;

// A finished dataset. A plain value: it holds nothing open.
struct Dataset {
  std::string folder;
  Manifest manifest;
  // Set by Open. With it, readers throw kChanged rather than read a dataset that took its place.
  std::shared_ptr<Pin> pin = {};

  std::string PathOf(std::string_view file) const;

  // Throws kUsage, listing the splits there are.
  const SplitInfo& SplitNamed(std::string_view name) const;

  // "FILE at offset N: cause", and what to do.
  Error Damage(std::string_view file, std::uint64_t offset, std::string_view cause) const;
};

// Says whether a folder without a manifest is an unfinished dataset or none at all.
Dataset Open(storage::Storage& storage, std::string_view path);

// Whether `path` is a folder that `pack` has written to, be it finished or not.
bool IsOurs(storage::Storage& storage, std::string_view path);

}  // namespace shardline::dataset
